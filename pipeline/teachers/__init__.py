"""Teachers: the costly classifiers that the student learns from."""

from driftcache.common.registry import Registry
from driftcache.task.file import Task
from driftcache.teachers.base import Teacher

TEACHERS = Registry(
    "teacher",
    {
        "openai": "driftcache.teachers.endpoint:EndpointTeacher",
        "transformers": "driftcache.teachers.local:LocalTeacher",
        "python": "driftcache.teachers.function:FunctionTeacher",
        "recorded": "driftcache.teachers.recorded:RecordedTeacher",
    },
)


def make_teacher(task: Task) -> Teacher:
    return TEACHERS.load(task.teacher.kind)(task)
