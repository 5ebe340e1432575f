"""Which model serves: a pinned one if there is one, and else the trainer's latest."""

import logging
import time

from pipeline.errors import UserError
from pipeline.streaming.clients import Outbox
from pipeline.streaming.models import Manifest, Model, ModelReader, publish, unpacked
from pipeline.streaming.topics import Topics
from pipeline.students.base import Student
from pipeline.task import Task

KEEP_SECONDS, KEPT_MODELS = 600, 144
"""One model from every ten minutes is kept, in a ring of slots, for rolling back to."""
KEPT_SLOT = "kept"
log = logging.getLogger(__name__)


class Serving:
    def __init__(self, task: Task) -> None:
        topics = Topics.of(task)
        self._models, self._pins = ModelReader(task, topics.models), ModelReader(task, topics.pins)
        self.latest, self._pin = self._models.latest(), self._pins.latest()
        self._loaded: Model | None = None

    @property
    def pinned(self) -> Model | None:
        return self._pin if self._pin and self._pin.tensors else None

    @property
    def model(self) -> Model | None:
        return self.pinned or self.latest

    def load_into(self, student: Student) -> Manifest | None:
        """Take up what has been published. Returns its manifest, if the student's model has changed."""
        self.latest, self._pin = self._models.poll() or self.latest, self._pins.poll() or self._pin
        if not self.model or self.model is self._loaded:
            return None
        self._loaded = self.model
        if (tensors := self.model.tensors_for(student)) is None:
            log.warning("model %d was made for another student, and is not used", self.model.manifest.version)
            return None
        student.restore(tensors)
        return self.model.manifest


def kept_models(task: Task) -> list[Manifest]:
    """The models that stay available, oldest first."""
    stored = ModelReader(task, Topics.of(task).models).stored()
    slots = {key.split(b"/")[0]: manifest for key, manifest, _ in stored if key.startswith(KEPT_SLOT.encode())}
    return sorted(slots.values(), key=lambda manifest: manifest.version)


def find_model(task: Task, version: int) -> Model:
    topics = Topics.of(task)
    for topic in (topics.pins, topics.models):
        for _, manifest, blob in ModelReader(task, topic).stored():
            if manifest.version == version:
                return unpacked(manifest, blob)
    raise UserError(f"there is no model {version}; `driftcache models list` shows those that are kept")


def pin(task: Task, model: Model | None) -> None:
    """A pin is a copy, so it outlasts the ring. An empty one lifts it."""
    model = model or Model(Manifest(0, "", [], 0, 0, time.time()), {})
    publish(Outbox(task), Topics.of(task).pins, model, slot=str(time.time_ns()))
