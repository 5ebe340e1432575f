"""The trainer role: learns from the teacher's labels and from corrections, and publishes versioned models."""

import logging

from pipeline.arrays import Tensors
from pipeline.policies.budget import TOTAL
from pipeline.records import Alarm, Outcome
from pipeline.repeats import fingerprint, fingerprints
from pipeline.streaming.codec import decoded, message_of
from pipeline.streaming.history import recent_outcomes
from pipeline.streaming.ledger import Ledger
from pipeline.streaming.metrics import Metrics
from pipeline.streaming.models import Manifest, Model, signature
from pipeline.streaming.ports import Ports, Position, Reader
from pipeline.streaming.serving import KEEP_SECONDS, KEPT_MODELS, KEPT_SLOT
from pipeline.streaming.topics import Topics, group
from pipeline.students import make_student
from pipeline.task import Task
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


class Trainer:
    """Whoever the consumer group gives the labels topic leads. Its place there is stored with each checkpoint."""

    def __init__(self, task: Task, ports: Ports, metrics: Metrics) -> None:
        trains_networks = any(tier.kind in ("lora", "finetuned") for tier in task.student_settings.tiers)
        self.patience = 86_400.0 if trains_networks else 900.0
        self._task, self._topics, self._metrics, self._ports = task, Topics.of(task), metrics, ports
        self._student = make_student(task)
        self._student.may_train_in_background = True
        self._student.warm_up()
        self._training, self._examples = Training(task, self._student), load_examples(task)
        self._ledger = Ledger(task, ports.stream)
        self._member = ports.stream.join(group(task, "trainer"), self._topics.teacher_labels, self.patience)
        self._log: Reader | None = None
        self.offset = self._term = self._version = self._checkpoints = self._known_until = self._kept_period = 0
        self._publish_at = self._checkpoint_at = self._learn_at = 0.0
        self._unpublished = self._unsaved = False
        self._waiting_since: list[float] = []

    @property
    def ready(self) -> bool:
        return self._term > 0

    def _resume(self) -> None:
        store = self._ports.store
        serving, saved = (
            store.find(shelf, lambda *_: True) for shelf in (self._topics.models, self._topics.checkpoints)
        )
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
        self._log = self._ports.stream.read(self._topics.teacher_labels, self.offset)
        self.offset = max(self.offset, self._ports.stream.bounds(self._topics.teacher_labels)[0][0])
        self._kept_period = int(serving.manifest.created_at // KEEP_SECONDS) if serving else 0
        self._metrics.model_version.set(self._version)

    def _follow_task_changes(self, saved: Manifest) -> None:
        if saved.question != self._task.question():
            lessons = self._training.lessons_of(recent_outcomes(self._task, self._ports.stream, REREAD[1]))[1]
            if len(lessons) >= REREAD[0]:
                self._student.reread(lessons)
        if saved.teacher not in fingerprints(self._task):
            self._raise(Alarm("teacher", 0, "the teacher's model, instruction or labels were changed in the task file"))
            self._unpublished = self._unsaved = True

    def _raise(self, alarm: Alarm) -> None:
        log.warning("drift: %s", alarm.message)
        self._ports.stream.append([message_of(self._topics.drift, alarm)])
        self._metrics.drift_alarms.labels(alarm.kind).inc()

    def step(self, wait: float = 0) -> bool:
        """Learn what has come, and publish if it is time."""
        busy = self._log is not None and self._ports.clock() >= self._learn_at
        self._member.poll(2000, 0 if busy else wait)
        self._ledger.poll()
        if self._term != self._member.term:
            self._term = self._member.term
            if self._log:
                self._log.close()
                self._log = None
            if 0 in self._member.starts:
                self._resume()
                busy = True
        return busy and self._log is not None and self._learn(self._log, wait)

    def _learn(self, reader: Reader, wait: float) -> bool:
        messages, before = reader.poll(LESSON_BATCH, wait), self._training.lessons
        now = self._ports.clock()
        for alarm in self._training.learn(decoded(messages, Outcome)):
            if self.offset >= self._known_until:
                self._raise(alarm)
        if messages:
            self.offset = messages[-1].offset + 1
            self._learn_at = now + GATHER_SECONDS * (len(messages) < LESSON_BATCH)
        if learned := self._training.lessons - before:
            self._unsaved = True
            self._waiting_since = [*self._waiting_since[:999], messages[0].timestamp]
            self._metrics.lessons.inc(learned)
            self._metrics.drift_score.labels("teacher").set(self._training.detector.score)
        # Refreshing a model that cannot be published yet would be wasted work.
        if now >= self._publish_at and self._student.refresh(int(self._ledger.totals.events[TOTAL])):
            self._unpublished = True
            self._metrics.training_seconds.observe(self._ports.clock() - now)
        # After a restart, a model that knows less than the serving one is kept back.
        if self._unpublished and self.offset >= self._known_until:
            self._publish()
        if now >= self._checkpoint_at:
            self._checkpoint()
        if messages:
            self._member.commit([], {0: Position(self.offset)})  # It only makes the lag visible.
        return bool(messages)

    def _publish(self) -> None:
        self._version += 1
        self._training.detector.published(self._version)
        period = int(self._ports.clock() // KEEP_SECONDS)
        slot = f"{KEPT_SLOT}{period % KEPT_MODELS}" if period != self._kept_period else str(self._version % 2)
        size = self._send(self._topics.models, self._student.export(), self._version, slot)
        now = self._ports.clock()
        self._publish_at = now + min(size / PUBLISH_BYTES_PER_SECOND, LONGEST_PUBLISH_SECONDS)
        self._unpublished, self._kept_period = False, period
        self._metrics.model_version.set(self._version)
        while self._waiting_since:
            self._metrics.label_to_model_seconds.observe(max(now - self._waiting_since.pop(), 0))

    def _checkpoint(self) -> None:
        """Two slots take turns, so that a crash in mid-write cannot spoil the last whole one."""
        if self._unsaved:
            self._checkpoints += 1
            self._send(
                self._topics.checkpoints, self._student.checkpoint(), self._checkpoints, str(self._checkpoints % 2)
            )
            self._unsaved, self._checkpoint_at = False, self._ports.clock() + CHECKPOINT_SECONDS

    def _send(self, topic: str, tensors: Tensors, version: int, slot: str) -> int:
        task = self._task
        manifest = Manifest(
            version, signature(task), list(task.labels), self._training.lessons, self.offset, self._ports.clock()
        )
        manifest.question, manifest.teacher = task.question(), fingerprint(task)
        manifest.provenance = [part.provenance for part in self._student.parts]
        return self._ports.store.save(topic, slot, Model(manifest, tensors))

    def close(self) -> None:
        if self._log:
            self._checkpoint()
        self._member.close()
