"""Logging for a role's process: plain lines on a terminal, and one JSON object a line anywhere else."""

import atexit
import contextlib
import logging
import queue
import re
import sys
import threading
import time
from logging.handlers import QueueHandler

from pythonjsonlogger.msgspec import MsgspecFormatter

from driftcache.common.bounded import Recent

BURST, QUIET_SECONDS = 3, 60
BACKLOG = 1000


class RepeatFilter(logging.Filter):
    """Lets through `BURST` warnings of a kind in `QUIET_SECONDS`. The next that passes says how many did not."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: Recent[tuple[str, str], tuple[float, int]] = Recent(1000)

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        # librdkafka's lines share one template, and name each client and connection by a number.
        words = record.getMessage() if record.name == "kafka" or record.msg == "%s" else str(record.msg)
        kind = record.name, re.sub(r"\[[^]]*\]|\S*\d\S*", "", words)[:60]
        since, count = self._kinds.get(kind, (record.created, 0))
        if record.created - since >= QUIET_SECONDS:
            if count > BURST:
                record.msg = f"{record.msg} ({count - BURST} more like this were not logged)"
            since, count = record.created, 0
        self._kinds[kind] = since, count + 1
        return count < BURST


class _NeverBlocking(QueueHandler):
    """If nobody reads the log, its lines are dropped, and the work goes on."""

    def __init__(self) -> None:
        self._lines: queue.Queue[logging.LogRecord] = queue.Queue(BACKLOG)
        super().__init__(self._lines)
        threading.Thread(target=self._write, daemon=True).start()
        atexit.register(self.flush)

    def enqueue(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(record)

    def _write(self) -> None:
        # Its own file object, whose lock nobody else waits for.
        with open(sys.__stderr__.fileno(), "wb", buffering=0, closefd=False) as stderr:  # type: ignore[union-attr]
            while True:
                line = f"{self._lines.get().msg}\n".encode(errors="backslashreplace")
                with contextlib.suppress(OSError):
                    stderr.write(line)
                self._lines.task_done()

    def flush(self) -> None:
        deadline = time.monotonic() + 1
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.005)


def configure_logs(task: str, role: str, level: str) -> None:
    """Libraries log warnings only: below that they print records and request details."""
    handler = _NeverBlocking()
    handler.addFilter(RepeatFilter())
    if sys.stderr.isatty():
        handler.setFormatter(logging.Formatter(f"%(asctime)s %(levelname)s {role}: %(message)s"))
    else:
        names, common = {"levelname": "level", "name": "logger"}, {"task": task, "role": role}
        fields = "%(levelname)s %(name)s %(message)s"
        handler.setFormatter(MsgspecFormatter(fields, rename_fields=names, static_fields=common, timestamp=True))
    logging.basicConfig(
        level=max(logging.WARNING, logging.getLevelNamesMapping()[level]), handlers=[handler], force=True
    )
    logging.captureWarnings(True)
    logging.getLogger("driftcache").setLevel(level)
    # Faust names its loggers after the module of each subclass.
    logging.getLogger("driftcache.consumers.faust_app").setLevel(logging.root.level)
