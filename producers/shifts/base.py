"""What a shift takes and gives."""

import itertools
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from driftcache.common.errors import UserError, suggestion
from driftcache.producers.datasets import Row
from driftcache.task.labels import Labels, top_answer


@dataclass
class Stream:
    rows: list[Row]
    changes: list[int] = field(default_factory=list)
    """The positions at which the stream changes suddenly."""

    @classmethod
    def of(cls, parts: Iterable[list[Row]]) -> "Stream":
        parts = [part for part in parts if part]
        return cls([row for part in parts for row in part], list(itertools.accumulate(map(len, parts[:-1]))))


@dataclass
class Setting:
    argument: str
    rng: random.Random
    labels: Labels
    rewrites: Mapping[str, str] | None

    def teacher_label(self, row: Row) -> str:
        return self.labels.spell(top_answer(row.teacher or ""))

    def label_of(self, row: Row) -> str:
        """The gold label where there is one, and else the teacher's."""
        return row.gold or self.teacher_label(row)

    def by_label(self, rows: list[Row]) -> dict[str, list[Row]]:
        """The rows of each label, with the labels in random order."""
        groups: dict[str, list[Row]] = {}
        for row in rows:
            groups.setdefault(self.label_of(row), []).append(row)
        if not groups.keys() & set(self.labels.names):
            raise UserError("this shift needs a gold or teacher column that holds the task's labels")
        return {label: groups[label] for label in self.rng.sample(sorted(groups), len(groups))}

    def chosen_label(self, rows: list[Row]) -> str:
        """The label that the argument names, or a random one."""
        present = [label for label in self.by_label(rows) if label in self.labels.names]
        label = self.labels.spell(self.argument) if self.argument else present[0]
        if label not in present:
            raise UserError(f"no row has the label {label!r}; {suggestion(label, present)}")
        return label

    def strength(self) -> float:
        try:
            if 0 <= (strength := float(self.argument or 1)) <= 1:
                return strength
        except ValueError:
            pass
        raise UserError(f"a shift's strength is a number from 0 to 1, not {self.argument!r}")


def shuffled(rows: list[Row], setting: Setting) -> Stream:
    return Stream(rows)
