"""Topics and consumer groups' positions, in memory."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from driftcache.runtime.ports import Bounds, Message, Position
from driftcache.runtime.topics import Layout

Positions = Mapping[tuple[str, str, int], Position]
"""By group, topic and partition."""


class MemoryLog:
    def __init__(self, layouts: Mapping[str, Layout], clock: Callable[[], float]) -> None:
        self.layouts = layouts
        self.clock = clock
        self.positions: dict[tuple[str, str, int], Position] = {}
        self.delays: dict[str, float] = {}
        """For how many seconds a topic's messages stay unseen."""
        self._messages: dict[tuple[str, int], list[Message]] = defaultdict(list)
        self._first: dict[tuple[str, int], int] = defaultdict(int)

    def incarnation(self, topic: str) -> str:
        return "memory"

    def bounds(self, topic: str) -> Bounds:
        places = ((topic, partition) for partition in range(self.layouts[topic].partitions))
        return {place[1]: (self._first[place], self._first[place] + len(self._messages[place])) for place in places}

    def slice(self, topic: str, partition: int, offset: int, limit: int) -> list[Message]:
        start = max(offset - self._first[topic, partition], 0)
        messages = self._messages[topic, partition][start : start + limit]
        if delay := self.delays.get(topic):
            seen_until = self.clock() - delay + 1e-6
            return list(itertools.takewhile(lambda message: message.timestamp <= seen_until, messages))
        return messages

    def write(self, messages: Sequence[Message], positions: Positions) -> None:
        """All or nothing."""
        now = self.clock()
        for m in messages:
            partition = m.partition if m.partition >= 0 else zlib.crc32(m.key or b"") % self.layouts[m.topic].partitions
            stored = self._messages[m.topic, partition]
            offset = self._first[m.topic, partition] + len(stored)
            stored.append(Message(m.topic, m.value, m.key, m.headers, partition, offset, now))
        self.positions |= positions

    def remove(self, topic: str, partition: int, before: int) -> None:
        """As retention does."""
        count = max(before - self._first[topic, partition], 0)
        del self._messages[topic, partition][:count]
        self._first[topic, partition] += count
