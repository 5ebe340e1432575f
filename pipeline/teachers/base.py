"""What every teacher provides."""

import logging
from abc import ABC, abstractmethod

from pipeline.errors import UserError
from pipeline.labels import Answer, Labels
from pipeline.records import FAILED, INVALID, SELECTED, Outcome, Request
from pipeline.repeats import fingerprint
from pipeline.task import Task

log = logging.getLogger(__name__)


class NoAnswer(Exception):
    """A call that gave no label. `detail` goes to the log, so it holds neither text nor secrets."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Teacher(ABC):
    def __init__(self, task: Task) -> None:
        self.task, self.settings, self.labels = task, task.teacher, Labels(task.labels)
        self._fingerprint = fingerprint(task)

    @abstractmethod
    def call(self, event_id: str, text: str) -> Answer:
        """Exactly one paid attempt. It may block, and runs on several threads at once."""

    def ask(self, request: Request) -> Outcome:
        """One attempt, which ends in an outcome whatever goes wrong."""
        try:
            probabilities = self.labels.probabilities(self.call(request.student.id, request.text))
            if probabilities is None:
                raise NoAnswer(INVALID, "the answer is not a label")
        except Exception as error:
            failure = error if isinstance(error, NoAnswer) else NoAnswer(FAILED, type(error).__name__)
            log.info("%s for event %r: %s", failure.reason, request.student.id, failure)
            return Outcome(request, failure.reason, calls=1)
        return Outcome(request, SELECTED, self.labels.named(probabilities), 1, self._fingerprint)

    def require(self, key: str) -> None:
        if not getattr(self.settings, key):
            raise UserError(f"the task file needs `{key}` under [teacher] for kind {self.settings.kind!r}")
