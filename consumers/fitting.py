"""Whether a stored model or checkpoint belongs to this task's student."""

import numpy as np

from driftcache.common.arrays import Tensors
from driftcache.learning.base import Model
from driftcache.runtime.snapshots import Snapshot
from driftcache.task.file import Task


def signature(task: Task) -> str:
    student = task.student_settings
    return " + ".join([student.kind, *(f"{tier.kind}:{tier.model}" for tier in student.tiers)])


def tensors_for(task: Task, model: Model, snapshot: Snapshot) -> Tensors | None:
    """The tensors as this model or its learner needs them, after any change of labels. None if they are another's."""
    manifest = snapshot.manifest
    made_with = zip(model.pretrained, manifest.provenance or [""] * len(model.pretrained), strict=False)
    if manifest.student != signature(task) or not all(part.fits(stored) for part, stored in made_with):
        return None
    if manifest.labels == list(task.labels):
        return snapshot.tensors
    columns = np.array([task.label_set.vector({name: 1}) for name in manifest.labels])
    return model.carry_over(snapshot.tensors, columns)
