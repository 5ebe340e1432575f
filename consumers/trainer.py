"""The trainer role: learns from the teacher's labels and from corrections, and publishes versioned models."""

import logging
import time
from contextlib import closing

from consumers.seat import Seat
from pipeline.arrays import Tensors
from pipeline.records import Alarm, Outcome
from pipeline.repeats import fingerprint
from pipeline.streaming.clients import Outbox, encode
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.history import recent_outcomes
from pipeline.streaming.models import Manifest, Model, latest_model, publish, signature
from pipeline.streaming.role import Role
from pipeline.streaming.serving import KEEP_SECONDS, KEPT_MODELS, KEPT_SLOT
from pipeline.streaming.topics import Topics
from pipeline.students import make_student
from pipeline.training import Training
from producers.datasets import load_examples

PUBLISH_BYTES_PER_SECOND, LONGEST_PUBLISH_SECONDS = 1_000_000, 30
"""Larger models are published less often."""
CHECKPOINT_SECONDS = 60
LESSON_BATCH = 256
GATHER_SECONDS = 0.25
"""Labels gather for this long between updates, since an update costs much the same for one as for fifty."""
REREAD = (100, 2000)
"""The fewest and the most labels from which a prompted tier is rebuilt after its prompt has changed."""
log = logging.getLogger(__name__)


def run_trainer(role: Role) -> None:
    trainer, term = _Trainer(role), 0
    with closing(Seat(role, "trainer", Topics.of(role.task).teacher_labels, reads=False)) as seat:
        while not role.stop.is_set():
            seat.poll(0 if seat.held else 0.2)
            if seat.held and term != seat.term:
                term = seat.term
                trainer.resume()
            if seat.held and (read := trainer.step()):
                seat.commit(trainer.offset)
                role.stop.wait(GATHER_SECONDS if read < LESSON_BATCH else 0)
        if seat.held and term == seat.term:
            trainer.checkpoint()


class _Trainer:
    """Its place in the labels topic is stored with each checkpoint. Commits only make its lag visible."""

    def __init__(self, role: Role) -> None:
        task = role.task
        self._task, self._topics, self._metrics = task, Topics.of(task), role.metrics
        self._student, self._outbox = make_student(task), Outbox(task)
        self._student.may_train_in_background = True
        self._student.warm_up()
        self._training, self._examples = Training(task, self._student), load_examples(task)
        self._log, self._answers = Follower(task, self._topics.teacher_labels), Follower(task, self._topics.predictions)
        self.offset = self._version = self._checkpoints = self._known_until = self._events = self._kept_period = 0
        self._publish_at = self._checkpoint_at = self._count_at = 0.0
        self._unpublished = self._unsaved = False
        self._waiting_since: list[float] = []

    def resume(self) -> None:
        serving, saved = (latest_model(self._task, topic) for topic in (self._topics.models, self._topics.checkpoints))
        self._version = serving.manifest.version if serving else 0
        self._checkpoints = saved.manifest.version if saved else 0
        self._known_until = serving.manifest.labels_offset if serving and serving.tensors_for(self._student) else 0
        if saved and (tensors := saved.tensors_for(self._student)):
            self._student.resume(tensors)
            self.offset, self._training.lessons = saved.manifest.labels_offset, saved.manifest.lessons
            log.info("resumed from a checkpoint of %d labels", saved.manifest.lessons)
            self._follow_task_changes(saved.manifest)
        elif self._examples and not self._training.lessons:
            self._training.start_from(self._examples)
            self._unpublished = self._unsaved = True
        self._log.start(offset=self.offset)
        self.offset = max(self.offset, self._log.bounds()[0][0])
        self._kept_period = int(serving.manifest.created_at // KEEP_SECONDS) if serving else 0
        self._metrics.model_version.set(self._version)

    def _follow_task_changes(self, saved: Manifest) -> None:
        if saved.question != self._task.question():
            lessons = self._training.lessons_of(recent_outcomes(self._task, REREAD[1]))[1]
            if len(lessons) >= REREAD[0]:
                self._student.reread(lessons)
        if saved.teacher != fingerprint(self._task):
            self._raise(Alarm("teacher", 0, "the teacher's model, instruction or labels were changed in the task file"))
            self._unpublished = self._unsaved = True

    def _raise(self, alarm: Alarm) -> None:
        log.warning("drift: %s", alarm.message)
        self._outbox.send(self._topics.drift, encode(alarm), partition=0)
        self._outbox.flush()
        self._metrics.drift_alarms.labels(alarm.kind).inc()

    def step(self) -> int:
        """Learn what has come, and publish if it is time. Returns how many messages came."""
        messages, started, before = self._log.poll(0.05, LESSON_BATCH), time.monotonic(), self._training.lessons
        for alarm in self._training.learn(decoded(messages, Outcome)):
            if self.offset >= self._known_until:
                self._raise(alarm)
        if messages:
            self.offset = (messages[-1].offset() or 0) + 1
        if learned := self._training.lessons - before:
            self._unsaved = True
            self._waiting_since = [*self._waiting_since[:999], messages[0].timestamp()[1] / 1000]
            self._metrics.lessons.inc(learned)
            self._metrics.drift_score.labels("teacher").set(self._training.detector.score)
        if started >= self._count_at:
            self._events, self._count_at = self._answers.written(), started + 0.5
        # Refreshing a model that cannot be published yet would be wasted work.
        if started >= self._publish_at and self._student.refresh(self._events):
            self._unpublished = True
            self._metrics.training_seconds.observe(time.monotonic() - started)
        # After a restart, a model that knows less than the serving one is kept back.
        if self._unpublished and self.offset >= self._known_until:
            self._publish()
        if started >= self._checkpoint_at:
            self.checkpoint()
        return len(messages)

    def _publish(self) -> None:
        self._version += 1
        self._training.detector.published(self._version)
        period = int(time.time() // KEEP_SECONDS)
        slot = f"{KEPT_SLOT}{period % KEPT_MODELS}" if period != self._kept_period else str(self._version % 2)
        size = self._send(self._topics.models, self._student.export(), self._version, slot)
        self._publish_at = time.monotonic() + min(size / PUBLISH_BYTES_PER_SECOND, LONGEST_PUBLISH_SECONDS)
        self._unpublished, self._kept_period = False, period
        self._metrics.model_version.set(self._version)
        while self._waiting_since:
            self._metrics.label_to_model_seconds.observe(max(time.time() - self._waiting_since.pop(), 0))

    def checkpoint(self) -> None:
        """Two slots take turns, so that a crash in mid-write cannot spoil the last whole one."""
        if self._unsaved:
            self._checkpoints += 1
            self._send(
                self._topics.checkpoints, self._student.checkpoint(), self._checkpoints, str(self._checkpoints % 2)
            )
            self._unsaved, self._checkpoint_at = False, time.monotonic() + CHECKPOINT_SECONDS

    def _send(self, topic: str, tensors: Tensors, version: int, slot: str) -> int:
        task = self._task
        manifest = Manifest(
            version, signature(task), list(task.labels), self._training.lessons, self.offset, time.time()
        )
        manifest.question, manifest.teacher = task.question(), fingerprint(task)
        return publish(self._outbox, topic, Model(manifest, tensors), slot)
