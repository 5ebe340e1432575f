"""Which model serves: a pinned one if there is one, and else the trainer's latest."""

import logging

from pipeline.errors import UserError
from pipeline.streaming.models import Manifest, Model
from pipeline.streaming.ports import Store
from pipeline.streaming.topics import Topics
from pipeline.students.base import Student
from pipeline.task import Task

KEEP_SECONDS, KEPT_MODELS = 600, 144
"""One model from every ten minutes is kept, in a ring of slots, for rolling back to."""
KEPT_SLOT = "kept"
log = logging.getLogger(__name__)


class Serving:
    def __init__(self, task: Task, store: Store) -> None:
        self._topics = Topics.of(task)
        self._store = store
        self._loaded: Model | None = None
        self.pinned_version = 0
        """Of the model that was last loaded, if that was pinned."""

    @property
    def pinned(self) -> Model | None:
        pin = self._store.newest(self._topics.pins)
        return pin if pin and pin.tensors else None

    @property
    def model(self) -> Model | None:
        return self.pinned or self._store.newest(self._topics.models)

    def load_into(self, student: Student) -> Manifest | None:
        """Take up what has been published. Returns its manifest, if the student's model has changed."""
        pinned = self.pinned
        model = pinned or self._store.newest(self._topics.models)
        if not model or model is self._loaded:
            return None
        self._loaded = model
        self.pinned_version = pinned.manifest.version if pinned else 0
        if (tensors := model.tensors_for(student)) is None:
            log.warning("model %d was made for another student, and is not used", model.manifest.version)
            return None
        student.restore(tensors)
        return model.manifest

    def kept(self) -> list[Manifest]:
        """The models that stay available, oldest first."""
        slots = self._store.manifests(self._topics.models)
        return sorted((slots[slot] for slot in slots if slot.startswith(KEPT_SLOT)), key=lambda m: m.version)

    def find(self, version: int) -> Model:
        for shelf in (self._topics.pins, self._topics.models):
            if model := self._store.find(shelf, lambda _, manifest: manifest.version == version):
                return model
        raise UserError(f"there is no model {version}; `driftcache models list` shows those that are kept")

    def pin(self, model: Model | None, now: float) -> None:
        """A pin is a copy, so it outlasts the ring. An empty one lifts it."""
        self._store.save(self._topics.pins, f"{now:.6f}", model or Model(Manifest(0, "", [], 0, 0, now), {}))
