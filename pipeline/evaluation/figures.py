"""The report's figures, as SVG."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from driftcache.evaluation.scoring import Summary
from driftcache.evaluation.sweep import curve

Methods = dict[str, list[Summary]]
"""Runs on one shift, by the method's name."""

matplotlib.rcParams.update(
    {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "svg.hashsalt": "driftcache",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "font.size": 9,
    }
)


def svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def legend(axes: Axes) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1))


def _quality(runs: Sequence[Summary]) -> str:
    return "agreement" if runs[0]["accuracy"] is None else "accuracy"


def against_budget(methods: Methods) -> str:
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, runs in methods.items():
        line, quality = curve(runs), _quality(runs)
        axes.plot(line["budgets"], line["by_budget"][quality], marker="o", label=name)
    if quality == "accuracy":
        for key, name, style in (
            ("teacher_alone_accuracy", "teacher alone", "--"),
            ("repeat_last_label_accuracy", "repeat the last teacher label", ":"),
        ):
            axes.plot(line["budgets"], line["by_budget"][key], style, color="grey", label=name)
    axes.set(xlabel="budget (teacher calls)", ylabel=quality)
    legend(axes)
    return svg(figure)


def spending(methods: Methods) -> str:
    """Where the teacher answered, at the smallest budget, averaged over seeds."""
    figure = Figure((9, 1.1 + 0.35 * len(methods)), layout="constrained")
    axes, rows = figure.subplots(), []
    for runs in methods.values():
        smallest = min(run["budget"] for run in runs)
        lines = [run["timeline"] for run in runs if run["budget"] == smallest]
        rows.append(np.mean([t["tiers"].get("teacher", [0] * len(t["position"])) for t in lines], axis=0))
    mesh = axes.pcolormesh([0, *lines[0]["position"]], range(len(rows) + 1), rows, vmin=0, vmax=1, cmap="Blues")
    axes.set_yticks(np.arange(len(rows)) + 0.5, list(methods))
    axes.set(xlabel="event")
    axes.invert_yaxis()
    figure.colorbar(mesh, label="teacher's share")
    return svg(figure)


def over_time(run: Summary) -> str:
    figure, line, quality = Figure((9, 5.4), layout="constrained"), run["timeline"], _quality([run])
    top, middle, bottom = figure.subplots(3, sharex=True)
    for key in dict.fromkeys([quality, "agreement"]):
        top.plot(line["position"], np.array(line[key], float), label=key)
    top.set(ylim=(0, 1.02))
    middle.plot(line["position"], line["policy_value"], color="black", linewidth=1)
    middle.set(ylabel=f"{run['policy']} value")
    for positions, name, colour, style in (
        (run["shifts"], "shift", "crimson", "-"),
        (line["retrainings"], "retraining", "royalblue", ":"),
        (run["drift_alarms"], "drift alarm", "darkgreen", "--"),
    ):
        for axes in (top, middle) if positions else ():
            look = {"colors": colour, "linestyles": style, "linewidth": 0.9, "label": name}
            axes.vlines(positions, 0, 1, transform=axes.get_xaxis_transform(), **look)
    bottom.stackplot(line["position"], *line["tiers"].values(), labels=list(line["tiers"]))
    bottom.set(xlabel="event", ylabel="share of answers", ylim=(0, 1), xlim=(0, run["events"]))
    legend(top)
    legend(bottom)
    return svg(figure)
