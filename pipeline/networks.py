"""Loading and running transformers models with PyTorch. Importing this module imports PyTorch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from pipeline.arrays import Array
from pipeline.hub import loading
from pipeline.tokens import MAX_CHARACTERS, MAX_TOKENS, length_sorted_batches, pad

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH_TOKENS = 16_384 if DEVICE.type == "cuda" else 768
MAX_PADDING = 1 if DEVICE.type == "cuda" else 0.2
Ids = Sequence[Sequence[int]]

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def quick_dtype() -> torch.dtype:
    """bfloat16 where the hardware has it; elsewhere it is emulated, and slower than float32."""
    if DEVICE.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def is_seq2seq(model: str) -> bool:
    with loading(model):
        return transformers.AutoConfig.from_pretrained(model).is_encoder_decoder


def load(model: str, kind: Any, dtype: torch.dtype, **options: Any) -> tuple[Any, Any]:
    """The tokenizer and the network, ready for inference. Pickled weights are never read."""
    with loading(model):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        network = kind.from_pretrained(model, dtype=dtype, use_safetensors=True, **options)
    return tokenizer, network.to(DEVICE).eval()


def tokenise(tokenizer: Any, texts: Sequence[str], **options: Any) -> list[list[int]]:
    cut = [text[:MAX_CHARACTERS] for text in texts]
    return tokenizer(cut, truncation=True, max_length=MAX_TOKENS, **options)["input_ids"]


def inputs(ids: Ids) -> dict[str, torch.Tensor]:
    padded, mask = (torch.from_numpy(array).to(DEVICE) for array in pad(ids))
    return {"input_ids": padded, "attention_mask": mask}


def mean_pool(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (states.float() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


@torch.inference_mode()
def in_batches(forward: Callable[[Ids], torch.Tensor], ids: Ids) -> Array:
    """`forward` over length-sorted batches, with the rows back in their first order."""
    batches = list(length_sorted_batches(ids, BATCH_TOKENS, MAX_PADDING))
    rows = torch.cat([forward([ids[row] for row in batch]).float().cpu() for batch in batches])
    return rows.numpy()[np.argsort(np.concatenate(batches))]
