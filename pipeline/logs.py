"""Logging for a role's process: plain lines on a terminal, and one JSON object a line anywhere else."""

import logging
import sys

from pythonjsonlogger.msgspec import MsgspecFormatter


def configure_logs(task: str, role: str, level: str) -> None:
    """Libraries log warnings only: below that they print records and request details."""
    handler = logging.StreamHandler()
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
    for package in ("pipeline", "consumers", "producers"):
        logging.getLogger(package).setLevel(level)
    # Faust names its loggers after the module of each subclass.
    logging.getLogger("pipeline.streaming.chunks").setLevel(logging.root.level)
