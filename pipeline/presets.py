"""Named bundles of student and policy settings. A task file's own keys go on top."""

from typing import Any

NGRAMS = {"kind": "ngrams"}
MINILM = {"kind": "onnx", "model": "Xenova/all-MiniLM-L6-v2"}

DEFAULT_PRESET = "fast"
PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "linear": {"student": {"tiers": [NGRAMS]}},
    "fast": {"student": {"tiers": [NGRAMS, MINILM]}},
}
