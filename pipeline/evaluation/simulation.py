"""The engine over a data set, with no broker."""

import time
from collections import deque
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from pipeline.decisions import Batch
from pipeline.engine import STRIDE, Engine
from pipeline.evaluation.run import Run
from pipeline.policies.budget import Allowance, Bucket
from pipeline.records import MAX_TEACHER_CHARACTERS, Alarm, Outcome, Prediction
from pipeline.students import make_student
from pipeline.task import Task
from pipeline.teachers.recorded import RecordedTeacher
from pipeline.training import Training
from producers.datasets import Row, load_examples


def simulate(
    task: Task, rows: list[Row], store_features: bool = False, delay: int = 0, advance: Callable[[int], object] = int
) -> Run:
    """The engine gets ids and texts only. A batch's labels reach it `delay` events after the batch ends."""
    task = task.but(budget=task.budget.over(len(rows)))
    if store_features:
        task = task.but(student=task.student.but(store_features=True))
    student, teacher = make_student(task), RecordedTeacher(task, rows)
    engine, training = Engine(task, student), Training(task, student)
    training.start_from(load_examples(task))
    engine.model_version, engine.model_lessons = int(training.lessons > 0), training.lessons
    answers: dict[str, Prediction] = {}
    alarms: list[Alarm] = []
    on_the_way: deque[tuple[int, list[Outcome]]] = deque()
    estimates = []
    calls, earned, started = 0, 0.0, time.perf_counter()
    with threadpool_limits(1, "blas"):
        for start in range(0, len(rows), STRIDE):
            batch = rows[start : start + STRIDE]
            texts, seen = [r.text[:MAX_TEACHER_CHARACTERS] for r in batch], start + len(batch)
            events = Batch([r.id for r in batch], texts, [(0, offset) for offset in range(start, seen)])
            left = (task.budget.calls or 0) - calls
            allowed = Allowance(earned - calls, len(rows) - start, [Bucket("calls", left, left)])
            decisions = engine.decide(events, engine.guess(texts), allowed)
            earned += engine.pacer.earned
            outcomes = [teacher.ask(request) for request in decisions.requests.values()]
            answers |= {p.id: p for p in [*decisions.predictions, *(o.prediction() for o in outcomes)]}
            alarms += decisions.alarms
            calls += sum(outcome.calls for outcome in outcomes)
            on_the_way.append((seen + delay, outcomes))
            while on_the_way and on_the_way[0][0] <= seen:
                arrived = on_the_way.popleft()[1]
                engine.observe(arrived)
                for outcome in arrived:
                    engine.repeats.note(outcome)
                for alarm in training.learn(arrived):
                    engine.notice(alarm)
                    engine.repeats.forget_the_teachers()
                    alarms.append(alarm)
            if seen < len(rows) and student.refresh(seen):
                engine.model_version, engine.model_lessons = engine.model_version + 1, training.lessons
                training.detector.published(engine.model_version)
            estimates.append(engine.recent.interval())
            advance(len(batch))
    run = Run(task, rows, [answers[row.id] for row in rows], calls, alarms, time.perf_counter() - started)
    run.estimates, run.starved = estimates, engine.promise.starved if engine.promise else 0
    return run
