"""The workers port on threads."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from driftcache.runtime.ports import OnDone


class Threads:
    """One thread a call. They are daemons, so that a call which never returns cannot keep the process alive."""

    def __init__(self) -> None:
        self._finished: queue.SimpleQueue[tuple[OnDone, object, float]] = queue.SimpleQueue()

    def start(self, call: Callable[[], object], on_done: OnDone) -> None:
        def timed() -> None:
            started = time.monotonic()
            self._finished.put((on_done, call(), time.monotonic() - started))

        threading.Thread(target=timed, daemon=True).start()

    def collect(self, wait: float = 0) -> None:
        with suppress(queue.Empty):
            while True:
                on_done, result, seconds = self._finished.get(timeout=wait)
                on_done(result, seconds)
                wait = 0
