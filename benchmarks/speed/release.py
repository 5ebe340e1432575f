"""`linear` through Kafka against the first release, side by side: `python -m benchmarks.speed.release --data DATA`."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import click

from benchmarks.cluster import DRIFTCACHE
from benchmarks.harness import HERE, Bench, data_option
from benchmarks.kafka import kafka
from benchmarks.speed.rig import SMALL, Lab
from driftcache.consumers.roles import ROLES

RELEASE, EVENTS, ROUNDS = "68c3080", 200_000, 3


def _rate(lab: Lab, command: list[str]) -> float:
    with lab.rig("isear", preset="linear") as live:
        live.start(*ROLES, command=command)
        live.burst(SMALL)
        return live.burst(EVENTS).rate


@click.command()
@data_option
def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as source, kafka() as broker:
        archive = subprocess.check_output(["git", "-C", HERE.parent, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        released = ["env", f"PYTHONPATH={source}", sys.executable, "-P", "-m", "pipeline"]
        lab = Lab(Bench(folder, "speed", jobs=1), broker, 0)
        rounds = [[_rate(lab, command) for command in (DRIFTCACHE, released)] for _ in range(ROUNDS)]
    for name, rates in zip(("now", RELEASE), zip(*rounds, strict=True), strict=True):
        click.echo(f"{name}: {', '.join(f'{rate:,.0f}' for rate in rates)} events a second")
    click.echo(f"ratio of medians: {median(now for now, _ in rounds) / median(then for _, then in rounds):.2f}")


if __name__ == "__main__":
    main()
