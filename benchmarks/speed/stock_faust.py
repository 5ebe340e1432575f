"""A Faust agent with default settings that only copies events: `python -m ... BROKER FROM TO FOLDER`."""

import asyncio
import sys
from typing import Any

import faust


async def main(broker: str, source: str, target: str, folder: str) -> None:
    app = faust.App(f"{source}.stock", broker=f"kafka://{broker}", datadir=folder, web_enabled=False)
    out = app.topic(target, value_serializer="json")

    @app.agent(app.topic(source, value_serializer="json"))
    async def copy(events: Any) -> None:
        async for event in events:
            await out.send(value=event)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
