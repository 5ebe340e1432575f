"""Shifts: seeded ways to reorder or alter a stream. One is named as `NAME` or `NAME:ARGUMENT`."""

import random
from collections.abc import Mapping

from driftcache.common.registry import Registry
from driftcache.producers.datasets import Row
from driftcache.producers.shifts.base import Setting, Stream
from driftcache.task.labels import Labels

SHIFTS = Registry(
    "shift",
    {
        "none": "driftcache.producers.shifts.base:shuffled",
        "label": "driftcache.producers.shifts.label:sudden",
        "label-hard-first": "driftcache.producers.shifts.label:hard_first",
        "label-easy-first": "driftcache.producers.shifts.label:easy_first",
        "gradual": "driftcache.producers.shifts.label:gradual",
        "incremental": "driftcache.producers.shifts.label:incremental",
        "recurring": "driftcache.producers.shifts.label:recurring",
        "burst": "driftcache.producers.shifts.label:burst",
        "length-ascending": "driftcache.producers.shifts.inputs:short_first",
        "length-descending": "driftcache.producers.shifts.inputs:long_first",
        "typos-first": "driftcache.producers.shifts.inputs:typos_first",
        "typos-last": "driftcache.producers.shifts.inputs:typos_last",
        "typos-mixed": "driftcache.producers.shifts.inputs:typos_mixed",
        "typos-all": "driftcache.producers.shifts.inputs:typos_all",
        "held-back": "driftcache.producers.shifts.inputs:held_back",
        "concept": "driftcache.producers.shifts.concept:merge",
        "concept-swap": "driftcache.producers.shifts.concept:swap",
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
