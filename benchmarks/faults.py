"""A stream that is answered while everything fails: `python -m benchmarks.faults`. A test runs its short form."""

import json
import random
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any

import click

from benchmarks.cluster import Cluster
from benchmarks.harness import markdown, write_section
from benchmarks.kafka import Node
from benchmarks.llm_server import LlmServer, Reply, completion
from pipeline.streaming.ledger import Ledger
from pipeline.task import load_task
from producers.datasets import Row, load_dataset
from producers.sample import SAMPLE_DATA, SAMPLE_TASK

TIMEOUT = 1.0


class FlakyTeacher:
    def __init__(self, rows: list[Row]) -> None:
        self._labels, self._rng = {row.text: row.gold for row in rows}, random.Random(0)
        self.last_call: dict[str, float] = {}

    def __call__(self, request: dict[str, Any]) -> Reply:
        text, draw = json.loads(request["messages"][1]["content"]), self._rng.random()
        self.last_call[text] = time.time()
        if draw < 0.02:
            return 429, {"error": {"message": "slow down"}}, {"retry-after-ms": "50"}
        if draw < 0.05:
            return 500, {"error": {"message": "oops"}}, {}
        if draw < 0.08:
            return completion("As a language model, I cannot say.") if draw < 0.07 else (200, b"<html>", {})
        time.sleep(2 * TIMEOUT if draw < 0.09 else 0)
        return completion(self._labels[text])


def fault_run(folder: Path, events: int, seconds: float) -> dict[str, int]:
    """The faults are spread over the `seconds` that the replay takes."""
    tickets, cap = load_dataset(SAMPLE_DATA).rows, events // 50
    rows = [Row(f"e{i}", f"{(t := tickets[i % len(tickets)]).text} #{i}", gold=t.gold) for i in range(events)]
    flaky = FlakyTeacher(rows)
    with Node(folder) as node, LlmServer(flaky) as llm, Cluster(node.address, folder, "faults") as cluster:
        cluster.configure(
            **load_task(SAMPLE_TASK).model_dump(include={"instruction", "labels"}),
            preset="linear",
            budget={"calls": cap, "events": int(0.9 * events)},
            teacher={"model": "m", "base_url": llm.url, "timeout": TIMEOUT, "concurrency": 16},
        )
        agent, _, teacher, trainer, monitor = cluster.start("agent", "agent", "teacher", "trainer", "monitor")
        replay = threading.Thread(target=cluster.replay, args=(rows, events / seconds), daemon=True)
        replay.start()
        for role, process in {"agent": agent, "teacher": teacher, "trainer": trainer, "monitor": monitor}.items():
            time.sleep(seconds / 10)
            process.kill()
            cluster.launch(role)
        time.sleep(seconds / 10)
        (third,) = cluster.start("agent")
        time.sleep(seconds / 10)
        third.stop()
        time.sleep(seconds / 10)
        node.stop()
        node.start()
        replay.join()
        answers = cluster.answered(rows, 300)
        recorded = [
            (outcome["request"]["text"], message.timestamp()[1] / 1000)
            for message in cluster.messages(cluster.topics.teacher_labels)
            if (outcome := json.loads(message.value() or b""))["calls"] and outcome["probabilities"]
        ]
        return {
            "events": events,
            "without a prediction": sum(row.id not in answers for row in rows),
            "duplicate predictions": len(cluster.messages(cluster.topics.predictions)) - len(answers),
            "cap": cap,
            "calls on the ledger": int(Ledger(cluster.task).spent("total")),
            "calls that the server counted": len(llm.calls),
            "answers recorded": len(recorded),
            "paid for again once recorded": sum(flaky.last_call[text] > at + 0.002 for text, at in recorded),
            "ended in the student's answer": Counter(a["reason"].startswith("teacher_") for a in answers.values())[
                True
            ],
        }


@click.command()
def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        figures = fault_run(Path(folder), 200_000, 100)
    write_section("operations.md", "faults", markdown([["", "count"], *([k, f"{v:,}"] for k, v in figures.items())]))


if __name__ == "__main__":
    main()
