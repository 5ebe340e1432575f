"""What the topics remember of the teacher, for a process that has just started."""

from collections.abc import Iterator
from contextlib import closing

from pipeline.records import CORRECTED, Alarm, Outcome
from pipeline.repeats import Repeats
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.topics import Topics
from pipeline.task import Task

RECALLED = 20_000


def recent_outcomes(task: Task, count: int) -> Iterator[Outcome]:
    with closing(Follower(task, Topics.of(task).teacher_labels)) as log:
        for message in log.history(count):
            yield from decoded([message], Outcome)


def recent_alarms(task: Task, count: int) -> list[tuple[float, Alarm]]:
    """Each with its time."""
    with closing(Follower(task, Topics.of(task).drift)) as log:
        messages = log.history(count)
        return [(message.timestamp()[1] / 1000, alarm) for message in messages for alarm in decoded([message], Alarm)]


def recall_answers(task: Task, repeats: Repeats) -> None:
    """The latest answers, but none from before the teacher last changed its mind."""
    changed_at = max((at for at, alarm in recent_alarms(task, 1000) if "was" in alarm.details), default=0)
    for outcome in recent_outcomes(task, RECALLED):
        if outcome.reason == CORRECTED or outcome.request.asked_at >= changed_at:
            repeats.note(outcome)


class TeacherAlarms:
    """The trainer's alarms that the teacher has changed its mind, from now on."""

    def __init__(self, task: Task) -> None:
        self._log = Follower(task, Topics.of(task).drift).start(back=0)

    def poll(self) -> list[Alarm]:
        return [alarm for alarm in decoded(self._log.poll(), Alarm) if "was" in alarm.details]
