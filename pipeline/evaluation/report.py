"""One HTML file, with no scripts and nothing to fetch."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from driftcache.evaluation import figures
from driftcache.evaluation.scoring import Summary
from driftcache.evaluation.sweep import grouped
from driftcache.evaluation.tables import run_rows, sweep_rows


def report(title: str, runs: Sequence[Summary]) -> str:
    shifts: dict[str, figures.Methods] = {}
    for (shift, preset, policy), group in grouped(runs).items():
        shifts.setdefault(shift or "file order", {})[f"{preset}, {policy}"] = group
    template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=title,
        runs=runs,
        overview=sweep_rows(runs),
        shifts=shifts,
        budgets=sorted({run["budget"] for run in runs}),
        figures=figures,
        run_rows=run_rows,
    )
