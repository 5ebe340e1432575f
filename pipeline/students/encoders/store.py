"""Features kept on disk, so that a second pass over a data set costs no encoding."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from pipeline.arrays import Array
from pipeline.errors import UserError
from pipeline.students.encoders.base import Encoder


def cache_folder() -> Path:
    return Path(os.environ.get("DRIFTCACHE_CACHE") or user_cache_path("driftcache"))


class StoredEncoder(Encoder):
    """Wraps an encoder. Rows are keyed by a hash of the model, the prompt and the text; no text is kept."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder.tier, encoder.task)
        self._encoder, self.prompted = encoder, encoder.prompted
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(cache_folder() / "features-1.sqlite", timeout=60, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode=WAL")
            self._db.execute("PRAGMA synchronous=NORMAL")
            self._db.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB)")
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot store features in {cache_folder()} ({error}); see --no-cache") from None

    @property
    def identity(self) -> str:
        return self._encoder.identity

    def encode(self, texts: Sequence[str]) -> Array:
        return self._rows("text", texts, self._encoder.encode)

    def label_vectors(self) -> Array:
        labels = repr(self.task.label_texts())
        flat = self._rows("labels", [labels], lambda _: self._encoder.label_vectors().reshape(1, -1))
        return flat.reshape(-1, len(self.task.labels))

    def _rows(self, kind: str, texts: Sequence[str], compute: Callable[[list[str]], Array]) -> Array:
        scope = f"{kind}\0{self.identity}\0"
        keys = {text: hashlib.sha256((scope + text).encode(errors="replace")).digest() for text in texts}
        rows = {
            text: found[0]
            for text, key in keys.items()
            if (found := self._db.execute("SELECT row FROM features WHERE key = ?", (key,)).fetchone())
        }
        if missing := [text for text in keys if text not in rows]:
            rows |= zip(missing, (row.tobytes() for row in compute(missing).astype(np.float32)), strict=True)
            with self._db:
                self._db.executemany("REPLACE INTO features VALUES (?, ?)", [(keys[t], rows[t]) for t in missing])
        return np.frombuffer(b"".join(rows[text] for text in texts), np.float32).reshape(len(texts), -1)
