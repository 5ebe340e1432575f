from pathlib import Path

import click

from benchmarks.harness import Bench, chosen, data_option, write_section
from benchmarks.kafka import kafka
from benchmarks.speed.tables import TEXTS, Speed


@click.command()
@click.argument("tables", nargs=-1)
@data_option
@click.option("--seconds", default=60.0, show_default=True, help="About how long each large run lasts.")
@click.option("--texts", type=click.Choice(list(TEXTS)), multiple=True, default=list(TEXTS), help="For `presets`.")
def main(tables: tuple[str, ...], folder: Path, seconds: float, texts: tuple[str, ...]) -> None:
    """Time the pipeline and its baselines, and update these TABLES of docs/speed.md (all by default)."""
    with kafka() as broker:
        speed = Speed(Bench(folder, "speed", jobs=1), broker, seconds, texts)
        known = {name: getattr(speed, name) for name in ("ratios", "limits", "presets", "scaling", "others", "memory")}
        for name, table in chosen(tables, known).items():
            write_section("speed.md", name, table())


if __name__ == "__main__":
    main()
