"""A role's HTTP endpoints: /metrics, /healthz and /readyz."""

import logging
import math
import threading
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from driftcache.common.errors import UserError
from driftcache.consumers.metrics import Metrics

PORT_TRIES = 16
log = logging.getLogger(__name__)


class _Quiet(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


class Health:
    """A role is alive while it starts, and then for as long as it keeps finishing steps."""

    def __init__(self) -> None:
        self.ready = False
        self._due = math.inf

    def progress(self, patience: float) -> None:
        self._due = time.monotonic() + patience

    @property
    def alive(self) -> bool:
        return time.monotonic() < self._due


def listen(collector: Metrics, health: Health, host: str, ports: range) -> None:
    """On the first of the ports that is free."""
    metrics = make_wsgi_app(collector)

    def app(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            return metrics(environ, start_response)
        well = {"/healthz": health.alive, "/readyz": health.alive and health.ready}.get(environ["PATH_INFO"])
        status = {True: "200 OK", False: "503 Service Unavailable", None: "404 Not Found"}[well]
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    for port in ports[:PORT_TRIES]:
        try:
            server = make_server(host, port, app, ThreadingWSGIServer, _Quiet)
        except OSError as error:
            cause = error.strerror
        else:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return log.info("metrics on http://%s:%d/metrics", host, port)
    raise UserError(f"cannot serve metrics on {host}, ports {ports[0]} to {port}: {cause}")
