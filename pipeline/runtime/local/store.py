"""The store port in memory. Models are handed over as they are, which saves packing one after every few labels."""

from collections import defaultdict
from collections.abc import Callable

from driftcache.runtime.snapshots import Manifest, Snapshot


class MemoryStore:
    def __init__(self) -> None:
        self._shelves: dict[str, dict[str, Snapshot]] = defaultdict(dict)

    def save(self, shelf: str, slot: str, model: Snapshot) -> int:
        self._shelves[shelf].pop(slot, None)
        self._shelves[shelf][slot] = model
        return 0

    def newest(self, shelf: str) -> Snapshot | None:
        return next(reversed(self._shelves[shelf].values()), None)

    def manifests(self, shelf: str) -> dict[str, Manifest]:
        return {slot: model.manifest for slot, model in self._shelves[shelf].items()}

    def find(self, shelf: str, wanted: Callable[[str, Manifest], bool]) -> Snapshot | None:
        return next(
            (model for slot, model in reversed(self._shelves[shelf].items()) if wanted(slot, model.manifest)), None
        )
