"""Students: the local models that answer most events."""

from pipeline.registry import Registry
from pipeline.students.base import Student
from pipeline.task import Task

STUDENTS = Registry("student", {"cascade": "pipeline.students.cascade:Cascade"})


def make_student(task: Task, store_features: bool = False) -> Student:
    return STUDENTS.load(task.student_settings.kind)(task, store_features)
