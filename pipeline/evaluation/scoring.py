"""Figures for a run. This is the only reader of gold labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pipeline.evaluation.run import Run
from pipeline.labels import Labels, top_answer


def share_equal(answers: Sequence[str | None], truths: Sequence[str | None]) -> float | None:
    """Over the events that have a truth."""
    hits = [answer == truth for answer, truth in zip(answers, truths, strict=True) if truth is not None]
    return sum(hits) / len(hits) if hits else None


def teacher_labels(run: Run) -> list[str | None]:
    labels = Labels(run.task.labels)
    found = [None if row.teacher is None else labels.find(top_answer(row.teacher)) for row in run.rows]
    return [None if index is None else labels.names[index] for index in found]


def summarise(run: Run) -> dict[str, Any]:
    answers, gold, teacher = (
        [p.label for p in run.predictions],
        [r.gold for r in run.rows],
        teacher_labels(run),
    )
    return {
        "events": len(run.rows),
        "teacher_calls": run.teacher_calls,
        "budget": run.task.budget.calls,
        "accuracy": share_equal(answers, gold),
        "agreement": share_equal(answers, teacher),
        "teacher_alone_accuracy": share_equal(teacher, gold),
        "reasons": dict(Counter(p.reason for p in run.predictions)),
        "drift_alarms": [alarm.position for alarm in run.alarms],
        "drift_messages": [alarm.message for alarm in run.alarms],
        "events_per_second": len(run.rows) / run.seconds,
    }
