"""Makes Faust hand over each fetch as one event, and commit only what the agent has delivered.

Faust's own acknowledgements also cover events that raised or that a rebalance dropped, and cost more
per event than the student does. Everything that touches its private methods is in this file.
"""

import asyncio
import contextlib
import heapq
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import faust
from aiokafka import ConsumerRecord
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

FETCH_WAIT_MS = 20
"""Short, because a fetch that waits on quiet partitions holds back the next one for the busy ones."""
FEW, TOP_UP = 100, {"timeout": 0.004}
"""A fetch is as old as the last chunk took. A small one is topped up, or what came since would wait a whole turn."""


@dataclass
class Chunk:
    records: list[ConsumerRecord]
    """Each partition's in order, and merged by time."""
    lag: int
    """Events on this agent's partitions that wait behind these."""
    delivered: int = 0
    """How many of the records have their outputs safely on the broker. The agent sets it, and then `done`."""
    done: asyncio.Event = field(default_factory=asyncio.Event)


class _Thread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = FETCH_WAIT_MS
        consumer._retry_backoff_ms = FETCH_WAIT_MS
        return consumer

    async def _fetch_records(self, consumer: Any, active: Any, **options: Any) -> Any:
        """The records, and the positions after them. A position also passes markers and aborted records."""
        records = await super()._fetch_records(consumer, active, **options)
        if 0 < sum(map(len, records.values())) < FEW:
            for tp, newer in (await super()._fetch_records(consumer, active, **options | TOP_UP)).items():
                records[tp] = [*records.get(tp, ()), *newer]
        assignment = consumer._subscription.subscription.assignment
        states = {TP(*tp): assignment.state_value(tp) for tp in assignment.tps} if assignment else {}
        placed = {tp: state for tp, state in states.items() if state.has_valid_position}
        lag = sum(max((state.lso or 0) - state.position, 0) for state in placed.values())
        return records, {tp: state.position for tp, state in placed.items()}, lag

    async def rewind(self, records: Any) -> None:
        async def seek() -> None:
            consumer = self._ensure_consumer()
            for tp in consumer.assignment() & records.keys():
                consumer.seek(tp, records[tp][0].offset)

        await self.call_thread(seek)


class _Consumer(driver.Consumer):
    """One chunk is in flight at a time, which bounds memory. aiokafka fetches the next meanwhile."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._delivered: dict[TP, int] = {}

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[Any]:
        fetched, _ = await self._wait_next_records(timeout)
        if not fetched or self.should_stop:
            return
        records, positions, self.app.lag = fetched
        if records:
            tp, first = next((TP(*tp), rows[0]) for tp, rows in records.items())
            merged = heapq.merge(*records.values(), key=attrgetter("timestamp"))
            chunk = Chunk(list(merged), self.app.lag)
            message = self._to_message(tp, first)
            message.key, message.value, message.headers = None, chunk, None
            self._read_offset[tp] = None
            if self.flow_active:
                yield tp, message
            await self._settled(chunk, message)
            if chunk.delivered < len(chunk.records):
                self._delivered |= {TP(r.topic, r.partition): r.offset + 1 for r in chunk.records[: chunk.delivered]}
                await self._thread.rewind(records)
                return
        self._delivered |= positions

    async def _settled(self, chunk: Chunk, message: Any) -> None:
        """Wait for the agent, unless a rebalance may have dropped the chunk on its way there."""
        while not chunk.done.is_set():
            stale = not self.flow_active or message.generation_id != self.app.consumer_generation_id
            if message.acked or (stale and not message.tracked):
                return
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(chunk.done.wait(), 0.2)

    def ack(self, message: Any) -> bool:
        """Lets a rebalance or a shutdown go ahead, and has no say in commits."""
        message.acked = True
        self._unacked_messages.discard(message)
        return True

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        self._delivered.clear()
        await super().on_partitions_assigned(assigned, generation_id)

    def _filter_tps_with_pending_acks(self, topics: Any = None) -> Iterator[TP]:
        return iter(self._delivered)

    def _new_offset(self, tp: TP) -> int:
        return self._delivered[tp]

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's stall warnings count events by partition, which chunks do not have."""


class _Transport(driver.Transport):
    Consumer = _Consumer


class ChunkApp(faust.App):
    lag = 0

    class BootStrategy(faust.App.BootStrategy):
        enable_kafka_producer = False

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self)
