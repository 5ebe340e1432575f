"""A transformers model that is fine-tuned whole: an encoder with a classifier on top, or a seq2seq model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from driftcache.common.arrays import Array, Tensors, cross_entropy, normalise, softmax
from driftcache.features import networks
from driftcache.features.hub import commit_of, version_of
from driftcache.features.prompting import Prompted
from driftcache.features.tokens import Ids, length_sorted_batches, tokenise
from driftcache.learning.base import Lessons
from driftcache.learning.gradient.base import Learner
from driftcache.task.file import Task
from driftcache.task.student import TierSettings

VALIDATION_SHARE = 0.1
STEP_TOKENS = networks.BATCH_TOKENS // 3


class Network(Learner):
    default_learning_rate = 5e-5

    def __init__(self, tier: TierSettings, task: Task) -> None:
        super().__init__(tier, task)
        torch.manual_seed(task.seed)
        self._prompted, self.mixed_precision = None, networks.quick_dtype() == torch.bfloat16
        commit = commit_of(tier.model, tier.revision)
        self._version = version_of(tier.model, commit)
        if networks.is_seq2seq(tier.model, commit):
            question = task.question() if tier.prompt else ""
            self._prompted = Prompted(tier.model, list(task.labels), question, dtype=torch.float32, revision=commit)
            self._prompted.require_distinct_labels()
            self.network = self._prompted.network
        else:
            options = {"num_labels": len(task.labels), "ignore_mismatched_sizes": True}
            kind = AutoModelForSequenceClassification
            self._tokenizer, self.network = networks.load(tier.model, kind, torch.float32, revision=commit, **options)
        self.choose_trainable()
        self.trainable = {name: p for name, p in self.network.named_parameters() if p.requires_grad}
        self._untrained = self.export()
        self._optimiser = self._new_optimiser()

    @property
    def provenance(self) -> str:
        return self._version

    def choose_trainable(self) -> None:
        """Everything is trained, unless a subclass freezes some."""

    def _new_optimiser(self) -> torch.optim.Optimizer:
        rate = self.tier.learning_rate or self.default_learning_rate
        return torch.optim.AdamW(self.trainable.values(), lr=rate, fused=True)

    def _ids(self, texts: Sequence[str]) -> Ids:
        return self._prompted.prompts(texts) if self._prompted else tokenise(self._tokenizer.backend_tokenizer, texts)

    def _logits(self, ids: Ids) -> Any:
        if self._prompted:
            return self._prompted.label_scores(ids)
        return self.network(**networks.inputs(ids)).logits.float()

    def _autocast(self) -> torch.autocast:
        return torch.autocast(networks.DEVICE.type, torch.bfloat16, self.mixed_precision)

    def predict(self, texts: Sequence[str]) -> Array:
        self.network.eval()
        with self._autocast():
            return softmax(networks.run(self._logits, self._ids(texts)).astype(float))

    def step(self, lessons: Lessons) -> None:
        """The batch goes through in pieces of similar length, which saves padding and changes no gradient."""
        self.network.train()
        ids = self._ids(lessons.texts)
        targets, offsets = (
            torch.tensor(array, dtype=torch.float32, device=networks.DEVICE)
            for array in (lessons.targets, np.log(lessons.mixes))
        )
        with self._autocast():
            pieces = list(length_sorted_batches(ids, STEP_TOKENS))
            logits = torch.cat([self._logits([ids[row] for row in piece]) for piece in pieces])
        order = np.concatenate(pieces)
        torch.nn.functional.cross_entropy(logits + offsets[order], targets[order]).backward()
        self._optimiser.step()
        self._optimiser.zero_grad()

    def fit(self, lessons: Lessons) -> None:
        """Stops when the validation loss has not improved for `patience` epochs, and keeps the best epoch."""
        self.restore(self._untrained)
        self._optimiser = self._new_optimiser()
        torch.manual_seed(self.task.seed)
        rng = np.random.default_rng(self.task.seed)
        order, held = rng.permutation(len(lessons)), math.ceil(VALIDATION_SHARE * len(lessons))
        validation, training = lessons[order[:held]], order[held:] if len(order) > held else order
        best, lowest, stale = self._untrained, math.inf, 0
        for _ in range(self.tier.epochs):
            rng.shuffle(training)
            for start in range(0, len(training), self.tier.batch):
                self.step(lessons[training[start : start + self.tier.batch]])
            loss = cross_entropy(
                normalise(self.predict(validation.texts) * validation.mixes), validation.targets
            ).mean()
            best, lowest, stale = (self.export(), loss, 0) if loss < lowest else (best, lowest, stale + 1)
            if stale >= self.tier.patience:
                break
        self.restore(best)

    def export(self) -> Tensors:
        return {name: p.detach().cpu().numpy().copy() for name, p in self.trainable.items()}

    @torch.no_grad()
    def restore(self, tensors: Tensors) -> None:
        for name, parameter in self.trainable.items():
            parameter.copy_(torch.tensor(tensors[name]))
