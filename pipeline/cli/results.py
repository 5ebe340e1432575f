"""How `demo` and `simulate` present a run."""

import json

import click
import msgspec
from rich.table import Table

from pipeline.cli.inputs import Options
from pipeline.cli.terminal import out, percent, printable
from pipeline.errors import UserError
from pipeline.evaluation.run import Run
from pipeline.evaluation.scoring import summarise


def present(run: Run, options: Options) -> None:
    summary = summarise(run)
    if options["as_json"]:
        click.echo(json.dumps(summary))
    else:
        table = Table.grid(padding=(0, 3))
        table.add_row("events", f"{summary['events']:,}")
        table.add_row(
            "teacher calls", f"{run.teacher_calls:,} ({percent(run.teacher_calls / len(run.rows))} of events)"
        )
        table.add_row("accuracy", percent(summary["accuracy"]))
        table.add_row("  teacher alone", percent(summary["teacher_alone_accuracy"]))
        table.add_row("agreement with the teacher", percent(summary["agreement"]))
        table.add_row("events a second", f"{summary['events_per_second']:,.0f}")
        table.add_row("drift alarms", str(len(run.alarms)))
        for alarm in run.alarms:
            table.add_row(f"  at event {alarm.position:,}", printable(alarm.message))
        out.print(table)
    if options["answers"]:
        try:
            options["answers"].write_bytes(msgspec.json.Encoder().encode_lines(run.predictions))
        except OSError as error:
            raise UserError(f"cannot write {options['answers']}: {error.strerror}") from None
