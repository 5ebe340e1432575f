"""The common frozen models as int8 graphs for ONNX Runtime. On a CPU they are about twice as quick as in PyTorch."""

import shutil
from typing import Any

from driftcache.features.hub import config_of, has_file
from driftcache.task.student import TierSettings


def _has_gpu() -> bool:
    """PyTorch takes seconds and hundreds of megabytes to import, so it is asked only where NVIDIA's driver is."""
    if not shutil.which("nvidia-smi"):
        return False
    import torch

    return torch.cuda.is_available()


def runs_as_graph(tier: TierSettings, architectures: list[dict[str, Any]]) -> bool:
    """Whether the tier's model has the settings of one of these architectures, and the CPU is the place for it."""
    if not tier.quantise or _has_gpu():
        return False
    config = {"position_embedding_type": "absolute"} | config_of(tier.model, tier.revision)
    known = any(settings.items() <= config.items() for settings in architectures)
    return known and all(has_file(tier.model, name, tier.revision) for name in ("tokenizer.json", "model.safetensors"))
