"""Takes secrets and an event's text out of a server's error message, which may quote them."""

import itertools
import re
from collections.abc import Iterable


def redacted(message: str, private: Iterable[str], shortest: int) -> str:
    """The message on one line, without any run of `shortest` characters that it shares with a private string.

    A private string shorter than that is removed where it stands as a whole word.

    >>> redacted("Flagged: 'my card number is 41...'", ["Hello, my card number is 4111"], 8)
    "Flagged: '[…]...'"
    """
    message = _unescaped(message)
    hidden: set[int] = set()
    for string in filter(None, (_unescaped(string).lower() for string in private)):
        if len(string) < shortest:
            for match in re.finditer(rf"(?<!\w){re.escape(string)}(?!\w)", message, re.IGNORECASE):
                hidden.update(range(*match.span()))
        runs = {string[i : i + shortest] for i in range(len(string) - shortest + 1)}
        for i in range(len(message)):
            if message[i : i + shortest].lower() in runs:
                hidden.update(range(i, i + shortest))
    stretches = itertools.groupby(range(len(message)), key=hidden.__contains__)
    kept = "".join("[…]" if hide else "".join(message[i] for i in places) for hide, places in stretches)
    # Providers show a key's first and last characters around a row of stars.
    return " ".join("[…]" if "***" in word else word for word in kept.split())


def _unescaped(string: str) -> str:
    """Without JSON's escapes, however many times they were applied, and without control characters."""
    string = re.sub(r"\\+", r"\\", string)
    string = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), string)
    string = string.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    string = re.sub(r"\\[nrt]|[\x00-\x1f\x7f-\x9f]", " ", string)
    return " ".join(string.replace("\\", "").split())
