"""A file of corrections from people."""

import re
from pathlib import Path

from driftcache.common.errors import UserError, suggestion
from driftcache.common.records import MAX_TEACHER_CHARACTERS, Feedback
from driftcache.producers.tables import cell_text, read_table
from driftcache.task.labels import Labels


def load_corrections(path: Path, labels: Labels, encoding: str) -> list[Feedback]:
    """All of them, or an error that names the first bad line."""
    corrections = []
    for place, cells in read_table(path, ["label"], ["id", "text"], encoding):
        try:
            label, event_id, text = (cell_text(cells.get(column)) for column in ("label", "id", "text"))
            if labels.find(label) is None:
                raise ValueError(f"{label!r} is not a label; {suggestion(label, labels.names)}")
            if not (event_id or text):
                raise ValueError("a correction needs an id or a text")
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}") from None
        event_id = re.sub(r"^(\d+)\.0$", r"\1", event_id)  # As a spreadsheet saves a column of numbers with gaps.
        corrections.append(Feedback(labels.spell(label), event_id or None, text[:MAX_TEACHER_CHARACTERS] or None))
    return corrections
