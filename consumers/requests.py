"""The queue of requests. Whoever the consumer group gives its one partition serves it, and the others stand by."""

from collections.abc import Iterable

from driftcache.common.records import Outcome, Request
from driftcache.consumers.metrics import Metrics
from driftcache.runtime.codec import encode
from driftcache.runtime.format1 import requests_in
from driftcache.runtime.ledger import Supply
from driftcache.runtime.ledger_writer import LedgerWriter
from driftcache.runtime.ports import Message, Ports, Position
from driftcache.runtime.positions import MAX_SPAN, finished_in, position_around
from driftcache.runtime.topics import Topics, group
from driftcache.task.file import Task


class RequestQueue:
    """A request's ticket is its offset. Its prediction is committed with a position that marks it as finished."""

    def __init__(self, task: Task, ports: Ports, ledger: LedgerWriter, *, metrics: Metrics, patience: float) -> None:
        self.supply = Supply()
        self.open: dict[int, tuple[Message, Request]] = {}
        self._task = task
        self._topics = Topics.of(task)
        self._clock = ports.clock
        self._ledger = ledger
        self._metrics = metrics
        self._member = ledger.join(group(task, "teacher"), self._topics.teacher_requests, patience)
        self._source = ledger.source_of(self._topics.teacher_requests)
        self._term = 0
        self._unread: list[Message] = []
        """Polled, but too far past the first open request for a position to describe."""
        self._finished: set[int] = set()
        self._committed: Position | None = None

    @property
    def term(self) -> int:
        return self._term

    @property
    def leading(self) -> bool:
        return 0 in self._member.starts

    def poll(self, wait: float) -> list[tuple[int, Request]]:
        """The new requests. If `term` has changed, the earlier tickets are void."""
        polled = self._member.poll(1 if self._unread else 2000, wait)
        if self._term != self._member.term:
            self._term = self._member.term
            self._committed = self._member.starts.get(0)
            self._finished = finished_in(self._committed) if self._committed else set()
            self.open, self._unread = {}, []
        self._unread += polled
        new, taken = [], 0
        for message in self._unread:
            if message.offset >= next(iter(self.open), message.offset) + MAX_SPAN:
                break
            taken += 1
            for request in requests_in(message) if message.offset not in self._finished else ():
                self.open[message.offset] = message, request
                new.append((message.offset, request))
        del self._unread[:taken]
        return new

    def take(self, request: Request) -> None:
        """Tell its agent, with the ledger's next write, that this request no longer waits to be paid for."""
        self.supply.taken[request.agent] = max(request.number, self.supply.taken.get(request.agent, 0))

    def finish(self, ended: Iterable[tuple[int, Outcome]]) -> None:
        """Commit these requests' predictions, each under its event's key and headers."""
        outputs, predictions = [], []
        for ticket, outcome in ended:
            message, request = self.open.pop(ticket)
            self.take(request)
            predictions.append(request.prediction(outcome))
            outputs.append(Message(self._topics.predictions, encode(predictions[-1]), message.key, message.headers))
            self._metrics.latency_seconds.labels("teacher").observe(max(self._clock() - request.event_time, 0))
        if not self.leading:
            return
        read_to = self._unread[0].offset if self._unread else self._member.offsets[0]
        first = next(iter(self.open), read_to)
        position = position_around(self.open, min(read_to, first + MAX_SPAN), self._finished)
        if (outputs or position.offset != (self._committed or position).offset) and self._member.commit(
            outputs, {0: position}
        ):
            self._committed = position
            self._finished = {offset for offset in self._finished if offset >= read_to}
            self._ledger.mark(self._source, {0: position.offset})
            self._ledger.add_counts(predictions=len(predictions))
            self._metrics.count_predictions(predictions)

    def report(self) -> None:
        """For the ledger's next write. Agents that are long gone are left out."""
        recent = self._ledger.since(self._clock() - 2 * self._task.teacher.deadline)
        self.supply.taken = {agent: number for agent, number in self.supply.taken.items() if agent in recent}
        self._ledger.own.supply = self.supply if self.leading else None

    def close(self) -> None:
        self._member.close()
