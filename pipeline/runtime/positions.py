"""Where a consumer group goes on, and how it remembers messages that it finished out of order."""

import base64
import logging
from collections.abc import Callable, Collection, Mapping

import numpy as np

from driftcache.runtime.ports import Bounds, Position

MAX_SPAN = 20_000
"""How far finished offsets may lie past the first open one. Their bits must fit Kafka's 4 kB of offset metadata."""
log = logging.getLogger(__name__)


def resume_at(
    topic: str, bounds: Bounds, committed: Mapping[int, Position], bookmark: Callable[[], Mapping[int, int]]
) -> tuple[dict[int, Position], int]:
    """Each partition's start, and how many offsets were removed unread. When in doubt, it reads too much."""
    marked = bookmark() if bounds.keys() - committed.keys() else {}
    starts, skipped = {}, 0
    for partition, (first, end) in bounds.items():
        start = committed.get(partition) or Position(marked.get(partition, first))
        if start.offset > end:
            log.warning("partition %d of %s is shorter than it was, so it is read from its start", partition, topic)
            start = Position(first)
        elif start.offset < first:
            log.error("%d offsets of %s were removed before they were read", first - start.offset, topic)
            skipped += first - start.offset
            start = Position(first)
        starts[partition] = start
    return starts, skipped


def position_around(open_offsets: Collection[int], next_offset: int, finished: Collection[int] = ()) -> Position:
    """The first open offset, with one bit for each later one: set where it needs no more work.

    That is all before `next_offset` but the open ones, and those in `finished`.

    >>> sorted(finished_in(position_around([3, 5], 7, finished=[9])))
    [4, 6, 9]
    """
    first = min(open_offsets, default=next_offset)
    bits = np.zeros(max(next_offset, max(finished, default=0) + 1) - first, bool)
    bits[: next_offset - first] = True
    bits[[offset - first for offset in open_offsets]] = False
    bits[[offset - first for offset in finished if offset >= next_offset]] = True
    return Position(first, base64.b64encode(np.packbits(bits).tobytes()).decode() if bits.any() else "")


def finished_in(position: Position) -> set[int]:
    bits = np.unpackbits(np.frombuffer(base64.b64decode(position.metadata), np.uint8))
    return set((position.offset + np.flatnonzero(bits)).tolist())
