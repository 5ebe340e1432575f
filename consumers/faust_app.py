"""Runs the agent role as a Faust agent.

Faust's own Kafka transport is left off. It acknowledges events one at a time, those that raised too, and cannot put
outputs and offsets in one fenced transaction. The agent takes its turns from an in-process channel instead, and
each turn reads and commits one batch through the stream port.
"""

import asyncio
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import faust


class _App(faust.App):
    class BootStrategy(faust.App.BootStrategy):
        enable_kafka = False
        enable_web = False

        def tables(self) -> list[Any]:
            return []


def run_as_faust_agent(name: str, turn: Callable[[], bool]) -> None:
    """Until `turn` gives False. It blocks, so it runs off the event loop."""
    with tempfile.TemporaryDirectory(prefix="driftcache-") as folder, ThreadPoolExecutor(1) as thread:
        asyncio.run(_serve(_App(name, datadir=folder), turn, thread))


async def _serve(app: faust.App, turn: Callable[[], bool], thread: ThreadPoolExecutor) -> None:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()
    turns = app.channel()

    @app.agent(turns)
    async def classify(stream: Any) -> None:
        async for number in stream:
            try:
                if await loop.run_in_executor(thread, turn):
                    await turns.send(value=number + 1)
                else:
                    ended.set_result(None)
            except Exception as error:
                # Raising here would make Faust restart the agent. The process ends instead, uncommitted.
                ended.set_exception(error)

    await app.start()
    app.flow_control.resume()
    await turns.send(value=0)
    try:
        await ended
    finally:
        await app.stop()
