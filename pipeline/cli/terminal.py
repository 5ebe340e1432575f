"""Terminal output. Progress goes to standard error, so that standard output can be piped."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

out = Console(markup=False, emoji=False, highlight=False)
err = Console(stderr=True, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def progress_bar() -> Progress:
    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=err)
