"""The engine over a data set, with no broker."""

import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from pipeline.engine import STRIDE, Engine
from pipeline.evaluation.run import Run
from pipeline.records import Alarm, Prediction
from pipeline.students import make_student
from pipeline.students.base import Lessons
from pipeline.task import Task
from pipeline.teachers.recorded import RecordedTeacher
from producers.datasets import Row


def simulate(task: Task, rows: list[Row], store_features: bool = False, advance: Callable[[int], object] = int) -> Run:
    """The engine gets ids and texts only. Each batch is answered before its labels are learned."""
    task = task.but(budget=task.budget.over(len(rows)))
    student, teacher = make_student(task, store_features), RecordedTeacher(task, rows)
    engine = Engine(task, student)
    answers: dict[str, Prediction] = {}
    alarms: list[Alarm] = []
    calls, started = 0, time.perf_counter()
    with threadpool_limits(1, "blas"):
        for start in range(0, len(rows), STRIDE):
            batch = rows[start : start + STRIDE]
            decisions = engine.decide([row.id for row in batch], [row.text for row in batch])
            outcomes = [teacher.ask(request) for request in decisions.requests]
            answers |= {p.id: p for p in [*decisions.predictions, *(o.prediction() for o in outcomes)]}
            alarms += decisions.alarms
            calls += sum(outcome.calls for outcome in outcomes)
            engine.observe(outcomes)
            if lessons := Lessons.of(outcomes, engine.labels):
                student.learn(lessons)
            engine.model_version += student.refresh(start + len(batch))
            advance(len(batch))
    return Run(task, rows, [answers[row.id] for row in rows], calls, alarms, time.perf_counter() - started)
