"""Students: the local models that answer most events."""

from driftcache.common.registry import Registry
from driftcache.learning.base import Student
from driftcache.task.file import Task

STUDENTS = Registry(
    "student",
    {
        "cascade": "driftcache.learning.cascade:Cascade",
        "tuned": "driftcache.learning.tuned:Tuned",
        "retrained": "driftcache.papers.retrained:Retrained",
        "distilled": "driftcache.papers.retrained:Distilled",
        "online-cascade": "driftcache.papers.online_cascade:OnlineCascade",
        "online-ensemble": "driftcache.papers.online_ensemble:OnlineEnsemble",
    },
)


def make_student(task: Task) -> Student:
    return STUDENTS.load(task.student_settings.kind)(task)
