"""Real streams in their own order, beside the plain baseline."""

from statistics import fmean
from typing import Any

from benchmarks.harness import SEEDS, Bench, markdown, short
from benchmarks.quality.baseline import Baseline
from driftcache.evaluation.simulation import Timing
from driftcache.evaluation.trials import Trial

SHARES = {"humaid": (0.03, 0.1, 0.2), "crisis": (0.03, 0.1), "clinc150": (0.1,)}
LATE = Timing(delay=50)


def natural_table(bench: Bench) -> str:
    cases = [(data, share) for data, shares in SHARES.items() for share in shares]
    groups: dict[Any, list[Trial]] = {}
    for data, share in cases:
        source, task = bench.source(data), bench.task(data).but(preset="fast", budget={"share": share})
        groups[data, share, "ours"] = [Trial(source, task.but(seed=seed), None, LATE) for seed in SEEDS]
        groups[data, share, "baseline"] = [Baseline(source, task, None, LATE)]
    runs = bench.run(groups)
    rows: list[list[object]] = [["Stream", "calls", "`fast`", "plain baseline", "calibration error of `fast`"]]
    for data, share in cases:
        figures = [("ours", "agreement"), ("baseline", "agreement"), ("ours", "calibration_error")]
        means = [fmean(run[figure] for run in runs[data, share, side]) for side, figure in figures]
        rows.append([data, f"{share:.0%}", *map(short, means)])
    return markdown(rows)
