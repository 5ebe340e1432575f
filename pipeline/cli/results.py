"""How `demo` and `simulate` present their results."""

import json

import click
import msgspec

from driftcache.cli.inputs import Options
from driftcache.cli.terminal import print_rows, write_file
from driftcache.evaluation.run import Run
from driftcache.evaluation.scoring import Summary, summarise
from driftcache.evaluation.sweep import curves
from driftcache.evaluation.tables import Rows, run_rows, sweep_rows
from driftcache.evaluation.trials import Trial


def present_run(trial: Trial, run: Run, options: Options) -> None:
    summary = trial.describe() | summarise(run)
    _present(trial, [summary], summary, run_rows(summary), options)
    if options["answers"]:
        write_file(options["answers"], msgspec.json.Encoder().encode_lines(run.predictions))


def present_sweep(trial: Trial, runs: list[Summary], options: Options) -> None:
    _present(trial, runs, {"curves": curves(runs), "runs": runs}, sweep_rows(runs), options)


def _present(trial: Trial, runs: list[Summary], whole: Summary, rows: Rows, options: Options) -> None:
    if options["as_json"]:
        click.echo(json.dumps(whole))
    else:
        print_rows(rows)
    if options["report"]:
        from driftcache.evaluation.report import report

        write_file(options["report"], report(trial.source.dataset.name, runs).encode())
