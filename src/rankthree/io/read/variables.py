"""`Variable`: a named array of a file, known by its shape so that nothing is loaded unchecked."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array


class Variable(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], Any]
    item_size: int = 8  # once it is loaded and made floats
    in_place: bool = False  # whether `load` leaves the data on disk
    flaw: str = ""  # why it cannot hold coordinates

    @classmethod
    def of(cls, array: Array) -> "Variable":
        return cls(array.shape, lambda: array)


Variables = dict[str, Variable]


def variables_in(name: str, shape: tuple[int, ...], dtype: np.dtype[Any], load: Callable[[], Any]) -> Variables:
    """One array, or each field of a structured one."""
    if dtype.names is None:
        return {name: Variable(shape, load, 4 if dtype.type is np.float32 else max(dtype.itemsize, 8))}
    whole, size = functools.cache(load), max(dtype.itemsize, 8)

    def load_field(field: str) -> Any:
        return whole()[field]

    return {
        f"{name}/{field}": Variable(shape + dtype[field].shape, functools.partial(load_field, field), size)
        for field in dtype.names
    }
