"""The catalogue of metrics. No label ever holds an event's text or id."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.registry import Collector

from pipeline.records import REASONS

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
M = TypeVar("M", Counter, Gauge, Histogram)

disable_created_metrics()


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    roles: tuple[str, ...]
    labels: tuple[str, ...]
    meaning: str


class Metrics(Collector):
    """One role's metrics. Every series also carries the labels `task` and `role`."""

    def __init__(self, task: str, role: str) -> None:
        self._common, self._registry = {"task": task, "role": role}, CollectorRegistry()
        self.catalogue: list[Entry] = []
        ProcessCollector(registry=self._registry)
        add = self._add

        self.predictions = add(Counter, "predictions_total", "agent teacher", "Predictions sent.", "source reason")
        self.latency_seconds = add(
            Histogram, "latency_seconds", "agent teacher", "From an event's timestamp to its prediction.", "path"
        )
        self.lag_events = add(Gauge, "lag_events", "agent", "Events waiting on this agent's partitions.")
        self.dead_letters = add(Counter, "dead_letters_total", "agent", "Unreadable events.")
        self.student_errors = add(Counter, "student_errors_total", "agent", "Batches on which the student raised.")
        self.drift_alarms = add(Counter, "drift_alarms_total", "agent", "Drift alarms.", "kind")
        self.model_version = add(Gauge, "model_version", "agent trainer", "The model served, or last published.")
        self.teacher_calls = add(Counter, "teacher_calls_total", "teacher", "Calls made to the teacher.")
        self.budget_spent_calls = add(
            Gauge, "budget_spent_calls", "teacher", "Calls on the ledger in the current period.", "period"
        )
        self.budget_limit_calls = add(Gauge, "budget_limit_calls", "teacher", "The cap on calls.", "period")
        self.scored = add(Counter, "scored_total", "monitor", "Predictions that feedback has judged.", "result")

        _touch(self.predictions, [(source, reason) for source in REASONS for reason in REASONS[source]])
        _touch(self.drift_alarms, [("label_mix",)])
        _touch(self.scored, [("right",), ("wrong",)])

    def _add(self, kind: type[M], name: str, roles: str, meaning: str, labels: str = "") -> M:
        entry = Entry(f"driftcache_{name}", kind.__name__.lower(), tuple(roles.split()), tuple(labels.split()), meaning)
        self.catalogue.append(entry)
        options: dict[str, Any] = {"buckets": SECONDS} if kind is Histogram else {}
        registry = self._registry if self._common["role"] in entry.roles else None
        return kind(entry.name, meaning, entry.labels, registry=registry, **options)

    def collect(self) -> Iterator[Metric]:
        for family in self._registry.collect():
            family.samples = [sample._replace(labels=sample.labels | self._common) for sample in family.samples]
            yield family


def _touch(metric: Counter | Histogram, series: Iterable[Sequence[str]]) -> None:
    """A series must exist at zero, or Prometheus misses its first increase."""
    for values in series:
        metric.labels(*values)
