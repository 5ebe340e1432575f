"""What a role's process is given to work with."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from pipeline.streaming.metrics import Metrics
from pipeline.task import Task


@dataclass
class Role:
    task: Task
    metrics: Metrics
    ready: Callable[[], None]
    """To be called once the role is at work or standing by."""
    stop: threading.Event = field(default_factory=threading.Event)
