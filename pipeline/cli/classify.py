from pathlib import Path
from typing import TYPE_CHECKING

import click

from driftcache.cli import options as shared
from driftcache.common.errors import UserError

if TYPE_CHECKING:
    from driftcache.task.file import Task


@click.command()
@shared.on_a_task
@click.argument("texts", nargs=-1)
@click.option("--model", "model_file", type=shared.FILE, help="An exported model. No broker is needed then.")
@click.option("--json", "as_json", is_flag=True)
def classify(task: "Task", texts: tuple[str, ...], model_file: Path | None, as_json: bool) -> None:
    """Try TEXTS, or the lines of standard input, on the current model. The teacher is not called."""
    from driftcache.cli.terminal import show_prediction
    from driftcache.common.arrays import normalise
    from driftcache.common.records import NOT_SELECTED, Prediction
    from driftcache.consumers.serving import Serving
    from driftcache.learning import make_student
    from driftcache.runtime.kafka.ports import connect
    from driftcache.runtime.snapshots import Snapshot

    model, student = (
        Snapshot.from_file(model_file) if model_file else Serving(task, connect(task).store).model,
        make_student(task),
    )
    if model:
        if (tensors := model.tensors_for(student)) is None:
            raise UserError(f"the model was made for another student: {model.manifest.student}")
        student.restore(tensors)
    names, version = list(task.labels), model.manifest.version if model else 0
    for text in filter(None, map(str.strip, texts or click.get_text_stream("stdin"))):
        text = text.encode(errors="replace").decode()
        guesses = student.guess([text], normalise(task.label_set.vector(dict.fromkeys(names, 1))))
        (row,), tier = guesses.probabilities, student.tier_names[guesses.tier[0]]
        label = int((row * task.costs()).argmax())
        answer = Prediction(
            text[:200], names[label], round(float(row[label]), 4), "student", NOT_SELECTED, version, tier
        )
        show_prediction(answer, as_json)
