"""What the pipeline's speed is compared with. Each gives events a second."""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from transformers import AutoModel

from benchmarks.cluster import Process
from benchmarks.speed.rig import Rig
from pipeline import networks
from pipeline.presets import MINILM, T5
from pipeline.settings import TierSettings
from pipeline.students.encoders import make_encoder
from pipeline.students.learners import make_learner
from pipeline.task import Task

FLOAT_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@torch.inference_mode()
def float32_minilm(texts: list[str]) -> float:
    tokenizer, model = networks.load(FLOAT_MINILM, AutoModel, torch.float32)
    ids = sorted(networks.tokenise(tokenizer, texts), key=len)
    return len(ids) / seconds_for(lambda: [model(**networks.inputs(ids[i : i + 32])) for i in range(0, len(ids), 32)])


def thesis_loop(task: Task, texts: list[str]) -> float:
    student = make_learner(TierSettings(kind="lora", model=T5), task, False)
    student.predict(texts[:1])
    return len(texts) / seconds_for(lambda: [student.predict([text]) for text in texts])


def stock_faust(rig: Rig, count: int) -> float:
    """Timed from its first output, so its start-up does not count."""
    rig.replay(rig.fresh(count))
    words = [rig.broker, rig.topics.events, rig.topics.predictions, str(rig.folder)]
    rig.processes.append(Process([sys.executable, "-m", "benchmarks.speed.stock_faust", *words], rig.folder / "log"))
    rig.until(rig.predictions.written)
    already = rig.predictions.written()
    return (count - already) / seconds_for(lambda: rig.until(lambda: rig.predictions.written() >= count, 600))


def encoder_against_peak(task: Task, texts: list[str]) -> tuple[float, float, float]:
    """The int8 encoder alone: texts a second, its matrix operations a second, and this machine's int8 peak."""
    encoder = make_encoder(TierSettings.model_validate(MINILM), task, False)
    encoder.encode(texts[:16])
    seconds = seconds_for(lambda: encoder.encode(texts))
    tokenizer, model = networks.load(FLOAT_MINILM, AutoModel, torch.float32)
    weights = sum(p.numel() for p in model.encoder.parameters() if p.dim() == 2)
    operations = 2 * weights * sum(map(len, networks.tokenise(tokenizer, texts)))
    a, b = (torch.randint(-99, 99, (2048, 2048), dtype=torch.int8) for _ in range(2))
    peak = 2 * 2048**3 / float(np.min([seconds_for(lambda: torch._int_mm(a, b.t())) for _ in range(10)]))
    return len(texts) / seconds, operations / seconds, peak
