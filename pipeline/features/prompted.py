"""A seq2seq model that is asked the task's question. Its features are the state it would answer from."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from driftcache.common.arrays import Array
from driftcache.common.errors import UserError
from driftcache.features.frozen import FrozenNetwork
from driftcache.features.tokens import Prompt


class PromptedEncoder(FrozenNetwork):
    prompted = True
    architectures: ClassVar = [{"model_type": "t5", "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}]

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.prompt}"

    def load(self) -> tuple[Prompt, Any]:
        name = self.tier.model
        if self.as_graph:
            from driftcache.features.graphs.t5 import T5

            graph = T5(name, self.commit)
            return graph.prompt(self.prompt), graph
        from driftcache.features import networks
        from driftcache.features.prompting import Prompted

        if not networks.is_seq2seq(name, self.commit):
            raise UserError(f"a prompted tier needs a seq2seq model, and {name!r} is not one")
        dtype = networks.frozen_dtype(self.tier.quantise)
        model = Prompted(name, [], self.prompt, dtype=dtype, revision=self.commit)
        return model.prompts, model

    def encode(self, texts: Sequence[str]) -> Array:
        with self.loaded() as (prompts, model):
            return model.first_states(prompts(texts))

    def label_vectors(self, labels: Mapping[str, str]) -> Array:
        with self.loaded() as (prompts, model):
            return model.output_vectors([(prompts.ids(name.replace("_", " ")) or [0])[0] for name in labels]).T
