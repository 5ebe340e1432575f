"""Teachers: the costly classifiers that the student learns from."""

from pipeline.registry import Registry
from pipeline.task import Task
from pipeline.teachers.base import Teacher

TEACHERS = Registry(
    "teacher",
    {
        "openai": "pipeline.teachers.endpoint:EndpointTeacher",
        "transformers": "pipeline.teachers.local:LocalTeacher",
        "python": "pipeline.teachers.function:FunctionTeacher",
        "recorded": "pipeline.teachers.recorded:RecordedTeacher",
    },
)


def make_teacher(task: Task) -> Teacher:
    return TEACHERS.load(task.teacher.kind)(task)
