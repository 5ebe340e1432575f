"""The `driftcache` command."""

import io
import sys

import click

from pipeline.cli.check import check
from pipeline.cli.classify import classify
from pipeline.cli.correct import correct
from pipeline.cli.demo import demo
from pipeline.cli.init import init
from pipeline.cli.models import models
from pipeline.cli.replay import replay
from pipeline.cli.run import run
from pipeline.cli.simulate import simulate
from pipeline.cli.status import status
from pipeline.cli.tail import tail
from pipeline.errors import UserError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            from pipeline.cli.terminal import printable

            raise click.ClickException(printable(str(error))) from None
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands,
    commands=[demo, init, check, run, status, tail, classify, correct, models, replay, simulate],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(package_name="driftcache")
def main() -> None:
    """Classify a Kafka topic with a small local student, and pay an LLM only for the events worth it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
