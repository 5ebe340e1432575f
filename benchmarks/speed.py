"""Events a second through real Kafka, beside a baseline: `python -m benchmarks.speed DATA`."""

import tempfile
import time
import uuid
from pathlib import Path

import click

from benchmarks.cluster import Cluster
from benchmarks.kafka import kafka
from pipeline.streaming.follower import Follower
from producers.datasets import Dataset, load_dataset


def float32_minilm(texts: list[str]) -> float:
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model, texts = (
        AutoTokenizer.from_pretrained(name),
        AutoModel.from_pretrained(name),
        sorted(texts, key=len),
    )
    started = time.perf_counter()
    with torch.inference_mode():
        for i in range(0, len(texts), 32):
            model(**tokenizer(texts[i : i + 32], padding=True, truncation=True, max_length=256, return_tensors="pt"))
    return len(texts) / (time.perf_counter() - started)


def through_kafka(broker: str, dataset: Dataset, data: Path, preset: str) -> float:
    with tempfile.TemporaryDirectory() as folder, Cluster(broker, Path(folder), uuid.uuid4().hex) as cluster:
        teacher = {"kind": "recorded", "path": str(data.resolve())}
        cluster.configure(**dataset.task().model_dump(exclude_unset=True), preset=preset, teacher=teacher)
        cluster.start("agent", "teacher", "trainer", "monitor")
        predictions, started = Follower(cluster.task, cluster.topics.predictions), time.perf_counter()
        cluster.replay(dataset.rows)
        cluster.until(lambda: predictions.written() >= len(dataset.rows))
        return len(dataset.rows) / (time.perf_counter() - started)


@click.command()
@click.argument("data", type=Path)
def main(data: Path) -> None:
    dataset = load_dataset(data)
    with kafka() as broker:
        ours = through_kafka(broker, dataset, data, "fast")
    theirs = float32_minilm([row.text for row in dataset.rows])
    click.echo(f"fast through Kafka {ours:.0f}/s; float32 MiniLM, encoding only, {theirs:.0f}/s; {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
