"""How a model's token states become one vector a text, as sentence-transformers models declare it."""

import logging

import numpy as np

from driftcache.common.arrays import Array
from driftcache.common.errors import UserError
from driftcache.features.hub import config_of, has_file

CONFIG = "1_Pooling/config.json"
MEAN = ("mean",)
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""Older files have a flag for each mode. Newer ones name the modes under `pooling_mode`."""
log = logging.getLogger(__name__)


def pooling_of(model: str, revision: str | None) -> tuple[str, ...]:
    """The modes whose vectors are put side by side; nearly always one. A model that names none is mean-pooled."""
    found = has_file(model, CONFIG, revision)
    if found is None:
        log.warning("the hub cannot be reached to ask how %s is pooled, so the mean of its tokens is used", model)
    config = config_of(model, revision, CONFIG) if found else {}
    named = config.get("pooling_mode") or [mode for flag, mode in _FLAGS.items() if config.get(flag)]
    modes = tuple(named) if isinstance(named, list) else (named,)
    for mode in modes:
        if mode not in _FLAGS.values():
            raise UserError(f"{model!r} asks for the pooling {mode!r}; known are {', '.join(_FLAGS.values())}")
    return modes or MEAN


def token_weights(mode: str, mask: Array) -> Array:
    """Every mode but `max` is a weighted mean of the tokens. `mask` marks the real ones of right-padded texts.

    >>> token_weights("lasttoken", np.array([[1, 1, 1], [1, 1, 0]])).tolist()
    [[0.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    places = np.arange(mask.shape[1])
    uneven = {
        "cls": places == 0,
        "lasttoken": places == mask.sum(axis=1, keepdims=True) - 1,
        "weightedmean": places + 1,
    }
    return (mask * uneven.get(mode, 1)).astype(np.float32)
