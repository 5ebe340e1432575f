"""A cascade with a LoRA adapter as its last tier. An adapter serves only after it has won a fair trial."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from driftcache.common.arrays import Array, Tensors, cross_entropy, nest, normalise, unnest
from driftcache.common.errors import UserError
from driftcache.learning.base import Guesses, Lessons, Student
from driftcache.learning.cascade import SURE, Cascade
from driftcache.learning.gradient import make_learner
from driftcache.learning.notebook import Notebook
from driftcache.learning.relabelling import Relabelling
from driftcache.task.file import Task

TRIAL = 100
"""The latest labels are kept out of training, to judge the result on."""
GROWTH = 0.5
"""The next adapter is fitted when the labels have grown by this share, or by half a window."""
log = logging.getLogger(__name__)


def _joined(cascade: Array, adapter: Array) -> Array:
    return normalise(np.sqrt(cascade * adapter) + 1e-12)


class Tuned(Student):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        *frozen, adapter = self.settings.tiers
        if not frozen:
            raise UserError("a tuned student needs frozen tiers, and then the tier to train")
        self._cascade = Cascade(task.but(student=task.student.but(tiers=frozen)))
        self._learner = make_learner(adapter, task)
        self._notebook = Notebook(len(task.labels), self.settings.window + TRIAL)
        self.parts = [*self._cascade.parts, self._learner]
        self._untaught = np.zeros((0, len(task.labels)))
        """The cascade's guesses on the latest lessons, from before it had learned them."""
        self._adapter: Tensors = {}
        self._tried_at, self._outdated = 0, False
        self._fitting: Future[Tensors | None] | None = None

    def guess(self, texts: Sequence[str], mix: Array) -> Guesses:
        self._cascade.haste, self._cascade.teacher_share = self.haste, self.teacher_share
        guesses = self._cascade.guess(texts, mix)
        rows = np.flatnonzero(self._cascade.sureness(guesses.probabilities, mix) < SURE)
        if self._adapter and self.haste:
            guesses.hurried[rows] = True
        elif self._adapter and len(rows):
            adapter = self._learner.predict([texts[row] for row in rows.tolist()])
            guesses.probabilities[rows] = _joined(guesses.probabilities[rows], adapter)
            guesses.tier[rows] = len(self.tier_names) - 1
        return guesses

    def forget_shortcuts(self) -> None:
        self._cascade.forget_shortcuts()

    def learn(self, lessons: Lessons) -> None:
        self._cascade.learn(lessons)
        self._untaught = np.vstack([self._untaught, self._cascade.untaught_guesses(len(lessons))])[-TRIAL:]
        self._notebook.add(lessons)

    def retract(self, lessons: Lessons) -> None:
        self._cascade.retract(lessons)

    def relabel(self, change: Relabelling) -> None:
        """The adapter and its lessons date from before the change, so they go too."""
        self._cascade.relabel(change)
        self._notebook = Notebook(len(self.task.labels), self.settings.window + TRIAL)
        self._adapter, self._tried_at, self._outdated = {}, 0, self._fitting is not None

    def refresh(self, events: int) -> bool:
        changed, added = self._cascade.refresh(events), self._notebook.added
        enough = max(TRIAL, min(GROWTH * self._tried_at, self.settings.window / 2))
        if not self._fitting and added >= max(self._tried_at + enough, self.settings.first_training + TRIAL):
            self._tried_at, self._fitting = added, Future()
            job = (self._fitting, self._notebook.read(), self._untaught)
            thread = threading.Thread(target=self._fit_into, args=job, daemon=True)
            thread.start() if self.may_train_in_background else thread.run()
        if self._fitting and self._fitting.done():
            winner, self._fitting = self._fitting.result(), None
            if winner and not self._outdated:
                self._adapter, changed = winner, True
            self._outdated = False
        return changed

    def _fit_into(self, result: Future[Tensors | None], lessons: Lessons, untaught: Array) -> None:
        try:
            result.set_result(self._challenge(lessons, untaught))
        except Exception as error:
            result.set_exception(error)

    def _challenge(self, lessons: Lessons, untaught: Array) -> Tensors | None:
        """A new adapter, if it has a lower loss and higher agreement on labels that neither side trained on."""
        trial = lessons[-TRIAL:]

        def marks(with_adapter: bool) -> tuple[float, float]:
            evidence = _joined(untaught, self._learner.predict(trial.texts)) if with_adapter else untaught
            probabilities = normalise(evidence * trial.mixes)
            agreed = probabilities.argmax(axis=1) == trial.targets.argmax(axis=1)
            return cross_entropy(probabilities, trial.targets).mean(), agreed.mean()

        serving = marks(bool(self._adapter))
        self._learner.fit(lessons[:-TRIAL])
        new = marks(True)
        won = new[0] < serving[0] and new[1] > serving[1]
        log.info("adapter %s: loss %.3f against %.3f", "adopted" if won else "rejected", new[0], serving[0])
        if won:
            return self._learner.export()
        if self._adapter:
            self._learner.restore(self._adapter)
        return None

    def _take_adapter(self, model: Tensors) -> None:
        self._adapter = unnest("adapter", model)
        if self._adapter:
            self._learner.restore(self._adapter)

    def export(self) -> Tensors:
        return self._cascade.export() | nest("adapter", self._adapter)

    def restore(self, model: Tensors) -> None:
        self._cascade.restore(model)
        self._take_adapter(model)

    def carry_over(self, tensors: Tensors, columns: Array) -> Tensors:
        """The adapter answers with the old labels, so the next one is fitted afresh."""
        frozen = {name: tensor for name, tensor in tensors.items() if not name.startswith(("adapter.", "notebook."))}
        empty = Notebook(len(self.task.labels), 1).checkpoint()
        return self._cascade.carry_over(frozen, columns) | nest("notebook", empty)

    def reread(self, lessons: Lessons) -> None:
        self._cascade.reread(lessons)

    def checkpoint(self) -> Tensors:
        return (
            self._cascade.checkpoint() | nest("adapter", self._adapter) | nest("notebook", self._notebook.checkpoint())
        )

    def resume(self, checkpoint: Tensors) -> None:
        if self._fitting:
            self._fitting.exception()
        self._cascade.resume(checkpoint)
        self._take_adapter(checkpoint)
        self._notebook.resume(unnest("notebook", checkpoint))
        self._untaught, self._tried_at, self._fitting = self._untaught[:0], self._notebook.added, None
