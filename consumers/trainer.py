"""The trainer role: learns from the teacher's labels and publishes versioned models."""

import logging
import time
from contextlib import closing

from consumers.seat import Seat
from pipeline.arrays import Tensors
from pipeline.labels import Labels
from pipeline.records import Outcome
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.models import Manifest, Model, ModelReader, publish, signature
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics
from pipeline.students import make_student
from pipeline.training import Training

PUBLISH_SECONDS = (0.1, 30)
PUBLISH_BYTES_PER_SECOND = 1_000_000
"""Larger models are published less often, within the bounds of PUBLISH_SECONDS."""
CHECKPOINT_SECONDS = 60
LESSON_BATCH = 64
log = logging.getLogger(__name__)


def run_trainer(role: Role) -> None:
    trainer, term = _Trainer(role), 0
    with closing(Seat(role, "trainer", Topics.of(role.task).teacher_labels)) as seat:
        while not role.stop.is_set():
            seat.poll(0 if seat.held else 0.2)
            if seat.held and term != seat.term:
                term = seat.term
                trainer.resume()
            if seat.held and trainer.step():
                seat.commit(trainer.offset)
        if seat.held and term == seat.term:
            trainer.checkpoint()


class _Trainer:
    """Its place in the labels topic is stored with each checkpoint. Commits only make its lag visible."""

    def __init__(self, role: Role) -> None:
        task = role.task
        self._role, self._task, self._topics, self._labels = role, task, Topics.of(task), Labels(task.labels)
        self._student, self._outbox = make_student(task, role.store_features), Outbox(task)
        self._training = Training(task, self._student)
        self._student.may_train_in_background = True
        self._student.guess(["warm up"], self._labels.vector(dict.fromkeys(task.labels, 1.0)))
        self._log, self._answers = (
            Follower(task, self._topics.teacher_labels),
            Follower(task, self._topics.predictions),
        )
        self.offset = self._lessons = self._version = self._checkpoints = self._checkpointed = 0
        self._known_until = self._events = 0
        self._publish_at = self._checkpoint_at = self._count_at = 0.0
        self._unpublished = False

    def _latest(self, topic: str) -> Model | None:
        with closing(ModelReader(self._task, topic)) as reader:
            return reader.latest()

    def resume(self) -> None:
        serving, saved = self._latest(self._topics.models), self._latest(self._topics.checkpoints)
        self._version = serving.manifest.version if serving else 0
        self._checkpoints = saved.manifest.version if saved else 0
        if saved and saved.fits(self._task):
            self._student.resume(saved.tensors)
            self.offset, self._lessons = saved.manifest.labels_offset, saved.manifest.lessons
            self._checkpointed = self._training.lessons = self._lessons
            log.info("resumed from a checkpoint of %d labels", self._lessons)
        self._log.start(offset=self.offset)
        self._known_until = serving.manifest.labels_offset if serving and serving.fits(self._task) else 0

    def step(self) -> bool:
        """Learn what has come, and publish if it is time. True if any labels came."""
        messages = self._log.poll(0.05, LESSON_BATCH)
        if messages:
            self.offset = (messages[-1].offset() or 0) + 1
        for alarm in self._training.learn(decoded(messages, Outcome)):
            self._outbox.send(self._topics.drift, encode(alarm), partition=0)
        self._lessons = self._training.lessons
        now = time.monotonic()
        if now >= self._count_at:
            self._events, self._count_at = self._answers.written(), now + 0.5
        self._unpublished |= self._student.refresh(self._events)
        # After a restart, a model that knows less than the serving one is kept back.
        if self._unpublished and now >= self._publish_at and self.offset >= self._known_until:
            self._publish()
        if now >= self._checkpoint_at:
            self.checkpoint()
        return bool(messages)

    def _publish(self) -> None:
        self._version += 1
        size = self._send(self._topics.models, self._student.export(), self._version)
        soonest, latest = PUBLISH_SECONDS
        self._publish_at = time.monotonic() + min(max(size / PUBLISH_BYTES_PER_SECOND, soonest), latest)
        self._unpublished = False
        self._role.metrics.model_version.set(self._version)

    def checkpoint(self) -> None:
        if self._lessons > self._checkpointed:
            self._checkpoints += 1
            self._send(self._topics.checkpoints, self._student.checkpoint(), self._checkpoints)
            self._checkpointed, self._checkpoint_at = self._lessons, time.monotonic() + CHECKPOINT_SECONDS

    def _send(self, topic: str, tensors: Tensors, version: int) -> int:
        """Two slots take turns, so that a crash in mid-write cannot spoil the last whole model."""
        task = self._task
        manifest = Manifest(version, signature(task), list(task.labels), self._lessons, self.offset, time.time())
        return publish(self._outbox, topic, Model(manifest, tensors), slot=str(version % 2))
