"""A seq2seq model that is asked the task's question. Its features are the state it would answer from."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pipeline.arrays import Array
from pipeline.errors import UserError
from pipeline.students.encoders.base import Encoder

if TYPE_CHECKING:
    from pipeline.prompting import Prompted


class PromptedEncoder(Encoder):
    prompted = True

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.task.question()}"

    @cached_property
    def _model(self) -> "Prompted":
        from pipeline import networks
        from pipeline.prompting import Prompted

        if not networks.is_seq2seq(self.tier.model):
            raise UserError(f"a prompted tier needs a seq2seq model, and {self.tier.model!r} is not one")
        return Prompted(self.tier.model, list(self.task.labels), self.task.question(), networks.quick_dtype())

    def encode(self, texts: Sequence[str]) -> Array:
        from pipeline import networks

        model = self._model

        def first_state(prompts: networks.Ids) -> Any:
            batch = networks.inputs(prompts)
            return model.network.get_decoder()(
                input_ids=model.decoder_start(len(prompts)),
                encoder_hidden_states=model.network.get_encoder()(**batch).last_hidden_state,
                encoder_attention_mask=batch["attention_mask"],
                use_cache=False,
            ).last_hidden_state[:, 0]

        return networks.in_batches(first_state, model.prompts(texts))

    def label_vectors(self) -> Array:
        first_tokens = [prefix[0] for prefix in self._model.prefixes]
        return self._model.network.get_output_embeddings().weight[first_tokens].detach().float().cpu().numpy().T
