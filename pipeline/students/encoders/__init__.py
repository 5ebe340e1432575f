"""Frozen encoders: each turns texts into the features that a tier's head learns from."""

from pipeline.registry import Registry
from pipeline.settings.student import TierSettings
from pipeline.students.encoders.base import Encoder
from pipeline.students.encoders.store import StoredEncoder
from pipeline.task import Task

ENCODERS = Registry(
    "tier",
    {
        "ngrams": "pipeline.students.encoders.ngrams:HashedNgrams",
        "encoder": "pipeline.students.encoders.pooled:PooledEncoder",
        "prompted": "pipeline.students.encoders.prompted:PromptedEncoder",
    },
)


def make_encoder(tier: TierSettings, task: Task) -> Encoder:
    encoder = ENCODERS.load(tier.kind)(tier, task)
    return StoredEncoder(encoder) if task.student.store_features and not encoder.sparse else encoder
