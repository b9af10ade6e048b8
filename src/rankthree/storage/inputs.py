"""What users pass, as arrays that kernels can read."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array

_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}


def real_array(value: ArrayLike, name: str) -> Array:
    """`value` as native float32, if it was float32, or else float64. Such arrays are not copied."""
    if type(value) is np.ndarray and value.dtype in _FLOATS and value.flags.carray:
        return value
    array = numeric_array(value, name)
    dtype = np.float32 if array.dtype.type is np.float32 else np.float64
    if array.dtype == dtype and is_addressable(array):
        return array
    return array.astype(dtype)


def numeric_array(value: ArrayLike, name: str) -> Array:
    """`value` as an array of real numbers, with masked items as NaN."""
    try:
        if isinstance(value, list | tuple) and value and hasattr(value[0], "_mask"):
            value = np.ma.asarray(value)
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind == "O":
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    if hasattr(value, "_mask") and np.ma.is_masked(value):  # the first test saves importing numpy.ma
        return np.where(np.ma.asarray(value).mask, np.nan, array)
    return array


def is_addressable(array: Array) -> bool:
    """Whether every stride is a whole number of items, which a field of a record array's may not be."""
    flags = array.flags
    return flags.aligned and (flags.forc or not any(stride % array.itemsize for stride in array.strides))


def whole_number(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def check_choice(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
