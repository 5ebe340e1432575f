"""The one error that the command line shows without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Something that the user can mend. The message names the cause."""


def suggestion(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word.casefold(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
