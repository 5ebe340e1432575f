"""Finds the label in what a model wrote: after its thinking, inside a Markdown fence, or in JSON."""

import json
import re
from typing import Any

from driftcache.task.labels import Labels

_END_OF_THINKING = re.compile(r"</(?:think|thinking|thought|reasoning)>")
_FENCE = re.compile(r"```(?:\w*\n|json)?(.*)```", re.DOTALL)
_LABEL_KEYS = ("label", "category", "class", "classification", "answer")


def final_text(content: Any) -> str:
    """A message's content without the thinking, whose opening tag may have been in the prompt."""
    if isinstance(content, list):
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    return _END_OF_THINKING.split(content or "")[-1].strip()


def locate_label(written: str, labels: Labels) -> tuple[str, int | None]:
    """The words that should be a label, and where they start in `written`, if that can be told.

    >>> locate_label('{"label": "bug", "why": "not billing"}', Labels(["bug", "billing"]))
    ('bug', 11)
    """
    if labels.find(written) is not None:
        return written, 0
    fenced = _FENCE.fullmatch(written)
    inner = fenced[1].strip() if fenced else written
    try:
        found = _in_json(json.loads(inner, parse_int=str, parse_float=str), labels)
    except ValueError:
        return inner, written.rfind(inner)
    if found is None:
        return written, None
    key, spelling = found
    before = rf'"{re.escape(key)}"\s*:' if key else ""
    place = re.search(rf'{before}[\s\["]*(?={re.escape(spelling)})', written)
    return spelling, place.end() if place else None


def _in_json(value: Any, labels: Labels, key: str = "") -> tuple[str, str] | None:
    """The key and the value that give the answer. None where there are several, or none."""
    match value:
        case str():
            return key, value
        case bool():
            return key, json.dumps(value)
        case [only]:
            return _in_json(only, labels, key)
        case dict():
            keys = [name for name in value if name.casefold() in _LABEL_KEYS]
            keys = keys or [name for name, v in value.items() if isinstance(v, str) and labels.find(v) is not None]
            keys = keys or list(value)
            if len(keys) == 1:
                return _in_json(value[keys[0]], labels, keys[0])
    return None
