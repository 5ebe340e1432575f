"""Policies: which events are worth a teacher call."""

from driftcache.common.registry import Registry
from driftcache.selection.base import Selector
from driftcache.task.file import Task

POLICIES = Registry(
    "policy",
    {
        "auto": "driftcache.selection.auto:Auto",
        "front-loading": "driftcache.papers.front_loading:FrontLoading",
        "random": "driftcache.selection.random:Random",
        "margin": "driftcache.papers.margin:Margin",
        "entropy": "driftcache.papers.entropy:Entropy",
        "coreset": "driftcache.papers.coreset:Coreset",
        "committee": "driftcache.papers.committee:Committee",
        "deferral": "driftcache.papers.deferral:Deferral",
    },
)


def make_selector(task: Task) -> Selector:
    return POLICIES.load(task.policy_settings.name).make(task)
