"""The connection to an OpenAI-compatible server."""

import asyncio
import functools
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import openai

from driftcache.common.errors import UserError
from driftcache.task.table import secret
from driftcache.task.teacher import TeacherSettings


@dataclass
class Response:
    status: int
    body: Any
    """Decoded JSON, or the text where it is not JSON."""
    headers: Mapping[str, str]


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="teacher-http", daemon=True).start()
    return loop


def _header_secret(variable: str, purpose: str) -> str:
    value = secret(variable, purpose)
    if not (value.isascii() and value.isprintable()):
        raise UserError(f"the environment variable {variable} holds a character that no HTTP header can carry")
    return value


class Client:
    """Blocks its caller, but is asynchronous inside, because only that kind of request can be cancelled.

    The HTTP library's own time-out is for each read, so a server that trickles its reply would never meet it.
    """

    def __init__(self, settings: TeacherSettings) -> None:
        # OPENAI_API_KEY goes to OpenAI alone. Another server gets a key only if the task file names one.
        variable = settings.api_key_env or ("OPENAI_API_KEY" if settings.is_openai else None)
        key = _header_secret(variable, "the teacher's API key") if variable else ""
        given = settings.headers | {
            name: _header_secret(variable, f"the teacher's header {name}")
            for name, variable in settings.headers_env.items()
        }
        headers: dict[str, Any] = {}
        if not settings.is_openai:
            headers = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project"], openai.omit)
        if settings.api_version:
            headers["api-key"] = key or "none"
        self.secrets = [key, *given.values()]
        self._timeout = settings.timeout
        # The library's pool holds 1,000 connections, which is more than `concurrency` can be.
        self._completions = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=key or "none",
            timeout=None,
            max_retries=0,
            default_headers=headers | given,
            default_query={"api-version": settings.api_version} if settings.api_version else None,
        ).chat.completions.with_raw_response

    def complete(self, **request: Any) -> Response:
        """The response, whatever its status. Raises `TimeoutError` or `openai.APIConnectionError`."""
        call = asyncio.wait_for(self._completions.create(**request), self._timeout)
        try:
            response = asyncio.run_coroutine_threadsafe(call, _event_loop()).result().http_response
        except openai.APIStatusError as error:
            response = error.response
        with suppress(ValueError):
            return Response(response.status_code, response.json(), response.headers)
        return Response(response.status_code, response.text, response.headers)
