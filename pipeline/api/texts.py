"""The texts that a caller hands over."""

import json
from collections.abc import Iterable

from driftcache.common.errors import UserError
from driftcache.common.records import MAX_TEACHER_CHARACTERS
from driftcache.runtime.events.formats import Unreadable
from driftcache.runtime.events.reader import Event, EventReader
from driftcache.runtime.ports import Message
from driftcache.runtime.topics import Topics
from driftcache.task.file import Task


def as_events(task: Task, texts: Iterable[str]) -> list[Event]:
    """Each with its index as its id, and read as an agent would read it. One that is no text fails the whole call."""
    if isinstance(texts, str | bytes):
        raise UserError("give a list of texts, not one text")
    reader, topic = EventReader(task), Topics.of(task).events
    events: list[Event] = []
    for index, text in enumerate(texts):
        try:
            if not isinstance(text, str):
                raise Unreadable(f"it is {type(text).__name__}, not str")
            value = f'{{"id": {index}, "text": {json.dumps(text[:MAX_TEACHER_CHARACTERS])}}}'
            events += filter(None, [reader.read(Message(topic, value.encode()))])
        except Unreadable as error:
            raise UserError(f"text {index} cannot be classified: {error}") from None
    return events
