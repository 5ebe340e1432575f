"""Frozen encoders: each turns texts into the features that a tier's head learns from."""

from pipeline.registry import Registry
from pipeline.settings import TierSettings
from pipeline.students.encoders.base import Encoder
from pipeline.students.encoders.store import StoredEncoder
from pipeline.task import Task

ENCODERS = Registry(
    "tier",
    {
        "ngrams": "pipeline.students.encoders.ngrams:HashedNgrams",
        "onnx": "pipeline.students.encoders.onnx:OnnxEncoder",
        "encoder": "pipeline.students.encoders.pooled:PooledEncoder",
        "prompted": "pipeline.students.encoders.prompted:PromptedEncoder",
    },
)


def make_encoder(tier: TierSettings, task: Task, store_features: bool) -> Encoder:
    encoder = ENCODERS.load(tier.kind)(tier, task)
    return StoredEncoder(encoder) if store_features and not encoder.sparse else encoder
