"""Batches of token ids that waste little on padding."""

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.arrays import Array

MAX_TOKENS = 256
"""How much of a text a student reads."""
MAX_CHARACTERS = 12 * MAX_TOKENS
"""Cutting here first keeps a huge text from costing more than the tokens that are kept."""


def length_sorted_batches(ids: Sequence[Sequence[int]], max_tokens: int, max_padding: float = 1) -> Iterator[list[int]]:
    """Row numbers, longest first, in groups of at most `max_tokens` of which at most that share is padding."""
    batch: list[int] = []
    width = tokens = 0
    for row in sorted(range(len(ids)), key=lambda row: -len(ids[row])):
        size, tokens = (len(batch) + 1) * width, tokens + len(ids[row])
        if batch and (size > max_tokens or tokens < (1 - max_padding) * size):
            yield batch
            batch = []
        if not batch:
            width = tokens = len(ids[row])
        batch.append(row)
    if batch:
        yield batch


def pad(ids: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Right-padded ids and their attention mask."""
    lengths = np.array([len(row) for row in ids])
    mask = np.arange(lengths.max()) < lengths[:, None]
    padded = np.zeros(mask.shape, np.int64)
    padded[mask] = np.concatenate(ids)
    return padded, mask.astype(np.int64)
