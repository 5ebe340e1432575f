"""Students: the local models that answer most events."""

from pipeline.registry import Registry
from pipeline.students.base import Student
from pipeline.task import Task

STUDENTS = Registry(
    "student",
    {
        "cascade": "pipeline.students.cascade:Cascade",
        "tuned": "pipeline.students.tuned:Tuned",
        "retrained": "pipeline.students.retrained:Retrained",
        "distilled": "pipeline.students.retrained:Distilled",
        "online-cascade": "pipeline.students.online_cascade:OnlineCascade",
        "online-ensemble": "pipeline.students.online_ensemble:OnlineEnsemble",
    },
)


def make_student(task: Task) -> Student:
    return STUDENTS.load(task.student_settings.kind)(task)
