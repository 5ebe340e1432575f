"""Classify texts with a small local student, and pay an LLM only for those worth it. See `docs/python.md`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftcache.api.classifier import Classifier
    from driftcache.api.student import Student, load
    from driftcache.common.errors import UserError
    from driftcache.common.records import Prediction

__all__ = ["Classifier", "Prediction", "Student", "UserError", "load"]
_MODULES = {
    "Classifier": "api.classifier",
    "Prediction": "common.records",
    "Student": "api.student",
    "UserError": "common.errors",
    "load": "api.student",
}


def __getattr__(name: str) -> Any:
    """Each name is imported when it is first used, so that importing the package does nothing."""
    if name not in _MODULES:
        raise AttributeError(f"module 'driftcache' has no attribute {name!r}")
    return getattr(import_module(f"driftcache.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
