"""Each preset on each kind of text."""

import numpy as np

from benchmarks.harness import markdown
from benchmarks.speed.rig import SMALL, Lab, seconds_for
from driftcache.consumers.roles import ROLES

TEXTS = {"isear": "short", "imdb": "long", "banking77": "77 labels"}
PRESETS = ("linear", "fast", "balanced")
HEADER = (
    "Texts, Preset, start-up s, first events a second, large run, a second, CPU ms an event, p50 ms, p99 ms, agent MB"
)


def _measure(lab: Lab, data: str, preset: str) -> list[str]:
    with lab.rig(data, preset=preset) as live:
        start_up = seconds_for(lambda: live.start(*ROLES))
        small = live.burst(SMALL // 5 if (data, preset) == ("imdb", "balanced") else SMALL)
        rate = live.burst(int(2 * small.rate)).rate
        rate = live.burst(int(2 * rate)).rate
        waits = 1000 * np.quantile(live.paced(min(rate / 2, 5000), 5).answers, [0.5, 0.99])
        large = live.burst(int(rate * lab.seconds))
        before, after = (start_up, small.rate, large.events, large.rate), (*waits, live.agent_megabytes())
    cpu = 1000 * large.cpu_seconds / large.events
    return [*(f"{figure:,.0f}" for figure in before), f"{cpu:.3g}", *(f"{figure:,.0f}" for figure in after)]


def each_preset(lab: Lab) -> str:
    rows = [[kind, f"`{preset}`", *_measure(lab, data, preset)] for data, kind in TEXTS.items() for preset in PRESETS]
    return markdown([HEADER.split(", "), *rows])
