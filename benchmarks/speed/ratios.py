"""The pipeline against its baselines, and two agents against one."""

import functools
from collections.abc import Callable
from statistics import median
from typing import Any

import psutil

from benchmarks.cluster import DRIFTCACHE
from benchmarks.harness import markdown
from benchmarks.speed import baselines
from benchmarks.speed.rig import SMALL, Lab, Pass
from driftcache.consumers.roles import ROLES

OURS: dict[str, tuple[dict[str, Any], int]] = {
    "`fast`": ({"preset": "fast"}, 5000),
    "`balanced`": ({"preset": "balanced"}, 600),
    "`linear`": ({"preset": "linear"}, 150_000),
}
"""The settings, and how many events are timed after the first thousand."""
BASELINES: dict[str, list[tuple[str, Callable[[Lab], float]]]] = {
    "`fast`": [
        ("MiniLM in float32 PyTorch, encoding only", baselines.float32_minilm),
        ("jevstiller on int8 MiniLM, in process", baselines.jevstiller),
    ],
    "`balanced`": [
        ("T5-base + LoRA in float32, one event at a time", baselines.thesis_loop),
        ("the same in bfloat16", functools.partial(baselines.thesis_loop, bfloat16=True)),
    ],
    "`linear`": [("a stock Faust agent that copies events", baselines.stock_faust)],
}
ROUNDS = 3


def _ours(lab: Lab, name: str) -> float:
    """A student with several tiers gets each text once, because it would stop early on one that it had learned."""
    settings, events = OURS[name]
    with lab.rig("isear", **settings) as live:
        live.start(*ROLES)
        live.burst(SMALL)
        return live.burst(events).rate


def _spread(rates: list[float]) -> str:
    digits = ",.1f" if min(rates) < 30 else ",.0f"
    return f"{median(rates):{digits}} ({min(rates):{digits}} to {max(rates):{digits}})"


def against_baselines(lab: Lab) -> str:
    """The sides take turns, so that a slow spell of the machine falls on both."""
    rows = [["Ours", "a second", "Baseline", "a second", "Ratio"]]
    for ours_name, others in BASELINES.items():
        rounds = [[_ours(lab, ours_name), *(measure(lab) for _, measure in others)] for _ in range(ROUNDS)]
        ours, *theirs = map(list, zip(*rounds, strict=True))
        for (name, _), rates in zip(others, theirs, strict=True):
            ratio = f"**{median(ours) / median(rates):.1f}x**"
            rows.append([ours_name, _spread(ours), name, _spread(rates), ratio])
    return markdown(rows)


def _pinned_agents(lab: Lab, count: int) -> Pass:
    with lab.rig("isear", preset="fast", budget={"calls": 0}) as live:
        cores = psutil.Process().cpu_affinity()[:count]
        agents = [live.start("agent", command=["taskset", "-c", str(core), *DRIFTCACHE])[0] for core in cores]
        live.until(lambda: all(agent.metric("driftcache_assigned_partitions") == 4 / count for agent in agents))
        live.burst(SMALL)
        return live.burst(3000 * count)


def scaling(lab: Lab) -> str:
    rounds = [[_pinned_agents(lab, count) for count in (1, 2)] for _ in range(ROUNDS)]
    alone = median(one.rate for one, _ in rounds)
    rows: list[list[object]] = [["Single-core agents", "events a second", "ratio", "cores used", "by the broker"]]
    for count, passes in enumerate(zip(*rounds, strict=True), 1):
        rates = [p.rate for p in passes]
        cores = [median(getattr(p, cpu) / p.seconds for p in passes) for cpu in ("cpu_seconds", "broker_cpu_seconds")]
        rows.append([count, _spread(rates), f"**{median(rates) / alone:.2f}x**", *(f"{used:.2f}" for used in cores)])
    return markdown(rows)
