"""Drift alarms, live estimates and bursts."""

from statistics import fmean

from benchmarks.harness import Bench, markdown
from benchmarks.quality.accuracy import default_runs
from benchmarks.quality.probes import Probe
from driftcache.evaluation.scoring import Summary


def _caught(runs: list[Summary], within: int) -> str:
    hits = [any(0 < at - shift <= within for at in run["drift_alarms"]) for run in runs for shift in run["shifts"]]
    return f"{sum(hits)} of {len(hits)}"


def _bursts(bench: Bench) -> str:
    labels, calls = list(bench.task("isear").labels), [len(bench.source("isear").dataset.rows) // 5]
    groups = {
        name: Probe.of(bench.trials("isear", f"burst:{name}", calls, (0,)), exact_teacher=True) for name in labels
    }
    groups["none"] = Probe.of(bench.trials("isear", "none", calls), exact_teacher=True, window=(2600, 3600))
    runs = bench.run(groups)

    def recall(of: list[Summary], burst: str) -> float:
        counts = [pair for run in of for name, pair in run["right"].items() if name != burst]
        return sum(right for right, _ in counts) / sum(events for _, events in counts)

    lost = [recall(runs["none"], name) - recall(runs[name], name) for name in labels]
    return f"{fmean(lost):.3f} on average; {min(lost):.3f} to {max(lost):.3f} over ISEAR's 7 labels"


def drift_table(bench: Bench) -> str:
    usual = default_runs(bench)
    sudden = [run for (shift, _), runs in usual.items() if shift == "label" for run in runs if run["budget"] == 1000]
    steady = [run for (shift, _), runs in usual.items() if shift == "none" for run in runs]
    covered = [run["estimate_coverage"] for runs in usual.values() for run in runs]
    runs = bench.run(
        {
            "typos": bench.trials("isear", "typos-last", [1000]),
            "topic": [
                t
                for word in ("card", "transfer", "top")
                for t in bench.trials("banking77", f"held-back:{word}", [500], (0,))
            ],
            "mind": Probe.of(
                [
                    trial
                    for data, shift in (
                        ("isear", "concept"),
                        ("isear", "concept-swap"),
                        ("rt-polarity", "concept-swap"),
                    )
                    for trial in bench.trials(data, shift, [1000 if data == "isear" else 1400])
                ]
            ),
        }
    )
    told, lost = ([run[key] for run in runs["mind"]] for key in ("answers_to_alarm", "agreement_lost"))
    alarms, events = sum(len(run["drift_alarms"]) for run in steady), sum(run["events"] for run in steady)
    return markdown(
        [
            ["What", "Measured"],
            ["sudden label shifts with an alarm within 100 events", _caught(sudden, 100)],
            ["typos begin: an alarm within 300 events", _caught(runs["typos"], 300)],
            ["the topic changes: an alarm within 300 events", _caught(runs["topic"], 300)],
            [
                "the teacher changes its mind: an alarm within 100 answers",
                f"{sum(n is not None and n <= 100 for n in told)} of {len(told)}",
            ],
            [
                "and agreement is back within .03 after 300 answers",
                f"{sum(gap <= 0.03 for gap in lost)} of {len(lost)}",
            ],
            [
                "false alarms in 20,000 shuffled events",
                f"{20_000 * alarms / events:.2f} ({alarms} in {events:,})",
            ],
            ["windows in which the 95% interval holds the true agreement", f"{fmean(covered):.1%}"],
            ["recall that other labels lose in a burst", _bursts(bench)],
        ]
    )
