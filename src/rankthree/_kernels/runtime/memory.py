"""Arrays in the few numba types that kernels take, so that each kernel is compiled once per dtype."""

import ctypes
import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .cache import CACHE_LINE
from .jit import Array


def flatten(array: Array) -> tuple[Array, int, tuple[int, ...]]:
    """The memory under `array` as a read-only 1-D view, the index of its first item, and its strides.

    Every layout then has one numba type, and so shares one compiled kernel. Nothing is copied.
    """
    strides = tuple(stride // array.itemsize for stride in array.strides)
    if array.flags.c_contiguous:
        data, origin = array.reshape(-1), 0
    else:
        reaches = [(length - 1) * stride for length, stride in zip(array.shape, strides, strict=True)]
        origin = -sum(reach for reach in reaches if reach < 0)
        ascending = array[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
        data = as_strided(ascending, (sum(map(abs, reaches)) + 1,), (array.itemsize,))
    data.flags.writeable = False
    return data, origin, strides


def frozen(array: Array, dtype: Any = np.float64) -> Array:
    """A C-ordered, read-only view or copy: the one type in which kernels take a small input."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line; NumPy's own alignment would split every other vector load."""
    size, spare = math.prod(shape), CACHE_LINE // 4
    raw = np.zeros(size + spare, dtype)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE // raw.itemsize
    return raw[start : start + size].reshape(shape)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
