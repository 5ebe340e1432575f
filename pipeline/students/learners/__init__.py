"""Classifiers that are trained by gradient descent: the tiers of the papers' students, and LoRA adapters."""

from pipeline.registry import Registry
from pipeline.settings.student import TierSettings
from pipeline.students.encoders import ENCODERS
from pipeline.students.learners.base import Learner
from pipeline.task import Task

LEARNERS = Registry(
    "tier",
    {
        **dict.fromkeys(ENCODERS, "pipeline.students.learners.logistic:Logistic"),
        "finetuned": "pipeline.students.learners.network:Network",
        "lora": "pipeline.students.learners.lora:Lora",
    },
)


def make_learner(tier: TierSettings, task: Task) -> Learner:
    return LEARNERS.load(tier.kind)(tier, task)
