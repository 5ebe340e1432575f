"""Latency, memory and the cost of updates and restarts."""

import functools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import auc, markdown, short
from benchmarks.speed.rig import SMALL, Lab, seconds_for
from driftcache.consumers.roles import ROLES
from driftcache.consumers.training import Training
from driftcache.task.presets import MINILM

Rows = Iterator[list[str]]
LABELS = (1000, 10_000)


def _accuracy(lab: Lab) -> Rows:
    students = {"fast": {}, "float32": {"tiers": [MINILM | {"quantise": False}]}}
    runs = lab.bench.run(
        {name: lab.bench.trials("isear", "none", [1000], preset="fast", student=s) for name, s in students.items()}
    )
    both = " and ".join(short(auc(of)) for of in runs.values())
    yield ["accuracy of `fast`, and of float32 MiniLM on every event (1,000 calls, three seeds)", both]


def _waits(lab: Lab) -> Rows:
    for preset in ("fast", "balanced"):
        with lab.rig("isear", preset=preset) as live:
            live.start(*ROLES)
            live.burst(SMALL)
            rate = live.burst(SMALL // 4 if preset == "balanced" else 4 * SMALL).rate / 2
            waits = live.paced(rate, 15)
        yield [
            f"teacher label to an answer that uses it, `{preset}`, median",
            f"{median(waits.lessons):.2f} s",
        ]
        if preset == "fast":
            p99 = f"{1000 * np.quantile(waits.answers, 0.99):.0f} ms"
            yield [f"student answer, `fast` at half load ({rate:.0f} a second), p99", p99]


def _memory(lab: Lab) -> Rows:
    """Each text is cut to three words, or a million would take a quarter of an hour."""
    rows = [replace(row, text=" ".join(row.text.split()[-3:])) for row in lab.bench.source("isear").dataset.rows]
    with lab.rig("isear", rows, preset="fast") as live:
        live.start("agent", "teacher", "trainer")
        sizes = [(live.burst(count), live.agent_megabytes("VmRSS"))[1] for count in (100_000, 400_000, 500_000)]
        measured = ", ".join(f"{size:.0f}" for size in sizes) + f" MB; peak {live.agent_megabytes():.0f}"
    yield ["agent memory, `fast`, after 100,000, 500,000 and 1,000,000 short events", measured]


def _updates(lab: Lab) -> Rows:
    task = lab.bench.task("isear").but(preset="fast", student={"store_features": True})
    answers = [(r.text, task.label_set.probabilities(r.teacher or "")) for r in lab.bench.source("isear").dataset.rows]
    examples = [(text, target) for text, target in answers if target is not None]
    times = []
    for count in LABELS:
        training = Training(task)
        training.start_from((2 * examples)[:count])
        updates = [functools.partial(training.start_from, examples[i : i + 16]) for i in range(0, 640, 16)]
        times.append(f"{1000 * median(map(seconds_for, updates)):.1f} ms")
    yield ["model update, `fast`, at 1,000 and 10,000 labels", " and ".join(times)]


def _restarts(lab: Lab) -> Rows:
    times = []
    with lab.rig("isear", preset="fast", budget={"share": 1}, policy={"name": "front-loading"}) as live:
        live.start("teacher")
        roles = live.start("agent", "trainer")
        for more in np.diff([0, *LABELS]).tolist():
            live.burst(more)
            live.until(lambda trainer=roles[1], more=more: trainer.metric("driftcache_lessons_total") > 0.95 * more)  # type: ignore[misc]
            for role in roles:
                role.stop()
            times.append(f"{seconds_for(lambda: live.start('agent', 'trainer')):.1f} s")
            roles = live.processes[-2:]
    yield ["restart of agent and trainer, `fast`, at 1,000 and 10,000 labels", " and ".join(times)]


def _help(_: Lab) -> Rows:
    program = [str(Path(sys.executable).with_name("driftcache")), "--help"]
    seconds = median(seconds_for(lambda: subprocess.run(program, capture_output=True, check=True)) for _ in range(7))
    yield ["`driftcache --help`", f"{seconds:.2f} s"]


def against_limits(lab: Lab) -> str:
    parts = (_accuracy, _waits, _memory, _updates, _restarts, _help)
    return markdown([["What", "Measured"], *(row for part in parts for row in part(lab))])
