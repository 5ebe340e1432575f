"""Policies: which events are worth a teacher call."""

from pipeline.policies.base import Policy
from pipeline.registry import Registry
from pipeline.task import Task

POLICIES = Registry("policy", {"margin": "pipeline.policies.margin:Margin"})


def make_policy(task: Task) -> Policy:
    return POLICIES.load(task.policy_settings.name)(task)
