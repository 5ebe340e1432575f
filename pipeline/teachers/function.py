"""A user's Python function: `def classify(text: str) -> str | dict[str, float]`."""

import runpy
from collections.abc import Mapping
from pkgutil import resolve_name

from pipeline.errors import UserError
from pipeline.records import REFUSED
from pipeline.task import Task
from pipeline.teachers.base import Attempt, Teacher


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

    def call(self, event_id: str, text: str) -> Attempt:
        answer = self._function(text)
        if answer is None:
            return Attempt(reason=REFUSED, detail="the function returned None")
        if isinstance(answer, Mapping):
            return Attempt({str(label): float(logprob) for label, logprob in answer.items()})
        return Attempt(str(answer))
