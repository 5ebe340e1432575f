"""Where a task stands, read from its topics alone."""

import time
from collections.abc import Iterator
from typing import Any

from pipeline.cli.terminal import utc
from pipeline.evaluation.tables import percent
from pipeline.streaming.follower import Follower
from pipeline.streaming.history import RECALLED, recent_alarms, recent_outcomes
from pipeline.streaming.ledger import Ledger, windows
from pipeline.streaming.serving import Serving
from pipeline.streaming.topics import Topics, require_topics
from pipeline.task import Task


def _lag(task: Task, topic: str, role: str) -> int | None:
    log = Follower(task, topic)
    done = log.committed(role)
    if role == "agent" and task.input.skips_history and not done:
        return None
    return sum(high - max(done.get(partition, low), low) for partition, (low, high) in log.bounds().items())


def _shadow(task: Task) -> dict[str, float] | None:
    answered = [outcome for outcome in recent_outcomes(task, RECALLED) if outcome.label and outcome.calls]
    spared = [outcome for outcome in answered if outcome.request.shadow]
    if not spared:
        return None
    return {
        "events": len(answered),
        "calls_saved": len(spared) / len(answered),
        "money_saved": sum(outcome.cost for outcome in spared),
        "agreement": 1 - sum(outcome.label != outcome.request.student.label for outcome in spared) / len(answered),
    }


def standing(task: Task) -> dict[str, Any]:
    require_topics(task)
    topics, ledger, serving = Topics.of(task), Ledger(task), Serving(task)
    queues = {"agent": topics.events, "teacher": topics.teacher_requests, "trainer": topics.teacher_labels}
    manifest = serving.model and serving.model.manifest
    return {
        "lag": {role: _lag(task, topic, role) for role, topic in queues.items()},
        "predictions": Follower(task, topics.predictions).written(),
        "dead_letters": Follower(task, topics.dead_letters).written(),
        "budget": [
            {"period": period, "unit": unit, "spent": ledger.spent(window, unit), "limit": caps.get(period)}
            for period, (window, _) in windows(time.time()).items()
            for unit, caps in ledger.caps.items()
            if period in caps or (period == "total" and (unit == "calls" or ledger.spent(window, unit)))
        ],
        "model": manifest
        and {
            "version": manifest.version,
            "labels_learned": manifest.lessons,
            "created": utc(manifest.created_at),
            "pinned": bool(serving.pinned),
        },
        "alarms": [{"time": utc(at), "kind": a.kind, "message": a.message} for at, a in recent_alarms(task, 5)],
        "shadow": _shadow(task) if task.shadow else None,
    }


def standing_rows(figures: dict[str, Any]) -> Iterator[list[str]]:
    lags = (f"{role} {'not started' if lag is None else f'{lag:,}'}" for role, lag in figures["lag"].items())
    yield ["lag", ", ".join(lags)]
    yield ["predictions", f"{figures['predictions']:,}"]
    yield ["dead letters", f"{figures['dead_letters']:,}"]
    for line in figures["budget"]:
        limit = "" if line["limit"] is None else f" of {line['limit']:,.10g}"
        yield [f"{line['unit']}, {line['period']}", f"{round(line['spent'], 6):,.10g}{limit}"]
    if model := figures["model"]:
        pinned = ", pinned" if model["pinned"] else ""
        yield [
            "model",
            f"version {model['version']}{pinned}, from {model['labels_learned']:,} labels, {model['created']}",
        ]
    else:
        yield ["model", "none yet: answers are zero-shot"]
    if shadow := figures["shadow"]:
        saved = f"{percent(shadow['calls_saved'])} of the last {shadow['events']:,} calls"
        saved += f" ({shadow['money_saved']:.4f} in money)"
        yield ["shadow", f"would have saved {saved}, at an agreement of {percent(shadow['agreement'])}"]
    for alarm in figures["alarms"]:
        yield ["alarm", f"{alarm['time']} {alarm['message']}"]
