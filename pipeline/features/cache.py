"""The folder for what only saves time. If it cannot be used, the work is done without it."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

log = logging.getLogger(__name__)
_warned: set[Path] = set()


def cache_folder() -> Path:
    return Path(os.environ.get("DRIFTCACHE_CACHE") or user_cache_path("driftcache"))


@contextmanager
def best_effort() -> Iterator[None]:
    """Around a use of the cache folder. A failure ends the block, and a process warns of the first only."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if (folder := cache_folder()) not in _warned:
            _warned.add(folder)
            log.warning("cannot write to the cache folder %s (%s), so later runs will be no quicker", folder, error)
