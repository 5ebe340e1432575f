"""Quotes and other marks that pasting leaves in a task file.

A word processor turns `["billing", "bug"]` into `["billing”, “bug"]`, which is valid TOML for one entry.
"""

import re
from collections.abc import Iterator
from typing import Any

_DOUBLE, _SINGLE = '"“”„‟«»＂″', "'‘’‚‛＇′`´"  # noqa: RUF001
_QUOTE = f"[{_DOUBLE}{_SINGLE}]"
_SEAM = re.compile(rf"{_QUOTE}\s*[,;，、]\s*(?:{_QUOTE}?[\w -]+{_QUOTE}?\s*=\s*)?{_QUOTE}|[”’]\s+[“‘]")  # noqa: RUF001
"""The end of one entry and the start of the next, which in a table has a key."""
_OPENING = re.compile(rf"[{_DOUBLE}‘]|(?<!\w)[{_SINGLE}]")  # noqa: RUF001
"""An apostrophe follows a letter, and opens nothing."""
_PASTED = {
    "[“”„‘’]": 'curly quotes, where TOML needs straight ones (")',  # noqa: RUF001
    r"[^\S \t]|\u200b": "a non-breaking or other unusual space, where TOML needs a plain one",
    "^```": "a Markdown fence, which is no part of a task file",
}


def syntax_hint(text: str, error: Exception) -> str:
    """What a word processor or a web page may have left on the line that TOML's parser refused."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.rstrip().split("\n")[int(place[1]) - 1 if place else -1 :][:1]
    return "".join(f"; that line has {cause}" for mark, cause in _PASTED.items() if re.search(mark, "".join(line)))


def run_together(value: Any, place: tuple[str, ...] = ()) -> Iterator[str]:
    """A message for each string of a list or table that closes a quotation which it never opened, and opens another.

    It shows the quotes alone, since the rest might be a secret.
    """
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from run_together(inner, (*place, key))
    elif isinstance(value, list):
        for number, inner in enumerate(value, 1):
            yield from run_together(inner, (*place[:-1], f"{place[-1]}, entry {number}"))
    elif isinstance(value, str) and (seam := _SEAM.search(value)) and not _OPENING.search(value, 0, seam.start()):
        yield (
            f"{'.'.join(place)}: two entries are read as one, because the quotes between them "
            f'({seam[0][0]} and {seam[0][-1]}) are of another kind; write straight quotes (") around each'
        )
