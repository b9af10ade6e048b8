"""`lstsq` and `transform` as users' own `@njit` code gets them: on the calling thread, so that they suit a `prange`.

The public functions here take the arguments' types, and return the function to compile.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.dense.transform import transform_points
from .._kernels.lstsq.by_rows import by_rows
from .._kernels.lstsq.gather import Operand
from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.lstsq.problems import NO_RIDGE, NO_WEIGHTS, Batch
from .._kernels.runtime.jit import Array
from .._kernels.runtime.overloads import array_ndim, has_dtype, is_none, jitable
from .._kernels.runtime.raw import kind_of
from .._kernels.runtime.simd import LANES
from .._kernels.status import Status
from .problems import NO_ROWS, NOT_FINITE

CHUNK = 48  # vectors of rows

_by_rows, _transform_points = by_rows.serial, transform_points.serial


class Fit(NamedTuple):
    x: Array
    rss: Any
    rank: Any
    status: Any
    ok: Any


def lstsq(
    A: Any,
    b: Any,
    method: Any = "qr",
    weights: Any = None,
    rcond: Any = None,
    refine: Any = False,
    nan_policy: Any = "propagate",
) -> Callable[..., Fit]:
    axes = max(
        array_ndim(A, "A", 2) - 2,
        array_ndim(b, "b", 1) - 1,
        0 if is_none(weights) else array_ndim(weights, "weights", 1) - 1,
    )
    dtype = np.float32 if has_dtype(A, "float32") and has_dtype(b, "float32") else np.float64
    epsilon, weighted = 2.0**-23 if has_dtype(A, "float32") else 2.0**-52, not is_none(weights)

    def solve(
        A: Any,
        b: Any,
        method: Any = "qr",
        weights: Any = None,
        rcond: Any = None,
        refine: Any = False,
        nan_policy: Any = "propagate",
    ) -> Fit:
        if nan_policy != "propagate" and nan_policy != "omit":
            raise ValueError('in compiled code, nan_policy must be "propagate" or "omit"')
        omit, w = nan_policy == "omit", np.ones(A.shape[-2]) if weights is None else weights
        if b.shape[-1] != A.shape[-2] or w.shape[-1] != A.shape[-2] or A.shape[-1] == 0:
            raise ValueError("A must have shape (..., m, n) with n > 0, and b and weights (..., m)")
        rows, options = np.broadcast_shapes(A.shape[:-1], b.shape, w.shape), _options(A, epsilon, method, rcond, refine)
        arrays = np.broadcast_to(A, rows + A.shape[-1:]), np.broadcast_to(b, rows), np.broadcast_to(w, rows)
        x, rss, rank, status = _solve_all(arrays[0], arrays[1], arrays[2], weighted or omit, omit, options)
        return _as_fit(x.astype(dtype).reshape(rows[:-1] + A.shape[-1:]), rss.astype(dtype), rank, status)

    _as_fit = _as_batch if axes else _as_single
    return solve


@jitable
def _options(a: Array, epsilon: float, method: str, rcond: float | None, refine: bool) -> Options:
    if method != "qr" and method != "normal":
        raise ValueError('method must be "qr" or "normal"')
    m, n = a.shape[-2:]
    default = 4 * 2.0**-52 * max(min(m, n), np.sqrt(max(m, n)))
    rounding = max(default, 4 * epsilon * min(m, n))
    cutoff = default if rcond is None else float(rcond)
    if not 0 <= cutoff < 1:
        raise ValueError("rcond must be at least 0 and below 1")
    return Options(method == "normal" and not refine, bool(refine), max(cutoff, 2.0**-52), rounding)


@jitable
def _solve_all(a: Array, b: Array, w: Array, weighted: bool, omit: bool, options: Options) -> tuple[Array, ...]:
    """The arrays have one batch shape. As arguments, they outlive the kernel's use of their addresses."""
    (m, n), size, axes = a.shape[-2:], 1, np.empty((b.ndim - 1, 5), np.int64)
    for k in range(len(axes) - 1, -1, -1):
        axes[k, 0], axes[k, 1], axes[k, 2], axes[k, 3], axes[k, 4] = (
            a.strides[k],
            b.strides[k],
            w.strides[k],
            size,
            a.shape[k],
        )
        size *= a.shape[k]
    matrix, side = Operand(kind_of(a), a.strides[-2], a.strides[-1]), Operand(kind_of(b), b.strides[-1], 0)
    weights = Operand(kind_of(w) if weighted else NO_WEIGHTS, w.strides[-1], 0)
    batch = Batch(matrix, side, weights, axes, size, m, n, 1, 1, 0, 1, min(m // LANES + 1, CHUNK), int(omit), NO_RIDGE)
    x, rss, rank, status = np.empty(size * n), np.empty(size), np.empty(size, np.int64), np.empty(size, np.int8)
    singles, matrices = np.empty(0, np.float32), np.empty((0, 0, 0))
    status.fill(PENDING)
    out = Outputs(x, rss, singles, singles, rank, status, matrices, np.empty(0), matrices)
    _by_rows(0, 1, batch, (address(a), address(b), address(w)), 0, options, out, matrices)
    return x, rss, rank, status


@jitable
def _as_single(x: Array, rss: Array, rank: Array, status: Array) -> Fit:
    if status[0] == Status.DEGENERATE:
        raise ValueError(NO_ROWS)
    if status[0] == Status.NOT_FINITE:
        raise ValueError(NOT_FINITE)
    return Fit(x, rss[0], rank[0], status[0], True)


@jitable
def _as_batch(x: Array, rss: Array, rank: Array, status: Array) -> Fit:
    shape = x.shape[:-1]
    return Fit(
        x,
        rss.reshape(shape),
        rank.reshape(shape),
        status.reshape(shape),
        status.reshape(shape) <= Status.RANK_DEFICIENT.value,
    )


def transform(H: Any, points: Any, out: Any = None) -> Callable[..., Array]:
    sets, single = array_ndim(H, "H", 2) > 2, array_ndim(points, "points", 1) == 1
    dtype = np.float32 if has_dtype(points, "float32") else np.float64

    def apply(H: Any, points: Any, out: Any = None) -> Array:
        after, before = H.shape[-2] - 1, H.shape[-1] - 1
        if min(after, before) < 1 or (after, before) == (1, 2) or points.shape[-1] != before:
            raise ValueError("H must have shape (..., E+1, D+1) but not 2×3, and points (..., N, D) or (D,)")
        picks, shape = _picks(H.shape[:-2], points.shape[:-2])
        result = np.empty(shape + points.shape[-2:-1] + (after,), dtype)
        count = 1 if single else points.shape[-min(points.ndim, 2)]
        _map(
            np.ascontiguousarray(np.asarray(H, np.float64)),
            np.ascontiguousarray(np.asarray(points, dtype)),
            count,
            picks,
            result,
        )
        if out is None:
            return result
        out[...] = result
        return out

    _picks = _broadcast_picks if sets else _each_set
    return apply


@jitable
def _each_set(_: tuple[()], sets: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    picks = np.zeros((2, _product(sets)), np.int64)
    for k in range(picks.shape[1]):
        picks[1, k] = k
    return picks, sets


@jitable
def _broadcast_picks(matrices: tuple[int, ...], sets: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    shape = np.broadcast_shapes((*matrices, 1), (*sets, 1))
    first = np.broadcast_to(np.arange(_product(matrices)).reshape((*matrices, 1)), shape)
    second = np.broadcast_to(np.arange(_product(sets)).reshape((*sets, 1)), shape)
    return np.stack((first.flatten(), second.flatten())), shape[:-1]


@jitable
def _product(shape: tuple[int, ...]) -> int:
    size = 1
    for length in (1, *shape):
        size *= int(length)
    return size


@jitable
def _map(matrices: Array, points: Array, count: int, picks: Array, out: Array) -> None:
    if out.size:
        _transform_points(
            0, 1, (count, points.shape[-1], out.shape[-1]), address(matrices), address(points), picks, out.ravel()
        )


@jitable
def address(array: Array) -> int:
    return np.int64(array.ctypes.data)  # type: ignore[return-value]
