"""The steps of `driftcache check`. Each says what it found, or raises what to mend."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing

from pipeline.errors import UserError
from pipeline.records import MAX_TEACHER_CHARACTERS, Prediction, Request
from pipeline.streaming.events import EventReader
from pipeline.streaming.follower import Follower
from pipeline.streaming.formats import Unreadable, registry_is_up
from pipeline.streaming.ledger import Purse
from pipeline.streaming.topics import Topics, ensure_topics
from pipeline.students import make_student
from pipeline.task import Task
from pipeline.teachers import make_teacher
from producers.datasets import load_examples

SAMPLED = 20
ADAPTATIONS = 5


class Checks:
    def __init__(self, task: Task) -> None:
        self._task, self._connected, self._text = task, False, task.label_texts()[0]

    def steps(self) -> dict[str, Callable[[], str]]:
        return {
            "settings": self.settings,
            "broker": self.broker,
            "events": self.events,
            "student": self.student,
            "teacher": self.teacher,
        }

    def settings(self) -> str:
        task = self._task
        budget = ", ".join(f"{key} = {value:g}" for key, value in task.budget.model_dump(exclude_none=True).items())
        examples = f"; {len(load_examples(task))} examples" if task.examples else ""
        return f"{len(task.labels)} labels; preset {task.preset}; budget {budget}{examples}"

    def broker(self) -> str:
        ensure_topics(self._task)
        self._connected = True
        Follower(self._task, Topics.of(self._task).events).committed("agent")
        return f"connected to {self._task.kafka.broker}, and the topics of {self._task.name} are there"

    def events(self) -> str:
        if not self._connected:
            raise UserError("they cannot be read until the broker can")
        registry_is_up(self._task)
        reader, texts, causes = EventReader(self._task), [], Counter[str]()
        with closing(Follower(self._task, Topics.of(self._task).events).start(back=SAMPLED)) as log:
            messages = log.poll(3)
            messages += log.poll(0.3)
        for message in (message for message in messages if message.value() is not None):
            try:
                texts.append(reader.text_of(message))
            except Unreadable as error:
                causes[str(error)] += 1
        if causes.total() > len(texts):
            cause = causes.most_common(1)[0][0]
            raise UserError(f"{causes.total()} of the last {causes.total() + len(texts)} are unreadable: {cause}")
        if not texts:
            return f"{log.topic} has no events yet, so [input] is untried"
        self._text = texts[-1][:MAX_TEACHER_CHARACTERS]
        start = "only new events will be read" if self._task.input.skips_history else "reading starts at the oldest"
        return (
            f"{len(texts)} of the last {causes.total() + len(texts)} are readable, such as {self._text[:80]!r}; {start}"
        )

    def student(self) -> str:
        student = make_student(self._task)
        student.warm_up()
        return f"loaded {', '.join(student.tier_names)}"

    def teacher(self) -> str:
        """The call goes on the ledger and counts against every cap. It needs no events to have earned it."""
        task, teacher = self._task, make_teacher(self._task)
        capped = task.budget.caps or task.budget.money_caps
        budget = task.budget.model_dump(exclude={"share"}) if capped else {"calls": 2**53}
        purse = Purse(task.but(budget=budget)) if self._connected else None
        request = Request(self._text, Prediction("check", "", 0, "student", "", 0), {}, {}, 1)
        for _ in range(ADAPTATIONS):
            started, most = time.time(), teacher.most_cost(self._text)
            if purse and not purse.reserve([most], started):
                raise UserError("the budget has no room for a call")
            attempt = teacher.attempt(request)
            if purse:
                purse.settle(
                    attempt.reached_server - 1, (most if attempt.cost is None else attempt.cost) - most, started
                )
                purse.write_settlements()
            if attempt.remedy != "adapted":
                break
        if not attempt.probabilities:
            said = f" (it said {attempt.answer[:80]!r})" if attempt.answer and isinstance(attempt.answer, str) else ""
            raise UserError(f"{attempt.detail}{said}")
        kind = "hard labels only" if isinstance(attempt.answer, str) else "with probabilities"
        price = f", for {attempt.cost:.6f}" if attempt.cost else ""
        return f"answered {teacher.outcome(request, attempt).label!r} in {time.time() - started:.1f} s{price}, {kind}"
