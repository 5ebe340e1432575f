"""What the topics remember of the teacher."""

from contextlib import closing

from pipeline.records import CORRECTED, Alarm, Outcome
from pipeline.repeats import Repeats
from pipeline.streaming.codec import decoded
from pipeline.streaming.ports import Stream
from pipeline.streaming.topics import Topics
from pipeline.task import Task

RECALLED = 20_000


def recent_outcomes(task: Task, stream: Stream, count: int) -> list[Outcome]:
    with closing(stream.read(Topics.of(task).teacher_labels, back=count)) as reader:
        return decoded(reader.catch_up(), Outcome)


def recent_alarms(task: Task, stream: Stream, count: int) -> list[tuple[float, Alarm]]:
    """Each with its time. Transaction markers take offsets too, so it looks further back than `count`."""
    with closing(stream.read(Topics.of(task).drift, back=4 * count)) as reader:
        return [(message.timestamp, alarm) for message in reader.catch_up() for alarm in decoded([message], Alarm)][
            -count:
        ]


class Answers:
    """Keeps `repeats` up to date: the latest answers, but none from before the teacher last changed its mind."""

    def __init__(self, task: Task, stream: Stream, repeats: Repeats, shadow_too: bool = True) -> None:
        self._shadow_too = shadow_too
        self._repeats = repeats
        self._outcomes = stream.read(Topics.of(task).teacher_labels, back=RECALLED)
        self._alarms = stream.read(Topics.of(task).drift, back=0)
        changes = [at for at, alarm in recent_alarms(task, stream, 1000) if "was" in alarm.details]
        self._changed_at = max(changes, default=0)
        self.catch_up()

    def catch_up(self) -> None:
        for message in self._outcomes.catch_up():
            self._note(decoded([message], Outcome))

    def poll(self) -> tuple[list[Outcome], list[Alarm]]:
        outcomes = decoded(self._outcomes.poll(), Outcome)
        self._note(outcomes)
        alarms = [alarm for alarm in decoded(self._alarms.poll(), Alarm) if "was" in alarm.details]
        if alarms:
            self._repeats.forget_the_teachers()
        return outcomes, alarms

    def _note(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.request.shadow and not self._shadow_too:
                continue
            if outcome.reason == CORRECTED or outcome.request.asked_at >= self._changed_at:
                self._repeats.note(outcome)

    def close(self) -> None:
        self._outcomes.close()
        self._alarms.close()
