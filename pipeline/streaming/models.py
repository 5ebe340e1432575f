"""A model or a checkpoint as it is stored: safetensors, with a manifest."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import safetensors.numpy

from pipeline.arrays import Tensors
from pipeline.errors import UserError
from pipeline.streaming.codec import encode
from pipeline.students.base import Student
from pipeline.task import Task


class Manifest(msgspec.Struct):
    """Travels as a header on each chunk."""

    version: int
    student: str
    """Which tiers the weights belong to."""
    labels: list[str]
    lessons: int
    labels_offset: int
    """The next offset to learn from on the teacher-labels topic."""
    created_at: float
    question: str = ""
    """What prompted tiers were asked."""
    teacher: str = ""
    provenance: list[str] = []
    """For each tier, what its features were made with."""
    chunks: int = 0
    sha256: str = ""
    format: Literal[1] = 1


@dataclass
class Model:
    manifest: Manifest
    tensors: Tensors

    def tensors_for(self, student: Student) -> Tensors | None:
        """The tensors as this student needs them, after any change of labels. None if they are another's."""
        task, before = student.task, self.manifest.labels
        made_with = itertools.zip_longest(student.parts, self.manifest.provenance, fillvalue="")
        if self.manifest.student != signature(task) or not all(part.fits(stored) for part, stored in made_with):  # type: ignore[union-attr]
            return None
        if before == list(task.labels):
            return self.tensors
        columns = np.array([task.label_set.vector({name: 1}) for name in before])
        return student.carry_over(self.tensors, columns)

    def to_bytes(self) -> bytes:
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.tensors.items()}
        return safetensors.numpy.save(tensors, {"manifest": encode(self.manifest).decode()})

    @classmethod
    def from_file(cls, path: Path) -> "Model":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                manifest = msgspec.json.decode((file.metadata() or {}).get("manifest", ""), type=Manifest)
            return cls(manifest, safetensors.numpy.load_file(path))
        except (OSError, ValueError, safetensors.SafetensorError) as error:
            raise UserError(f"{path} is not an exported model: {error}") from None


def signature(task: Task) -> str:
    student = task.student_settings
    return " + ".join([student.kind, *(f"{tier.kind}:{tier.model}" for tier in student.tiers)])
