"""Finds an event's fields by their paths, and notices the paths that no event has."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

_ABSENT = object()
_SAMPLED_EVENTS = 100
_MAX_NAMES = 1000
_MAX_STEPS = 8


def getter(path: str, absent: Any = None) -> Callable[[Any], Any]:
    """`a.b.0` goes into objects and lists. A field whose own name has dots is found too."""
    steps = path.split(".")

    def get(value: Any) -> Any:
        if (found := value.get(path, absent)) is not absent or len(steps) == 1:
            return found
        for step in steps:
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step, absent) if isinstance(value, dict) else absent
        return value

    return get


def _paths(value: Any, steps: tuple[str, ...] = ()) -> Iterator[str]:
    """Every path into `value`. A list's first item stands for the rest."""
    if isinstance(value, dict | list) and len(steps) < _MAX_STEPS:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield ".".join(path := (*steps, str(name)))
            yield from _paths(item, path)


class Spelling:
    """Which of a setting's entries have not been seen yet. A field that holds null counts as seen."""

    def __init__(self, setting: str, noun: str, entries: Iterable[str]) -> None:
        self.unseen = {entry: getter(entry, _ABSENT) for entry in entries}
        self._setting = setting
        self._noun = noun
        self._events = 0
        self._names: set[str] = set()

    def see(self, fields: dict[str, Any]) -> None:
        """Only the first events supply names to suggest, so an entry that stays unseen costs one look-up an event."""
        self._events += 1
        for entry, get in tuple(self.unseen.items()):
            if get(fields) is not _ABSENT:
                del self.unseen[entry]
        if self._events <= _SAMPLED_EVENTS and len(self._names) < _MAX_NAMES:
            self._names.update(itertools.islice(_paths(fields), _MAX_NAMES))

    def doubts(self) -> list[str]:
        return [self._doubt(entry) for entry in self.unseen] if self._events else []

    def _doubt(self, entry: str) -> str:
        names = {name.casefold(): name for name in sorted(self._names)}
        close = difflib.get_close_matches(entry.casefold(), names, n=1)
        ending = f"; did you mean {names[close[0]]!r}?" if close else "."
        return f"`{self._setting}` names the {self._noun} {entry!r}, which no event so far has had{ending}"
