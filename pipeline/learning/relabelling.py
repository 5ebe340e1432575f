"""A change of the teacher's mind, and what it does to anything that is summed by label."""

from dataclasses import dataclass

from driftcache.common.arrays import Array
from driftcache.common.records import TeacherChange


@dataclass(frozen=True)
class Relabelling:
    """What was `old` is now `new` and, if they `traded`, the other way round too."""

    old: int
    new: int
    traded: bool

    @classmethod
    def of(cls, change: TeacherChange, labels: list[str]) -> "Relabelling | None":
        old, new = change.was, change.now
        if old not in labels or new not in labels:
            return None
        return cls(labels.index(old), labels.index(new), change.traded)

    @property
    def labels(self) -> list[int]:
        return [self.old, self.new]

    def move(self, sums: Array) -> None:
        """In place, along the last axis."""
        if self.traded:
            sums[..., self.labels] = sums[..., self.labels[::-1]]
        else:
            sums[..., self.new] += sums[..., self.old]
            sums[..., self.old] = 0
