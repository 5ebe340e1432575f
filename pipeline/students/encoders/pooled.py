"""Any transformers text encoder, mean-pooled."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar

from pipeline.arrays import Array, unit_rows
from pipeline.hub import load_tokenizer
from pipeline.students.encoders.frozen import FrozenNetwork
from pipeline.tokens import Ids, tokenise


class PooledEncoder(FrozenNetwork):
    architectures: ClassVar = [
        {"model_type": kind, "hidden_act": "gelu", "position_embedding_type": "absolute"} for kind in ("bert", "mpnet")
    ]

    @cached_property
    def _model(self) -> tuple[Any, Callable[[Ids], Array]]:
        if self.as_graph:
            from pipeline.graphs.bert import Bert

            return load_tokenizer(self.tier.model), Bert(self.tier.model)
        from transformers import AutoModel

        from pipeline import networks

        tokenizer, network = networks.load(self.tier.model, AutoModel, networks.frozen_dtype(self.tier.quantise))
        encoder = network.get_encoder() if network.config.is_encoder_decoder else network

        def pooled(ids: Ids) -> Any:
            batch = networks.inputs(ids)
            return networks.mean_pool(encoder(**batch).last_hidden_state, batch["attention_mask"])

        return tokenizer.backend_tokenizer, lambda ids: networks.run(pooled, ids)

    def encode(self, texts: Sequence[str]) -> Array:
        tokenizer, network = self._model
        return unit_rows(network(tokenise(tokenizer, texts)))
