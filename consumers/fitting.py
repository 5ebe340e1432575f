"""Whether a stored model or checkpoint belongs to this task's student."""

import numpy as np

from driftcache.common.arrays import Tensors
from driftcache.learning.base import Student
from driftcache.runtime.snapshots import Snapshot
from driftcache.task.file import Task


def signature(task: Task) -> str:
    student = task.student_settings
    return " + ".join([student.kind, *(f"{tier.kind}:{tier.model}" for tier in student.tiers)])


def tensors_for(student: Student, snapshot: Snapshot) -> Tensors | None:
    """The tensors as this student needs them, after any change of labels. None if they are another's."""
    task, manifest = student.task, snapshot.manifest
    made_with = zip(student.parts, manifest.provenance or [""] * len(student.parts), strict=False)
    if manifest.student != signature(task) or not all(part.fits(stored) for part, stored in made_with):
        return None
    if manifest.labels == list(task.labels):
        return snapshot.tensors
    return student.carry_over(
        snapshot.tensors, np.array([task.label_set.vector({name: 1}) for name in manifest.labels])
    )
