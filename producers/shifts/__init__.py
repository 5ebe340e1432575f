"""Shifts: seeded ways to reorder or alter a stream. One is named as `NAME` or `NAME:ARGUMENT`."""

import random
from collections.abc import Mapping

from pipeline.labels import Labels
from pipeline.registry import Registry
from producers.datasets import Row
from producers.shifts.base import Setting, Stream

SHIFTS = Registry(
    "shift",
    {
        "none": "producers.shifts.base:shuffled",
        "label": "producers.shifts.label:sudden",
        "label-hard-first": "producers.shifts.label:hard_first",
        "label-easy-first": "producers.shifts.label:easy_first",
        "gradual": "producers.shifts.label:gradual",
        "incremental": "producers.shifts.label:incremental",
        "recurring": "producers.shifts.label:recurring",
        "burst": "producers.shifts.label:burst",
        "length-ascending": "producers.shifts.inputs:short_first",
        "length-descending": "producers.shifts.inputs:long_first",
        "typos-first": "producers.shifts.inputs:typos_first",
        "typos-last": "producers.shifts.inputs:typos_last",
        "typos-mixed": "producers.shifts.inputs:typos_mixed",
        "typos-all": "producers.shifts.inputs:typos_all",
        "held-back": "producers.shifts.inputs:held_back",
        "concept": "producers.shifts.concept:merge",
        "concept-swap": "producers.shifts.concept:swap",
    },
)


def shifted(
    rows: list[Row], shift: str | None, seed: int, labels: Labels, rewrites: Mapping[str, str] | None = None
) -> Stream:
    """Every shift starts from the shuffled rows. With no shift at all, the order is kept."""
    if shift is None:
        return Stream(rows)
    name, _, argument = shift.partition(":")
    rng = random.Random(seed)
    return SHIFTS.load(name)(rng.sample(rows, len(rows)), Setting(argument, rng, labels, rewrites))
