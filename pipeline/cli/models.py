import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from driftcache.cli import options as shared
from driftcache.common.errors import UserError

if TYPE_CHECKING:
    from driftcache.consumers.serving import Serving
    from driftcache.runtime.snapshots import Snapshot
    from driftcache.task.file import Task


@click.group()
def models() -> None:
    """List, pin, roll back and export models."""


def _serving(task: "Task") -> "Serving":
    from driftcache.consumers.serving import Serving
    from driftcache.runtime.kafka.ports import connect

    return Serving(task, connect(task).store)


def _current(serving: "Serving") -> "Snapshot":
    if model := serving.model:
        return model
    raise UserError("the trainer has not published a model yet")


def _pin(task: "Task", serving: "Serving", model: "Snapshot") -> None:
    from driftcache.consumers.fitting import signature

    if model.manifest.student != signature(task):
        raise UserError(f"that model was made for another student: {model.manifest.student}")
    serving.pin(model, time.time())
    click.echo(f"Agents serve model {model.manifest.version} until `driftcache models unpin`.")


@models.command("list")
@shared.on_a_task
def list_models(task: "Task") -> None:
    """Show the models that are kept: one from every ten minutes of training, and the latest."""
    from driftcache.cli.terminal import print_rows
    from driftcache.common.text import utc

    serving = _serving(task)
    manifests = {manifest.version: manifest for manifest in serving.kept()}
    notes = {}
    if serving.model:
        current = serving.model.manifest
        manifests[current.version], notes[current.version] = current, "pinned" if serving.pinned else "serving"
    rows = [[str(v), utc(m.created_at), f"{m.examples:,}", notes.get(v, "")] for v, m in sorted(manifests.items())]
    print_rows([["version", "created", "labels learned", ""], *rows])


@models.command()
@shared.on_a_task
@click.argument("version", type=click.IntRange(1), required=False)
def pin(task: "Task", version: int | None) -> None:
    """Serve VERSION, or the current model, whatever the trainer publishes next."""

    serving = _serving(task)
    current = _current(serving)
    _pin(task, serving, serving.find(version) if version else current)


@models.command()
@shared.on_a_task
def unpin(task: "Task") -> None:
    """Serve the trainer's latest model again."""

    _serving(task).pin(None, time.time())
    click.echo("Agents serve the trainer's latest model.")


@models.command()
@shared.on_a_task
def rollback(task: "Task") -> None:
    """Pin the last long-kept model before the one that is serving."""

    serving = _serving(task)
    current = _current(serving).manifest.version
    earlier = [manifest.version for manifest in serving.kept() if manifest.version < current]
    if not earlier:
        raise UserError(f"no model before {current} is kept")
    _pin(task, serving, serving.find(earlier[-1]))


@models.command()
@shared.on_a_task
@click.argument("file", type=shared.FILE)
@click.option("--version", type=click.IntRange(1), help="[default: the serving one]")
def export(task: "Task", file: Path, version: int | None) -> None:
    """Write a model to FILE, as safetensors. `driftcache.load` and `driftcache classify --model` read it."""
    from driftcache.api.student import exported
    from driftcache.cli.terminal import write_file
    from driftcache.runtime.kafka.ports import connect

    serving = _serving(task)
    current = _current(serving)
    model = serving.find(version) if version else current
    write_file(file, exported(task, connect(task), model))
    click.echo(f"Wrote model {model.manifest.version} to {file}.")
