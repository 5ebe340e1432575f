"""Starts one role in this process."""

import logging
import signal
import threading
from collections.abc import Callable

from prometheus_client import start_http_server
from threadpoolctl import threadpool_limits

from pipeline.errors import UserError
from pipeline.registry import Registry
from pipeline.streaming.metrics import Metrics
from pipeline.streaming.role import Role
from pipeline.task import Task

ROLES = Registry(
    "role",
    {
        "agent": "pipeline.streaming.agent:run_agent",
        "teacher": "consumers.teacher:run_teacher",
        "trainer": "consumers.trainer:run_trainer",
        "monitor": "consumers.monitor:run_monitor",
    },
)
PORT_TRIES = 16
log = logging.getLogger(__name__)


def _serve_metrics(name: str, task: Task, metrics: Metrics) -> None:
    """Each role has its own port. A further process of that role on the same host takes the fourth one up."""
    first = task.metrics.port + list(ROLES).index(name)
    for port in range(first, first + len(ROLES) * PORT_TRIES, len(ROLES)):
        try:
            start_http_server(port, task.metrics.host, metrics)
        except OSError as error:
            cause = error.strerror
        else:
            return log.info("metrics on http://%s:%d/metrics", task.metrics.host, port)
    raise UserError(f"cannot serve metrics on {task.metrics.host}, ports {first} to {port}: {cause}")


def run_role(name: str, task: Task, store_features: bool = False, on_ready: Callable[[], object] = int) -> None:
    """Blocks until SIGTERM or SIGINT, and then finishes the work in hand."""
    is_ready = threading.Event()

    def ready() -> None:
        if not is_ready.is_set():
            is_ready.set()
            log.info("ready")
            on_ready()

    run, role = ROLES.load(name), Role(task, Metrics(task.name, name), ready, store_features)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: role.stop.set())
    if task.metrics.port:
        _serve_metrics(name, task, role.metrics)
    # The heads' matrices are small, and spinning BLAS threads would take cores from the encoders.
    with threadpool_limits(1, "blas"):
        run(role)
