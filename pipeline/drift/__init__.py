"""Drift detectors, and the live estimate of agreement."""

from typing import Any

from driftcache.common.registry import Registry
from driftcache.drift.base import Detector
from driftcache.task.file import Task

DETECTORS = Registry(
    "detector",
    {
        "label_mix": "driftcache.drift.label_mix:LabelMixDetector",
        "inputs": "driftcache.drift.inputs:InputDetector",
        "teacher": "driftcache.drift.teacher:TeacherDetector",
    },
)
"""One change gives one alarm: a detector's alarm resets those that come after it here and watch the same thing."""


def make_detectors(task: Task, watching: type) -> list[Detector[Any]]:
    """All that watch `Events`, or all that watch each `Answer`."""
    kinds = {name: DETECTORS.load(name) for name in DETECTORS}
    labels = list(task.labels)
    return [kind(labels, **task.arguments(name)) for name, kind in kinds.items() if kind.watches is watching]
