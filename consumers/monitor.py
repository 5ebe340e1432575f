"""The monitor role: joins predictions with feedback, for live accuracy."""

from contextlib import closing

from consumers.seat import Seat
from pipeline.bounded import Recent
from pipeline.labels import Labels
from pipeline.records import Feedback, Prediction
from pipeline.streaming.follower import Follower, decoded
from pipeline.streaming.role import Role
from pipeline.streaming.topics import Topics

REMEMBERED = 500_000
"""Feedback counts if it comes within this many predictions of its own, before or after."""


def run_monitor(role: Role) -> None:
    task, topics, labels = role.task, Topics.of(role.task), Labels(role.task.labels)
    answers: Recent[str, str | None] = Recent(REMEMBERED)
    truths: Recent[str, str] = Recent(REMEMBERED)
    predictions = Follower(task, topics.predictions).start(back=0)
    feedback = Follower(task, topics.feedback).start(back=0)

    def judge(event_id: str) -> None:
        """Each id counts once, however often either side is delivered."""
        if answers.get(event_id) is not None and event_id in truths:
            right = answers[event_id] == truths.pop(event_id)
            answers[event_id] = None
            if seat.held:
                role.metrics.scored.labels("right" if right else "wrong").inc()

    with closing(Seat(role, "monitor", topics.drift)) as seat:
        while not role.stop.is_set():
            seat.poll(0)
            messages = predictions.poll(0.1)
            for prediction in decoded(messages, Prediction):
                answers.setdefault(prediction.id, labels.spell(prediction.label))
                judge(prediction.id)
            for truth in decoded(feedback.poll(), Feedback):
                truths[str(truth.id)] = labels.spell(truth.label)
                judge(str(truth.id))
            if len(messages) < 1000:
                role.stop.wait(0.1)
