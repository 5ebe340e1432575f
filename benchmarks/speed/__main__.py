from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.harness import Bench, chosen, data_option, write_section
from benchmarks.kafka import kafka
from benchmarks.speed import limits, parts, presets, ratios
from benchmarks.speed.rig import Lab

TABLES: dict[str, Callable[[Lab], str]] = {
    "ratios": ratios.against_baselines,
    "limits": limits.against_limits,
    "presets": presets.each_preset,
    "encoders": parts.encoders,
    "commands": parts.commands,
    "scaling": ratios.scaling,
}


@click.command()
@click.argument("tables", nargs=-1)
@data_option
@click.option("--seconds", default=60.0, show_default=True, help="About how long each large run of `presets` lasts.")
def main(tables: tuple[str, ...], folder: Path, seconds: float) -> None:
    """Time the pipeline and its baselines, and update these TABLES of docs/speed.md (all by default)."""
    with kafka() as broker:
        lab = Lab(Bench(folder, "speed", jobs=1), broker, seconds)
        for name, table in chosen(tables, TABLES).items():
            write_section("speed.md", name, table(lab))


if __name__ == "__main__":
    main()
