"""Logging for a role's process."""

import logging


def configure_logs(role: str, level: str) -> None:
    """Libraries log warnings only: below that they print records and request details."""
    logging.basicConfig(
        level=max(logging.WARNING, logging.getLevelNamesMapping()[level]),
        format=f"%(asctime)s %(levelname)s {role}: %(message)s",
    )
    for package in ("pipeline", "consumers", "producers"):
        logging.getLogger(package).setLevel(level)
