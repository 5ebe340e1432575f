"""A role's HTTP endpoints: /metrics, /healthz and /readyz."""

import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from pipeline.errors import UserError
from pipeline.streaming.role import Role

PORT_TRIES = 16
log = logging.getLogger(__name__)


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


def listen(role: Role, first_port: int, step: int, is_ready: Callable[[], bool]) -> None:
    """On the first free port of `first_port`, `first_port + step` and so on."""
    metrics, host = make_wsgi_app(role.metrics), role.task.metrics.host

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return metrics(environ, start_response)
        known = {"/healthz": "200 OK", "/readyz": "200 OK" if is_ready() else "503 Service Unavailable"}
        status = known.get(environ["PATH_INFO"], "404 Not Found")
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    for port in range(first_port, first_port + step * PORT_TRIES, step):
        try:
            server = make_server(host, port, app, ThreadingWSGIServer, _Quiet)
        except OSError as error:
            cause = error.strerror
        else:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return log.info("metrics on http://%s:%d/metrics", host, port)
    raise UserError(f"cannot serve metrics on {host}, ports {first_port} to {port}: {cause}")
