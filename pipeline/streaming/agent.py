"""The Faust agent. It moves chunks of events to the `Server`, which runs off the event loop."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import faust
from confluent_kafka import KafkaException, TopicPartition

from pipeline.errors import UserError
from pipeline.streaming.chunks import ChunkApp
from pipeline.streaming.clients import SESSION_SECONDS, make_consumer, tls_context
from pipeline.streaming.follower import Follower
from pipeline.streaming.role import Role
from pipeline.streaming.server import Server
from pipeline.streaming.topics import Topics, group
from pipeline.task import Task

MAX_CHUNK = 4000
IDLE_SECONDS = 0.1


def skip_history(task: Task) -> None:
    """At the very first start, commit the topic's end. Events after that moment can then never be skipped."""
    with closing(Follower(task, Topics.of(task).events)) as events:
        while not events.committed("agent"):
            ends = [TopicPartition(events.topic, p, high) for p, (_, high) in events.bounds().items()]
            try:
                with closing(make_consumer(task, group(task, "agent"))) as member:
                    member.commit(offsets=ends, asynchronous=False)
            except KafkaException as error:
                if not events.committed("agent"):
                    raise UserError(f"cannot set where {events.topic} starts: {error.args[0].str()}") from None


def _credentials(task: Task) -> Any:
    kafka, context = task.kafka, tls_context(task)
    if kafka.sasl:
        # The TLS context must be on the credentials: beside them, Faust ignores it and sends the password bare.
        return faust.SASLCredentials(
            username=kafka.username, password=kafka.password, mechanism=kafka.sasl, ssl_context=context
        )
    return context and faust.SSLCredentials(context)


def run_agent(role: Role) -> None:
    if role.task.input.skips_history:
        skip_history(role.task)
    with tempfile.TemporaryDirectory(prefix="driftcache-") as folder, ThreadPoolExecutor(1) as thread:
        asyncio.run(_serve(role, Server(role), thread, folder))


def _make_app(role: Role, folder: str) -> ChunkApp:
    return ChunkApp(
        group(role.task, "agent"),
        broker=[f"kafka://{address.strip()}" for address in role.task.kafka.broker.split(",")],
        broker_credentials=_credentials(role.task),
        datadir=folder,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_recovery_delay=0,
        broker_client_id="driftcache",
        broker_session_timeout=SESSION_SECONDS,
        broker_heartbeat_interval=1,
        broker_commit_interval=1,
        broker_max_poll_records=MAX_CHUNK,
        consumer_auto_offset_reset="earliest",
        consumer_metadata_max_age_ms=30_000,
    )


async def _serve(role: Role, server: Server, thread: ThreadPoolExecutor, folder: str) -> None:
    app, loop = _make_app(role, folder), asyncio.get_running_loop()
    failures: list[Exception] = []

    @app.agent(app.topic(Topics.of(role.task).events, key_serializer="raw", value_serializer="raw"))
    async def classify(chunks: Any) -> None:
        async for chunk in chunks:
            try:
                if not failures:
                    chunk.delivered = await loop.run_in_executor(thread, server.answer, chunk.records, chunk.lag)
                    chunk.done.set()
            except Exception as error:
                # Raising here would make Faust restart the agent. The process ends instead, uncommitted.
                failures.append(error)

    @app.on_rebalance_complete.connect
    async def ready(*_: Any, **__: Any) -> None:
        role.metrics.assigned_partitions.set(len(app.consumer.assignment()))
        role.ready()

    starting = asyncio.create_task(app.start())
    try:
        while not (role.stop.is_set() or failures or app.crashed):
            if starting.done():
                starting.result()
            await asyncio.sleep(IDLE_SECONDS)
            await loop.run_in_executor(thread, server.idle, app.lag)
    finally:
        await app.stop()
    if failure := (failures[0] if failures else app.crash_reason):
        raise failure
