"""A running pipeline that is fed texts it has never seen, and timed."""

import json
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import psutil
from confluent_kafka import Producer

from benchmarks.cluster import Cluster
from benchmarks.harness import Bench
from driftcache.common.records import Prediction
from driftcache.producers.datasets import Row
from driftcache.runtime.codec import decoded, encode
from driftcache.runtime.snapshots import Manifest

TEACHER = """\
import json, pathlib
ANSWERS = json.loads(pathlib.Path(__file__).with_name("answers.json").read_text())
classify = lambda text: ANSWERS[text if text in ANSWERS else text.rpartition(" ")[0]]
"""
BUDGET = {"share": 0.1, "calls": 3000}
SMALL = 1000
SETTLING_SECONDS = 2
"""A new producer takes half a second to get its id and then sends a burst, so a paced run's start is not counted."""


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Waits(NamedTuple):
    """In seconds."""

    answers: list[float]
    """From an event to a reader of the student's answer."""
    lessons: list[float]
    """From a teacher's label to the first answer of a model that has learned it."""


@dataclass
class Pass:
    events: int
    seconds: float
    cpu_seconds: float
    broker_cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.events / self.seconds


def _cpu(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


class Rig(Cluster):
    def prepare(self, rows: list[Row], **table: Any) -> None:
        (self.folder / "answers.json").write_text(json.dumps({row.text: row.teacher for row in rows}))
        (self.folder / "teacher.py").write_text(TEACHER)
        teacher = {"kind": "python", "path": "teacher.py", "function": "classify"}
        usual: dict[str, Any] = {"teacher": teacher, "budget": BUDGET, "student": {"shed_load": False}}
        self.configure(**usual | table)
        self.rows, self._made = rows, 0

    def answered_count(self) -> int:
        """From the roles' metrics, since offsets count transaction markers too."""
        running = [process for process in self.processes if not process.killed and process.role in ("agent", "teacher")]
        return int(sum(process.metric("driftcache_predictions_total") for process in running))

    def fresh(self, count: int) -> list[Row]:
        """The data set's texts in turn. From the second round on, a number at the end makes each new."""
        first, self._made, rows = self._made, self._made + count, self.rows
        return [
            Row(str(i), rows[i % len(rows)].text + f" {i // len(rows)}" * (i >= len(rows)))
            for i in range(first, self._made)
        ]

    def burst(self, count: int) -> Pass:
        """The events are written in one transaction, so the clock starts with all of them waiting."""
        producer = Producer(
            {
                "bootstrap.servers": self.broker,
                "transactional.id": self.name,
                "transaction.timeout.ms": 900_000,
                "queue.buffering.max.messages": 0,
            }
        )
        producer.init_transactions(60)
        producer.begin_transaction()
        for row in self.fresh(count):
            producer.produce(self.topics.events, encode({"id": row.id, "text": row.text}), row.id)
        producer.flush()
        roles = [psutil.Process(process.popen.pid) for process in self.processes if not process.killed]
        broker = [child for child in psutil.Process().children() if child.name() == "java"]
        goal, before, started = self.answered_count() + count, (_cpu(roles), _cpu(broker)), time.perf_counter()
        producer.commit_transaction(60)

        def finished() -> bool:
            """Each look costs the roles some work, so it looks seldom while the end is far."""
            left = goal - self.answered_count()
            time.sleep((time.perf_counter() - started) * max(left, 0) / count / 2)
            return left <= 0

        self.until(finished, 1800)
        return Pass(count, time.perf_counter() - started, _cpu(roles) - before[0], _cpu(broker) - before[1])

    def agent_megabytes(self, field: str = "VmHWM") -> float:
        """The peak resident memory or, with VmRSS, the present one. Linux only."""
        status = Path(f"/proc/{self.processes[0].popen.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1000

    def paced(self, rate: float, seconds: float) -> Waits:
        rows, arrivals = self.fresh(int(rate * (SETTLING_SECONDS + seconds))), list[tuple[float, Any]]()
        events, labels, answers = (
            self.ports.stream.read(topic, back=0)
            for topic in (self.topics.events, self.topics.labels, self.topics.predictions)
        )
        threading.Thread(target=self.replay, args=(rows, rate), daemon=True).start()
        deadline = time.time() + 10 * seconds
        while len(arrivals) < len(rows) and time.time() < deadline:
            arrivals += [(time.time(), message) for message in answers.poll(wait=0.05)]
        sent = {message.key: message.timestamp for message in events.catch_up()}
        settled = min(sent.values()) + SETTLING_SECONDS
        predictions = [(at, m.key, p) for at, m in arrivals for p in decoded([m], Prediction)]
        timed = [(at, key, p) for at, key, p in predictions if p.source == "student" and sent[key] >= settled]

        manifests = [
            msgspec.json.decode(dict(m.headers)["manifest"] or b"", type=Manifest)
            for m in self.messages(self.topics.models)
        ]
        learned = {manifest.version: manifest.labels_offset for manifest in manifests}
        known = np.maximum.accumulate([learned.get(p.model_version, 0) for *_, p in timed])
        lessons = [m for m in labels.catch_up() if m.timestamp >= settled]
        first_use = known.searchsorted([message.offset + 1 for message in lessons])
        learning = [timed[i][0] - m.timestamp for i, m in zip(first_use, lessons, strict=True) if i < len(timed)]
        return Waits([at - sent[key] for at, key, _ in timed], learning)


@dataclass
class Lab:
    bench: Bench
    broker: str
    seconds: float

    def texts(self, count: int) -> list[str]:
        (trial,) = self.bench.trials("isear", "none", [0], [0])
        return [row.text for row in trial.stream().rows[:count]]

    @contextmanager
    def rig(self, data: str, rows: list[Row] | None = None, **table: Any) -> Iterator[Rig]:
        (trial,) = self.bench.trials(data, "none", [0], [0])
        task = {"instruction": trial.task.instruction, "labels": trial.task.labels}
        with tempfile.TemporaryDirectory() as folder, Rig(self.broker, Path(folder), uuid.uuid4().hex) as running:
            running.prepare(rows or trial.stream().rows, **task | table)
            yield running
