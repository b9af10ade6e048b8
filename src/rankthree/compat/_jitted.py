"""The NumPy drop-ins in users' `@njit` code, where the originals are numba's own versions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.lstsq.singular import UNCLEAR, solve_by_svd
from .._kernels.runtime.jit import Array
from .._kernels.runtime.overloads import array_ndim, has_dtype, jitable
from .._kernels.runtime.raw import FLOAT64
from ..linalg.jitted import address
from ._least_squares import FEW_COLUMNS, FEW_SIDES

EPSILON = 2.0**-52

_solve_by_svd = solve_by_svd.serial


def lstsq(a: Any, b: Any, rcond: Any = -1.0) -> Callable[..., Any]:
    if not (has_dtype(a, "float64") and has_dtype(b, "float64") and array_ndim(a, "a", 2) == 2):
        return lambda a, b, rcond=-1.0: np.linalg.lstsq(a, b, rcond)

    def solve(a: Any, b: Any, rcond: Any = -1.0) -> Any:
        (m, n), k = a.shape, b.size // max(len(b), 1)
        if len(b) == m >= n and 0 < n <= FEW_COLUMNS and 0 < k <= FEW_SIDES and rcond < 0.5:
            x, rss, s, rank = _solve(a, b, k, 2 * max(rcond, 0.0) + 1000 * EPSILON)
            if rank != UNCLEAR:
                return x.reshape((n, *b.shape[1:])), rss[: k * (m > n)].copy(), rank, s
        x_found, rss, rank, s = np.linalg.lstsq(a, b, rcond)
        return np.ascontiguousarray(x_found), np.ascontiguousarray(rss), rank, s

    return solve


@jitable
def _solve(a: Array, b: Array, k: int, ratio: float) -> tuple[Array, Array, Array, Any]:
    m, n = a.shape
    out = np.empty((1, n, k)), np.empty((1, k)), np.empty((1, n)), np.empty(1, np.int32)
    matrix, sides = (
        (address(a), FLOAT64, a.strides[0], a.strides[1], 0),
        (address(b), FLOAT64, b.strides[0], b.strides[-1], 0),
    )
    _solve_by_svd(0, 1, matrix, sides, m, (-1.0, ratio), out)
    return out[0][0], out[1][0], out[2][0], out[3][0]


def pinv(a: Any, rcond: Any = 1e-15) -> Callable[..., Any]:
    return lambda a, rcond=1e-15: np.linalg.pinv(a, rcond)
