"""A chat completions server on loopback, with scripted replies. Tests use it too."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Reply = tuple[int, Any, dict[str, str]]
"""Status, body and headers. The body is JSON, bytes, or an iterator of bytes that are sent as they come."""


def completion(content: str | None, usage: Any = None, refusal: str | None = None, **choice: Any) -> Reply:
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return (200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"} | choice], "usage": usage}, {})


def error(status: int, message: str, headers: dict[str, str] | None = None, **fields: Any) -> Reply:
    return status, {"error": {"message": message} | fields}, headers or {}


class LlmServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, reply: Callable[[dict[str, Any]], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reply, self.url = reply, f"http://127.0.0.1:{self.server_port}/v1"
        self.calls: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: LlmServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(request | {"headers": self.headers, "path": self.path})
        status, body, headers = self.server.reply(request)
        if isinstance(body, Iterator):
            chunks = body
            framing = {"Connection": "close"}
        else:
            payload = body if isinstance(body, bytes) else json.dumps(body).encode()
            chunks = iter([payload])
            framing = {"Content-Length": str(len(payload))}
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json"} | framing | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(chunks)

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass
