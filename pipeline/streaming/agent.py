"""The Faust agent. It moves chunks of events to the `Server`, which runs off the event loop."""

import asyncio
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from pipeline.streaming.chunks import ChunkApp
from pipeline.streaming.clients import SESSION_SECONDS
from pipeline.streaming.role import Role
from pipeline.streaming.server import Server
from pipeline.streaming.topics import Topics, group

MAX_CHUNK = 4000
IDLE_SECONDS = 0.1


def run_agent(role: Role) -> None:
    with tempfile.TemporaryDirectory(prefix="driftcache-") as folder, ThreadPoolExecutor(1) as thread:
        asyncio.run(_serve(role, Server(role), thread, folder))


def _make_app(role: Role, folder: str) -> ChunkApp:
    return ChunkApp(
        group(role.task, "agent"),
        broker=[f"kafka://{address.strip()}" for address in role.task.kafka.broker.split(",")],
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
    )


async def _serve(role: Role, server: Server, thread: ThreadPoolExecutor, folder: str) -> None:
    app, loop = _make_app(role, folder), asyncio.get_running_loop()
    failures: list[Exception] = []

    @app.agent(app.topic(Topics.of(role.task).events, key_serializer="raw", value_serializer="raw"))
    async def classify(chunks: Any) -> None:
        async for chunk in chunks:
            try:
                if not failures:
                    await loop.run_in_executor(thread, server.answer, chunk.records)
                    chunk.delivered.set()
            except Exception as error:
                # Raising here would make Faust restart the agent. The process ends instead, uncommitted.
                failures.append(error)

    @app.on_rebalance_complete.connect
    async def ready(*_: Any, **__: Any) -> None:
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
