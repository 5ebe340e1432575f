"""The workers port on threads."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress


class Threads:
    """One thread a call. They are daemons, so that a call which never returns cannot keep the process alive."""

    def __init__(self) -> None:
        self._finished: queue.SimpleQueue[tuple[Callable[[object], None], object]] = queue.SimpleQueue()

    def start(self, call: Callable[[], object], on_done: Callable[[object], None]) -> None:
        threading.Thread(target=lambda: self._finished.put((on_done, call())), daemon=True).start()

    def collect(self, wait: float = 0) -> None:
        with suppress(queue.Empty):
            while True:
                on_done, result = self._finished.get(timeout=wait)
                on_done(result)
                wait = 0
