"""The default on real Kafka, with four partitions and two agents, against its simulation."""

import tempfile
import uuid
from pathlib import Path
from statistics import fmean

from benchmarks.cluster import Cluster
from benchmarks.harness import Bench, auc, markdown, short
from benchmarks.kafka import kafka

CALLS, RATE = 1000, 100


def live_table(bench: Bench) -> str:
    (trial,) = bench.trials("isear", "label", [CALLS], [0])
    simulated, rows = auc(bench.run({0: [trial]})[0]), trial.stream().rows
    with (
        kafka() as broker,
        tempfile.TemporaryDirectory() as folder,
        Cluster(broker, Path(folder), uuid.uuid4().hex) as live,
    ):
        live.configure(
            instruction=trial.task.instruction,
            labels=trial.task.labels,
            budget={"calls": CALLS, "events": len(rows)},
            student={"store_features": True},
            teacher={"kind": "recorded", "path": str(Path(trial.source.path).resolve())},
        )
        agents = live.start("agent", "agent", "teacher", "trainer")[:2]
        live.until(lambda: [agent.metric("driftcache_assigned_partitions") for agent in agents] == [2, 2])
        live.replay(rows, RATE)
        answers, calls = live.answered(rows), live.spent()
    accuracy = fmean(answers[row.id]["label"] == row.gold for row in rows)
    return markdown([["simulated", "on Kafka", "calls on Kafka"], [short(simulated), short(accuracy), calls]])
