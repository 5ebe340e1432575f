"""Starts one role in this process."""

import logging
import os
import signal
import threading
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from consumers.endpoints import listen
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
PATIENT, NICENESS = ("trainer", "monitor"), 4
"""No event waits for these roles, so on a shared machine they give way to the others."""
log = logging.getLogger(__name__)


def grace_seconds(task: Task) -> int:
    """How long a role may take to finish its work after being told to stop."""
    return int(task.teacher.timeout) + 8


def run_role(name: str, task: Task, on_ready: Callable[[], object] = int, port: int | None = None) -> None:
    """Blocks until SIGTERM or SIGINT, and then finishes the work in hand. Nothing is lost if it cannot."""
    is_ready = threading.Event()

    def ready() -> None:
        if not is_ready.is_set():
            # The heads' matrices are small, and spinning BLAS threads would take cores from the encoders.
            # Only libraries that are loaded can be limited, and SciPy's comes with the student.
            threadpool_limits(1, "blas")
            is_ready.set()
            role.metrics.role_ready.set(1)
            log.info("ready")
            on_ready()

    def stop(*_: object) -> None:
        if not role.stop.is_set():
            signal.alarm(grace_seconds(task) if is_ready.is_set() else 1)
        role.stop.set()

    role = Role(task, Metrics(task, name), ready)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    if first_port := port or (task.metrics.port and task.metrics.port + list(ROLES).index(name)):
        listen(role, first_port, len(ROLES), lambda: is_ready.is_set() and not role.stop.is_set())
    if name in PATIENT:
        os.nice(NICENESS)
    ROLES.load(name)(role)
    log.info("stopped")
