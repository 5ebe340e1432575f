"""Policies: which events are worth a teacher call."""

from pipeline.policies.base import Policy
from pipeline.registry import Registry
from pipeline.students.base import Student
from pipeline.task import Task

POLICIES = Registry(
    "policy",
    {
        "auto": "pipeline.policies.auto:Auto",
        "front-loading": "pipeline.policies.front_loading:FrontLoading",
        "random": "pipeline.policies.random:Random",
        "margin": "pipeline.policies.margin:Margin",
        "entropy": "pipeline.policies.entropy:Entropy",
        "coreset": "pipeline.policies.coreset:Coreset",
        "committee": "pipeline.policies.committee:Committee",
        "deferral": "pipeline.policies.deferral:Deferral",
    },
)


def make_policy(task: Task, student: Student) -> Policy:
    return POLICIES.load(task.policy_settings.name)(task, student)
