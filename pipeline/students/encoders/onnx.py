"""A sentence encoder on ONNX Runtime, mean-pooled."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.arrays import Array, unit_rows
from pipeline.cores import usable_cores
from pipeline.hub import loading, model_file
from pipeline.students.encoders.base import Encoder
from pipeline.tokens import MAX_CHARACTERS, MAX_TOKENS, length_sorted_batches, pad

BATCH_TOKENS = 256
"""Small enough for a batch's activations to stay in a core's cache."""
MAX_PADDING = 0.06


class OnnxEncoder(Encoder):
    """Each core runs whole batches, which is quicker than all cores sharing each one."""

    @property
    def identity(self) -> str:
        return f"{super().identity} {self.tier.file} by row"

    @cached_property
    def _model(self) -> tuple[Any, Any, ThreadPoolExecutor]:
        import onnxruntime
        from tokenizers import Tokenizer

        from pipeline.students.encoders.row_scales import with_row_scales

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_mem_pattern = False  # Batches seldom have the same shape twice.
        with loading(self.tier.model):
            tokenizer = Tokenizer.from_file(str(model_file(self.tier.model, "tokenizer.json")))
            graph = with_row_scales(model_file(self.tier.model, self.tier.file))
            session = onnxruntime.InferenceSession(graph, options)
        tokenizer.no_padding()
        tokenizer.enable_truncation(MAX_TOKENS)
        return tokenizer, session, ThreadPoolExecutor(usable_cores())

    def encode(self, texts: Sequence[str]) -> Array:
        tokenizer, session, pool = self._model
        ids = [row.ids for row in tokenizer.encode_batch_fast([text[:MAX_CHARACTERS] for text in texts])]
        wanted = [node.name for node in session.get_inputs()]

        def pooled(batch: list[int]) -> Array:
            padded, mask = pad([ids[row] for row in batch])
            feed = {"input_ids": padded, "attention_mask": mask, "token_type_ids": np.zeros_like(padded)}
            states = session.run(None, {name: feed[name] for name in wanted})[0]
            return (mask[:, None, :].astype(np.float32) @ states)[:, 0]

        batches = list(length_sorted_batches(ids, BATCH_TOKENS, MAX_PADDING))
        return unit_rows(np.concatenate(list(pool.map(pooled, batches))))[np.argsort(np.concatenate(batches))]
