"""Runs roles the way users do, from a task file, and watches their topics. Tests use it too."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import tomli_w
from prometheus_client.parser import text_string_to_metric_families

from driftcache.producers.datasets import Row
from driftcache.producers.replay import Replay
from driftcache.runtime.kafka.ports import kafka_ports
from driftcache.runtime.kafka.setup import ensure_topics
from driftcache.runtime.ledger import Ledger
from driftcache.runtime.ports import Message, Reader
from driftcache.runtime.topics import Topics
from driftcache.task.file import load_task

DRIFTCACHE = [sys.executable, "-m", "driftcache"]


class Process:
    def __init__(self, command: list[str], log: Path, env: dict[str, str] | None = None) -> None:
        self._log = log
        self.role = command[-1]
        with log.open("wb") as file:
            self.popen = subprocess.Popen(command, stdout=file, stderr=file, env=os.environ | (env or {}))
        self.killed = False

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def ready(self) -> bool:
        return bool(re.search(r"\bready\b", self.log))

    @property
    def address(self) -> str:
        return re.findall(r"http://([\d.:]+)/metrics", self.log)[0]

    def metric(self, name: str, **labels: str) -> float:
        with urllib.request.urlopen(f"http://{self.address}/metrics", timeout=10) as page:
            families = text_string_to_metric_families(page.read().decode())
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def kill(self) -> None:
        self.killed = True
        self.popen.kill()
        self.popen.wait()

    def stop(self) -> int:
        self.killed = True
        self.popen.terminate()
        return self.popen.wait(60)


class Cluster:
    def __init__(self, broker: str, folder: Path, name: str) -> None:
        self.broker, self.folder, self.name = broker, folder, name
        self.task_file = folder / "task.toml"
        self.processes: list[Process] = []
        self._read: dict[str, tuple[Reader, list[Message]]] = {}
        self._answers: dict[str, dict[str, Any]] = {}
        self._answers_read = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            process.kill()
        for reader, _messages in self._read.values():
            reader.close()

    def configure(self, create: bool = True, **table: Any) -> None:
        kafka = {"broker": self.broker} | table.get("kafka", {})
        self.task_file.write_text(tomli_w.dumps(table | {"name": self.name, "kafka": kafka}))
        self.task = load_task(self.task_file)
        self.topics = Topics.of(self.task)
        self.ports = kafka_ports(self.task.but(kafka={"broker": self.broker, "fetch_wait_ms": 20}))
        if create:
            ensure_topics(self.task)

    def command(self, *words: str) -> subprocess.CompletedProcess[str]:
        """`driftcache` with these words, where TASK stands for the task file."""
        words = tuple(str(self.task_file) if word == "TASK" else word for word in words)
        return subprocess.run([*DRIFTCACHE, *words], capture_output=True, text=True, timeout=180)

    def launch(self, role: str, command: list[str] = DRIFTCACHE) -> Process:
        log = self.folder / f"{role}-{len(self.processes)}.log"
        self.processes.append(Process([*command, "run", str(self.task_file), "--role", role], log))
        return self.processes[-1]

    def start(self, *roles: str, command: list[str] = DRIFTCACHE) -> list[Process]:
        started = [self.launch(role, command) for role in roles]
        self.until(lambda: all(process.ready for process in started), 180)
        return started

    def until(self, condition: Callable[[], object], seconds: float = 90) -> None:
        """Fails at once if a role ends by itself."""
        deadline = time.monotonic() + seconds
        while not condition():
            ended = [p for p in self.processes if not p.killed and p.popen.poll() is not None]
            if ended or time.monotonic() > deadline:
                logs = "\n".join(process.log[-1000:] for process in ended or self.processes)
                raise RuntimeError(f"{'a role ended' if ended else 'timed out'}:\n{logs}")
            time.sleep(0.05)

    def replay(self, rows: list[Row], rate: float = 0) -> None:
        Replay(self.task, self.ports.stream, rows, rate).send_all()

    def produce(self, topic: str, values: Iterable[bytes | None], **options: Any) -> None:
        self.ports.stream.append([Message(topic, value, **options) for value in values])

    def messages(self, topic: str) -> list[Message]:
        """All that have been committed."""
        if topic not in self._read:
            self._read[topic] = self.ports.stream.read(topic), []
        reader, messages = self._read[topic]
        messages += reader.catch_up()
        return messages

    def records(self, topic: str, start: int = 0) -> list[dict[str, Any]]:
        return [json.loads(message.value or b"") for message in self.messages(topic)[start:]]

    def spent(self, unit: str = "calls") -> float:
        with closing(Ledger(self.task, self.ports.stream)) as ledger:
            return getattr(ledger.totals, unit)["total"]

    def answers(self) -> dict[str, dict[str, Any]]:
        """The first prediction for each id."""
        for prediction in self.records(self.topics.predictions, self._answers_read):
            self._answers.setdefault(prediction["id"], prediction)
            self._answers_read += 1
        return self._answers

    def answered(self, rows: list[Row], seconds: float = 90) -> dict[str, dict[str, Any]]:
        ids = {row.id for row in rows}
        self.until(lambda: ids <= self.answers().keys(), seconds)
        return self._answers
