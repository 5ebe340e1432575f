"""Numbers and times, as people read them."""

from datetime import UTC, datetime


def utc(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
