"""Loading and running transformers models with PyTorch. Importing this module imports PyTorch."""

from collections.abc import Callable
from typing import Any

import torch
import transformers

from pipeline.arrays import Array
from pipeline.hub import loading
from pipeline.tokens import Ids, in_batches, pad

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH_TOKENS = 16_384 if DEVICE.type == "cuda" else 768
MAX_PADDING = 1 if DEVICE.type == "cuda" else 0.2

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def quick_dtype() -> torch.dtype:
    """bfloat16 where the hardware has it; elsewhere it is emulated, and slower than float32."""
    if DEVICE.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def frozen_dtype(quantise: bool) -> torch.dtype:
    return quick_dtype() if quantise else torch.float32


def is_seq2seq(model: str) -> bool:
    with loading(model):
        return transformers.AutoConfig.from_pretrained(model).is_encoder_decoder


def load(model: str, kind: Any, dtype: torch.dtype, **options: Any) -> tuple[Any, Any]:
    """The tokenizer and the network, ready for inference. Pickled weights are never read."""
    with loading(model):
        tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        network = kind.from_pretrained(model, dtype=dtype, use_safetensors=True, **options)
    return tokenizer, network.to(DEVICE).eval()


def inputs(ids: Ids) -> dict[str, torch.Tensor]:
    padded, mask = (torch.from_numpy(array).to(DEVICE) for array in pad(ids))
    return {"input_ids": padded, "attention_mask": mask}


def mean_pool(states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (states.float() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


@torch.inference_mode()
def run(forward: Callable[[Ids], torch.Tensor], ids: Ids) -> Array:
    return in_batches(lambda batch: forward(batch).float().cpu().numpy(), ids, BATCH_TOKENS, MAX_PADDING)
