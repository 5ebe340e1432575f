"""Any transformers text encoder, mean-pooled."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pipeline.arrays import Array, unit_rows
from pipeline.students.encoders.base import Encoder


class PooledEncoder(Encoder):
    @cached_property
    def _model(self) -> tuple[Any, Any]:
        from transformers import AutoModel

        from pipeline import networks

        tokenizer, network = networks.load(self.tier.model, AutoModel, networks.quick_dtype())
        return tokenizer, network.get_encoder() if network.config.is_encoder_decoder else network

    def encode(self, texts: Sequence[str]) -> Array:
        from pipeline import networks

        tokenizer, network = self._model

        def pooled(ids: networks.Ids) -> Any:
            batch = networks.inputs(ids)
            return networks.mean_pool(network(**batch).last_hidden_state, batch["attention_mask"])

        return unit_rows(networks.in_batches(pooled, networks.tokenise(tokenizer, texts)))
