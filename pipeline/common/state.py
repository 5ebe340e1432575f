"""How a part gives its state as tensors, and takes it back."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import numpy as np
from scipy.sparse import csr_array

from driftcache.common.arrays import Array, Tensors, nest, unnest

T = TypeVar("T")
Kept = Annotated[T, "kept"]
"""Marks an attribute of a `Stateful` as part of its state."""


class Stateful:
    """A part that can be saved. A fresh part that takes the state back goes on as the saved one would have.

    An attribute that is annotated `Kept[...]` may be an array, a number, a random generator, another `Stateful`, a
    list of those parts, or anything that msgspec can decode by that annotation. Settings are not state.

    >>> class Counter(Stateful):
    ...     seen: Kept[int] = 0
    >>> old, new = Counter(), Counter()
    >>> old.seen = 3
    >>> new.restore(old.state())
    >>> new.seen
    3
    """

    stored_as: ClassVar[Mapping[str, str]] = {}
    """Stored names that differ from the attribute's. With "", a part's tensors get no prefix."""

    def state(self) -> Tensors:
        """A copy, which later changes to the part leave alone."""
        state: Tensors = {}
        for attribute, name, kind in self._kept():
            value = getattr(self, attribute)
            if _holds_parts(kind):
                for prefix, part in _parts(name, value):
                    state |= nest(prefix, part.state()) if prefix else part.state()
            else:
                state[name] = _to_tensor(value, kind)
        return state

    def restore(self, state: Tensors) -> None:
        """What the state lacks stays as it is, and what the part does not know is ignored."""
        for attribute, name, kind in self._kept():
            value = getattr(self, attribute)
            if _holds_parts(kind):
                for prefix, part in _parts(name, value):
                    if own := unnest(prefix, state) if prefix else state:
                        part.restore(own)
            elif name in state:
                setattr(self, attribute, _from_tensor(state[name], kind, value))

    @classmethod
    @cache
    def _kept(cls) -> list[tuple[str, str, Any]]:
        """Each kept attribute, with its stored name and its type."""
        return [
            (attribute, cls.stored_as.get(attribute, attribute.lstrip("_")), get_args(hint)[0])
            for attribute, hint in get_type_hints(cls, include_extras=True).items()
            if get_origin(hint) is Annotated and "kept" in hint.__metadata__
        ]


def _holds_parts(kind: Any) -> bool:
    return any(Stateful in getattr(inner, "__mro__", ()) for inner in (kind, *get_args(kind)))


def _parts(name: str, value: Any) -> list[tuple[str, Stateful]]:
    if isinstance(value, list):
        return [(f"{name}{number}", part) for number, part in enumerate(value)]
    return [] if value is None else [(name, value)]


def _to_tensor(value: Any, kind: Any) -> Array:
    if kind == Array:
        return value.copy()
    if kind in (int, float, bool):
        return np.array([value], kind)
    if kind is np.random.Generator:
        return np.frombuffer(json.dumps(value.bit_generator.state).encode(), np.uint8)
    return np.frombuffer(msgspec.msgpack.encode(value, enc_hook=_pack), np.uint8)


def _from_tensor(tensor: Array, kind: Any, present: Any) -> Any:
    if kind == Array:
        return tensor.copy()
    if kind in (int, float, bool):
        return tensor.item()
    if kind is np.random.Generator:
        present.bit_generator.state = json.loads(tensor.tobytes())
        return present
    value = msgspec.msgpack.decode(tensor.tobytes(), type=kind, dec_hook=_unpack)
    if not isinstance(present, dict):
        return value
    present.clear()  # Filled in place, so that a bounded mapping stays one.
    present.update(value)
    return present


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, csr_array):
        return value.shape, value.data, value.indices, value.indptr
    order = "F" if np.isfortran(value) else "C"  # The layout decides how a matrix product rounds.
    return value.dtype.str, value.shape, order, value.tobytes(order)


def _unpack(kind: Any, packed: Any) -> Any:
    if kind is csr_array:
        shape, *arrays = packed
        return csr_array(tuple(_unpack(Array, array) for array in arrays), tuple(shape))
    dtype, shape, order, data = packed
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy(order)
