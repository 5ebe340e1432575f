"""What the pipeline's speed is compared with. Each gives events a second."""

import sys

import torch
from transformers import AutoModel

from benchmarks.cluster import Process
from benchmarks.peer import run_peer
from benchmarks.speed.rig import Lab, seconds_for
from driftcache.features import networks
from driftcache.features.batch import Features
from driftcache.features.tokens import tokenise
from driftcache.learning.gradient import make_gradient_tier
from driftcache.learning.gradient.finetuned import FineTuned
from driftcache.task.presets import MINILM, T5
from driftcache.task.student import TierSettings


@torch.inference_mode()
def float32_minilm(lab: Lab) -> float:
    tokenizer, model = networks.load(MINILM["model"], AutoModel, torch.float32)
    ids = sorted(tokenise(tokenizer.backend_tokenizer, lab.texts(1000)), key=len)
    model(**networks.inputs(ids[:32]))
    return len(ids) / seconds_for(lambda: [model(**networks.inputs(ids[i : i + 32])) for i in range(0, len(ids), 32)])


def jevstiller(lab: Lab) -> float:
    (trial,) = lab.bench.trials("isear", "none", [0], [0], limit=1200)
    return run_peer(trial, 0.95, [f"{text} 0" for text in lab.texts(1000)])["rate"]


def thesis_loop(lab: Lab, bfloat16: bool = False) -> float:
    """Only its answers are timed, and none of its retraining."""
    student, texts = make_gradient_tier(TierSettings(kind="lora", model=T5), lab.bench.task("isear")), lab.texts(30)
    assert isinstance(student, FineTuned)
    student.mixed_precision &= bfloat16
    student.predict(Features(texts[:1]))
    return len(texts) / seconds_for(lambda: [student.predict(Features([text])) for text in texts])


def stock_faust(lab: Lab, count: int = 20_000) -> float:
    """Timed from its first output, so its start-up does not count."""
    with lab.rig("isear") as rig:
        rig.replay(rig.fresh(count))
        words = ["-m", "benchmarks.speed.stock_faust", rig.broker, rig.topics.events, rig.topics.predictions]
        rig.processes.append(Process([sys.executable, *words, str(rig.folder)], rig.folder / "log"))

        def copied() -> int:
            return sum(end for _, end in rig.ports.stream.bounds(rig.topics.predictions).values())

        rig.until(copied)
        already = copied()
        return (count - already) / seconds_for(lambda: rig.until(lambda: copied() >= count, 600))
