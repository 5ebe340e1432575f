"""Classifiers that are trained by gradient descent: the tiers of the papers' students, and LoRA adapters."""

from driftcache.common.registry import Registry
from driftcache.features import ENCODERS
from driftcache.learning.gradient.base import Learner
from driftcache.task.file import Task
from driftcache.task.student import TierSettings

LEARNERS = Registry(
    "tier",
    {
        **dict.fromkeys(ENCODERS, "driftcache.learning.gradient.logistic:Logistic"),
        "finetuned": "driftcache.learning.gradient.network:Network",
        "lora": "driftcache.learning.gradient.lora:Lora",
    },
)


def make_learner(tier: TierSettings, task: Task) -> Learner:
    return LEARNERS.load(tier.kind)(tier, task)
