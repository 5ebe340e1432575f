"""Classifiers that are trained by gradient descent: the tiers of the papers' students, and LoRA adapters."""

from driftcache.common.registry import Registry
from driftcache.features import ENCODERS
from driftcache.learning.gradient.base import GradientTier
from driftcache.task.file import Task
from driftcache.task.student import TierSettings

GRADIENT_TIERS = Registry(
    "tier",
    {
        **dict.fromkeys(ENCODERS, "driftcache.learning.gradient.logistic:Logistic"),
        "finetuned": "driftcache.learning.gradient.finetuned:FineTuned",
        "lora": "driftcache.learning.gradient.lora:Lora",
    },
)


def make_gradient_tier(tier: TierSettings, task: Task) -> GradientTier:
    return GRADIENT_TIERS.load(tier.kind).make(tier, task)
