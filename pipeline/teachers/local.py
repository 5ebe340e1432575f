"""A transformers model on this machine, seq2seq or causal."""

import threading

from driftcache.features import networks
from driftcache.features.prompting import Prompted
from driftcache.task.file import Task
from driftcache.teachers.base import Attempt, Teacher


class LocalTeacher(Teacher):
    """Scores the labels instead of writing freely, so its answer is always a label, and soft."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.require("model")
        options = "".join(f"\n- {text}" for text in task.label_texts())
        question = f"\n\n{task.instruction}\nOptions:{options}\nAnswer:"
        self._model = Prompted(self.settings.model, self.labels.names, question, networks.quick_dtype())
        self._model.require_distinct_labels()
        self._one_at_a_time = threading.Lock()

    def call(self, event_id: str, text: str) -> Attempt:
        with self._one_at_a_time:
            scores = networks.run(self._model.label_scores, self._model.prompts([text]))
        return Attempt(dict(zip(self.labels.names, scores[0].tolist(), strict=True)), cost=self.price_per_call)
