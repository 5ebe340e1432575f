"""Shifts of the label mix."""

from collections.abc import Callable

from driftcache.common.errors import UserError
from driftcache.producers.datasets import Row
from driftcache.producers.shifts.base import Setting, Stream

ROUNDS = 3
BURST_SHARE, BURST_USES = 0.8, 0.7
"""A burst is this share one label, and uses up this share of that label's rows."""


def _weakened(stream: Stream, setting: Setting) -> Stream:
    """At strength s, a random share 1 - s of the rows swap places (thesis, 4.1.4.1)."""
    rows = stream.rows
    places = setting.rng.sample(range(len(rows)), round((1 - setting.strength()) * len(rows)))
    for place, row in zip(sorted(places), [rows[place] for place in places], strict=True):
        rows[place] = row
    return stream


def sudden(rows: list[Row], setting: Setting) -> Stream:
    return _weakened(Stream.of(setting.by_label(rows).values()), setting)


def _by_teacher_accuracy(rows: list[Row], setting: Setting, easy_first: bool) -> Stream:
    if not any(row.gold and row.teacher for row in rows):
        raise UserError("ordering labels by the teacher's accuracy needs both a gold and a teacher column")

    def accuracy(group: list[Row]) -> float:
        return sum(setting.teacher_label(row) == row.gold for row in group) / len(group)

    return _weakened(Stream.of(sorted(setting.by_label(rows).values(), key=accuracy, reverse=easy_first)), setting)


def hard_first(rows: list[Row], setting: Setting) -> Stream:
    return _by_teacher_accuracy(rows, setting, easy_first=False)


def easy_first(rows: list[Row], setting: Setting) -> Stream:
    return _by_teacher_accuracy(rows, setting, easy_first=True)


def _blurred(rows: list[Row], setting: Setting, place: Callable[[int, int], float]) -> Stream:
    groups = list(setting.by_label(rows).values())
    placed = [(place(rank, len(groups)), row) for rank, group in enumerate(groups) for row in group]
    return _weakened(Stream([row for _, row in sorted(placed, key=lambda pair: pair[0])]), setting)


def gradual(rows: list[Row], setting: Setting) -> Stream:
    """Each label fades into the next."""
    return _blurred(rows, setting, lambda rank, _: rank + setting.rng.random() + setting.rng.uniform(-0.3, 0.3))


def incremental(rows: list[Row], setting: Setting) -> Stream:
    """All labels are always there, and their shares slide from the stream's start to its end."""
    return _blurred(rows, setting, lambda rank, labels: setting.rng.triangular(0, 1, rank / max(labels - 1, 1)))


def recurring(rows: list[Row], setting: Setting) -> Stream:
    """The labels take turns, three times over."""
    groups = setting.by_label(rows).values()
    return _weakened(Stream.of(group[turn::ROUNDS] for turn in range(ROUNDS) for group in groups), setting)


def burst(rows: list[Row], setting: Setting) -> Stream:
    """In the middle of a shuffled stream, one label makes up 80% of the events."""
    label = setting.chosen_label(rows)
    own = [row for row in rows if setting.label_of(row) == label]
    others = [row for row in rows if setting.label_of(row) != label]
    many = round(BURST_USES * len(own))
    few = round(many * (1 - BURST_SHARE) / BURST_SHARE)
    inside, outside = own[:many] + others[:few], own[many:] + others[few:]
    setting.rng.shuffle(inside)
    setting.rng.shuffle(outside)
    return Stream.of([outside[: len(outside) // 2], inside, outside[len(outside) // 2 :]])
