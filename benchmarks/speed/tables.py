"""The tables of docs/speed.md."""

import functools
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.cluster import DRIFTCACHE
from benchmarks.harness import Bench, auc, markdown, short
from benchmarks.peer import run_peer
from benchmarks.speed import baselines
from benchmarks.speed.baselines import seconds_for
from benchmarks.speed.rig import Pass, rig
from consumers.roles import ROLES
from pipeline.presets import MINILM
from pipeline.students import make_student
from pipeline.training import Training
from producers.datasets import Row

TEXTS = {"isear": "short texts", "imdb": "long texts", "banking77": "77 labels"}
PRESETS = ("linear", "fast", "balanced")
SMALL = 1000


@dataclass
class Result:
    start_up: float
    small: Pass
    large: Pass
    megabytes: float
    latencies: list[float]
    learning: list[float]


@dataclass(eq=False)
class Speed:
    bench: Bench
    broker: str
    seconds: float
    texts: tuple[str, ...]

    @functools.cache  # noqa: B019
    def result(self, data: str, preset: str) -> Result:
        with rig(self.bench, self.broker, data, preset=preset) as live:
            start_up = seconds_for(lambda: live.start(*ROLES))
            small = live.burst(SMALL // 10 if (data, preset) == ("imdb", "balanced") else SMALL)
            latencies, learning = live.paced(min(small.rate / 2, 5000), 8)
            guess = live.burst(int(2 * small.rate)).rate
            large = live.burst(int(guess * self.seconds))
            return Result(start_up, small, large, live.agent_megabytes(), latencies, learning)

    def presets(self) -> str:
        header = [
            "Texts",
            "Preset",
            "first 1,000: a second",
            "large run",
            "a second",
            "CPU ms an event",
            "p50 ms",
            "p99 ms",
            "agent MB",
            "start-up s",
        ]
        rows: list[list[object]] = [[*header]]
        for data, kind in ((name, TEXTS[name]) for name in self.texts):
            for preset in PRESETS:
                r = self.result(data, preset)
                rates = [f"{r.small.rate:,.0f}", f"{r.large.events:,}", f"{r.large.rate:,.0f}"]
                cpu, waits = 1000 * r.large.cpu_seconds / r.large.events, 1000 * np.quantile(r.latencies, [0.5, 0.99])
                rows.append(
                    [
                        kind,
                        f"`{preset}`",
                        *rates,
                        f"{cpu:.3g}",
                        *(f"{w:,.0f}" for w in waits),
                        f"{r.megabytes:,.0f}",
                        f"{r.start_up:.0f}",
                    ]
                )
        return markdown(rows)

    def ratios(self) -> str:
        (trial,) = self.bench.trials("isear", "none", [0], [0], limit=2000)
        texts = [f"{row.text} 0" for row in self.bench.source("isear").dataset.rows[:3000]]
        linear, fast, balanced = (self.result("isear", preset) for preset in PRESETS)
        with rig(self.bench, self.broker, "isear") as live:
            stock = baselines.stock_faust(live, 40_000)
        against = [
            ("`fast`", fast, "MiniLM in float32 PyTorch, encoding only", baselines.float32_minilm(texts[:1500]), 5),
            ("`fast`", fast, "jevstiller on int8 MiniLM, in process", run_peer(trial, 0.95, texts)["rate"], 2),
            (
                "`balanced`",
                balanced,
                "T5-base + LoRA, one event at a time",
                baselines.thesis_loop(trial.task, texts[:60]),
                20,
            ),
            ("`linear`", linear, "a stock Faust agent that copies events", stock, 5),
        ]
        rows = [["Ours", "a second", "Baseline", "a second", "Ratio", "Target"]] + [
            [name, f"{ours.large.rate:,.0f}", other, f"{rate:,.0f}", f"**{ours.large.rate / rate:.1f}x**", f"{target}x"]
            for name, ours, other, rate, target in against
        ]
        return markdown(rows)

    def limits(self) -> str:
        fast, balanced = self.result("isear", "fast"), self.result("isear", "balanced")
        students = {"fast": {}, "float32": {"tiers": [MINILM | {"file": "onnx/model.onnx"}]}}
        runs = self.bench.run(
            {k: self.bench.trials("isear", "none", [1000], preset="fast", student=s) for k, s in students.items()}
        )
        program = [str(Path(sys.executable).with_name("driftcache")), "--help"]
        helping = median(
            seconds_for(lambda: subprocess.run(program, capture_output=True, check=True)) for _ in range(7)
        )
        return markdown(
            [
                ["What", "Measured", "Target"],
                [
                    "accuracy of `fast`, and of float32 MiniLM on every event",
                    f"{short(auc(runs['fast']))} and {short(auc(runs['float32']))}",
                    "within .005",
                ],
                [
                    "teacher label to serving model, median",
                    f"`fast` {median(fast.learning):.2f} s, `balanced` {median(balanced.learning):.2f} s",
                    "under 1 s",
                ],
                [
                    "student answer, `fast` at half load, p99",
                    f"{1000 * np.quantile(fast.latencies, 0.99):.0f} ms",
                    "under 100 ms",
                ],
                ["agent memory, `fast`, peak", f"{fast.megabytes:.0f} MB", "under 600 MB"],
                ["model update, restart and checkpoint size, at 1,000 and 10,000 labels", self._growth(), "flat"],
                ["`driftcache --help`", f"{helping:.2f} s", "under 0.3 s"],
            ]
        )

    def _growth(self) -> str:
        task, rows = self.bench.task("isear").but(preset="fast"), self.bench.source("isear").dataset.rows
        examples = [
            (row.text, target)
            for row in rows
            if (target := task.label_set.probabilities(row.teacher or "")) is not None
        ]
        training, figures = Training(task, make_student(task, store_features=True)), []
        for more in (1000, 9000):
            training.start_from((2 * examples)[:more])
            update = median(
                seconds_for(functools.partial(training.start_from, examples[i : i + 16])) for i in range(0, 320, 16)
            )
            saved = training.student.checkpoint()
            restart = seconds_for(lambda: (training.student.resume(saved), training.student.refresh(0)))  # noqa: B023
            figures.append(
                f"{1000 * update:.1f} ms, {1000 * restart:.0f} ms, {sum(t.nbytes for t in saved.values()) / 1e6:.1f} MB"
            )
        return " and ".join(figures)

    def memory(self) -> str:
        """Each text is cut to one word, or a million would take a quarter of an hour."""
        rows = [Row(r.id, max(r.text.split(), key=len), r.teacher) for r in self.bench.source("isear").dataset.rows]
        with rig(self.bench, self.broker, "isear", rows, preset="fast") as live:
            live.start("agent", "teacher", "trainer")
            sizes = [(live.burst(count), live.agent_megabytes("VmRSS"))[1] for count in (100_000, 400_000, 500_000)]
        return markdown(
            [["Events", "100,000", "500,000", "1,000,000"], ["agent MB", *(f"{size:.0f}" for size in sizes)]]
        )

    def scaling(self) -> str:
        passes = []
        for cores in (psutil.Process().cpu_affinity()[:n] for n in (1, 2)):
            with rig(self.bench, self.broker, "isear", preset="fast", budget={"calls": 0}) as live:
                agents = [live.start("agent", command=["taskset", "-c", str(core), *DRIFTCACHE])[0] for core in cores]
                live.until(lambda: all(a.metric("driftcache_assigned_partitions") == 4 / len(agents) for a in agents))  # noqa: B023
                live.burst(500)
                passes.append(live.burst(8000 * len(cores)))
        rows = [
            [agents, f"{p.rate:,.0f}", f"{p.rate / passes[0].rate:.2f}x", f"{p.broker_cpu_seconds / p.seconds:.2f}"]
            for agents, p in enumerate(passes, 1)
        ]
        return markdown(
            [["Single-core agents", "events a second", "ratio (target 1.7x)", "cores used by the broker"], *rows]
        )

    def others(self) -> str:
        source, rows = self.bench.source("isear"), self.bench.source("isear").dataset.rows
        rate, operations, peak = baselines.encoder_against_peak(
            self.bench.task("isear"), [row.text for row in rows[:3000]]
        )
        table = [["What", "Measured"]]
        table.append(
            [
                "the int8 encoder alone",
                f"{rate:,.0f} texts a second, {operations / peak:.0%} of the int8 peak ({peak / 1e9:,.0f} GOP/s)",
            ]
        )
        with rig(
            self.bench, self.broker, "isear", preset="linear", budget={"share": 1}, policy={"name": "front-loading"}
        ) as live:
            for preset in PRESETS[:2]:
                taken = seconds_for(
                    functools.partial(live.command, "simulate", source.path, "--preset", preset, "--no-cache")
                )
                table.append(
                    [f"`simulate --preset {preset} --no-cache`, {len(rows):,} events, whole command", f"{taken:.1f} s"]
                )
            (agent, _) = live.start("agent", "teacher")
            table.append(
                [
                    "the teacher role, with a teacher that answers at once",
                    f"{live.burst(10_000).rate:,.0f} calls a second",
                ]
            )
            for how, end in (("SIGTERM", "stop"), ("`kill -9`", "kill")):
                getattr(agent, end)()
                taken = seconds_for(lambda: live.start("agent"))
                agent = live.processes[-1]
                table.append([f"an agent's restart after {how}, until ready", f"{taken:.1f} s"])
            agent.kill()
            many = live.fresh(200_000)
            table.append(
                [
                    "`replay` with no rate limit",
                    f"{len(many) / seconds_for(lambda: live.replay(many)):,.0f} events a second",
                ]
            )
        return markdown(table)
