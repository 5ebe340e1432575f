"""A user's Python function: `def classify(text: str) -> str | dict[str, float]`."""

import runpy
from pkgutil import resolve_name

from pipeline.errors import UserError
from pipeline.labels import Answer
from pipeline.records import REFUSED
from pipeline.task import Task
from pipeline.teachers.base import NoAnswer, Teacher


class FunctionTeacher(Teacher):
    """`function` is a name in the file at `path`, or `module:name` of an installed module."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.require("function")
        name, path = self.settings.function, self.settings.path
        try:
            self._function = runpy.run_path(str(path))[name] if path else resolve_name(name)
        except Exception as error:
            raise UserError(f"cannot load the teacher function {name!r}: {error!r}") from error
        if not callable(self._function):
            raise UserError(f"the teacher function {name!r} is not callable")

    def call(self, event_id: str, text: str) -> Answer:
        answer = self._function(text)
        if answer is None:
            raise NoAnswer(REFUSED, "the function returned None")
        return answer
