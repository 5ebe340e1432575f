"""Seeded ways to reorder a stream."""

import random

from pipeline.errors import UserError
from pipeline.labels import top_answer
from pipeline.settings import suggestion
from producers.datasets import Row


def _by_label(rows: list[Row], rng: random.Random) -> list[Row]:
    labels = [row.gold or top_answer(row.teacher or "") for row in rows]
    order = sorted(set(labels))
    rng.shuffle(order)
    return [row for label in order for row, own in zip(rows, labels, strict=True) if own == label]


SHIFTS = {"none": lambda rows, rng: rows, "label": _by_label}


def shifted(rows: list[Row], shift: str | None, seed: int) -> list[Row]:
    if shift is None:
        return rows
    if shift not in SHIFTS:
        raise UserError(f"unknown shift {shift!r}; {suggestion(shift, SHIFTS)}")
    rng = random.Random(seed)
    return SHIFTS[shift](rng.sample(rows, len(rows)), rng)
