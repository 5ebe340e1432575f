"""Shifts of the texts."""

import random

from msgspec.structs import replace

from driftcache.common.errors import UserError
from driftcache.producers.datasets import Row
from driftcache.producers.shifts.base import Setting, Stream
from driftcache.producers.typos import with_typos


def short_first(rows: list[Row], setting: Setting) -> Stream:
    return Stream(sorted(rows, key=lambda row: len(row.text)))


def long_first(rows: list[Row], setting: Setting) -> Stream:
    return Stream(sorted(rows, key=lambda row: -len(row.text)))


def _mistyped(rows: list[Row], setting: Setting) -> list[Row]:
    """A text gets the same typos under every seed. The teacher's recorded answer stays as it was."""
    if setting.rewrites is None:
        return [replace(row, text=with_typos(row.text, random.Random(row.text))) for row in rows]
    if missing := [row.id for row in rows if row.id not in setting.rewrites]:
        raise UserError(f"the file of rewritten texts has none for the id {missing[0]!r}")
    return [replace(row, text=setting.rewrites[row.id]) for row in rows]


def typos_first(rows: list[Row], setting: Setting) -> Stream:
    return Stream.of([_mistyped(rows[len(rows) // 2 :], setting), rows[: len(rows) // 2]])


def typos_last(rows: list[Row], setting: Setting) -> Stream:
    return Stream.of([rows[: len(rows) // 2], _mistyped(rows[len(rows) // 2 :], setting)])


def typos_mixed(rows: list[Row], setting: Setting) -> Stream:
    return Stream(setting.rng.sample(typos_last(rows, setting).rows, len(rows)))


def typos_all(rows: list[Row], setting: Setting) -> Stream:
    return Stream(_mistyped(rows, setting))


def held_back(rows: list[Row], setting: Setting) -> Stream:
    """A category comes last: a label or, where the argument is no label, the texts that contain it."""
    if setting.argument and setting.labels.find(setting.argument) is None:
        held = {row.id for row in rows if setting.argument.casefold() in row.text.casefold()}
        if not held:
            raise UserError(f"{setting.argument!r} is not a label, and no text contains it")
    else:
        label = setting.chosen_label(rows)
        held = {row.id for row in rows if setting.label_of(row) == label}
    return Stream.of([[row for row in rows if row.id not in held], [row for row in rows if row.id in held]])
