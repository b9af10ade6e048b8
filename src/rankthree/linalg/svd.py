"""The leading singular vectors of a large matrix, in a few passes over it."""

import collections
import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..storage.inputs import real_array, whole_number
from ..storage.passes import Source
from ..storage.stores import Store, is_stored
from ..storage.tiled import Measurements, largest_magnitude, open_store, source_for
from . import small_svd, squared
from .records import Record, settle, unflatten
from .subspace import MAX_PASSES, Estimate, OutOfRangeError, by_power_steps, estimates

_COST = operator.attrgetter("cost")
_REASONS = {
    Status.NOT_FINITE: "W holds NaN or infinity, or its norm overflows",
    Status.NOT_CONVERGED: (
        f"the SVD did not reach tol in {MAX_PASSES} passes, because the singular values near this rank "
        "lie too close together. Try another rank or a larger tol"
    ),
}


@dataclass(frozen=True, eq=False)
class TruncatedSVD(Record):
    """The result of `truncated_svd`: W ≈ `mean[:, None] + (u * s) @ vt`.

    Attributes:
        u: The left singular vectors as columns, (..., m, rank).
        s: The singular values in descending order, (..., rank).
        vt: The right singular vectors as rows, (..., rank, n).
        mean: The mean of each row, or zeros without `center`, (..., m).
        passes: How many times W was read, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> W = np.outer([1, 2, 3], [1, 2, 3, 4]) + 10
        >>> svd = r3.truncated_svd(W, 1, center=True)
        >>> np.allclose(svd.mean[:, None] + (svd.u * svd.s) @ svd.vt, W)
        True
    """

    u: Array
    s: Array
    vt: Array
    mean: Array
    passes: Any


def default_tolerance(dtype: np.dtype[Any]) -> float:
    return 1e-5 if dtype == np.float32 else 1e-8


def truncated_svd(
    W: ArrayLike, rank: int = 3, *, center: bool = False, tol: float | None = None, seed: int | None = 0
) -> TruncatedSVD:
    """Find the leading singular values and vectors of a matrix.

    Two passes over `W` are enough when the rank is small and the other singular values are far smaller; a
    slowly decaying spectrum takes dozens. Small matrices are decomposed whole, many at a time.

    Args:
        W: The matrices, (..., m, n), read in place in any memory order. A memory-mapped, HDF5, Zarr or
            Dask matrix is read a tile at a time.
        rank: How many singular values to find.
        center: Subtract each row's mean first.
        tol: A bound on the sine of the angle from `u`, and from `vt`, to a true leading subspace: by
            default 1e-8, or 1e-5 for float32. Where singular values tie, rounding limits this as in any SVD.
        seed: The seed of the random start, or `None` for a new one on each call.

    Returns:
        `u`, (..., m, rank); `s`, (..., rank); `vt`, (..., rank, n); `mean` and `passes`. The status is
        `RANK_DEFICIENT` if `s` ends in zeros, to rounding; `u` and `vt` are orthonormal even then.

    Raises:
        ValueError: If a single matrix is not finite. A batch reports this in `status`.
        numpy.linalg.LinAlgError: If a single matrix does not reach `tol`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> svd = r3.truncated_svd(np.diag([1.0, 5.0, 3.0, 0.1]), 2)
        >>> svd.s.round(6), svd.u.shape, svd.vt.shape
        (array([5., 3.]), (4, 2), (2, 4))
    """
    stored = is_stored(W) and np.ndim(W) == 2
    array, rank = open_store(W, "W") if stored else real_array(W, "W"), whole_number(rank, "rank")
    if len(array.shape) < 2 or 0 in array.shape[-2:]:
        raise ValueError(f"W must be a matrix with rows and columns, or a stack of them, not shape {array.shape}")
    batch, (m, n), dtype = array.shape[:-2], array.shape[-2:], array.dtype
    if not 1 <= rank <= min(m, n):
        raise ValueError(f"rank must be between 1 and {min(m, n)} for a {m}×{n} matrix, not {rank}")
    tol = default_tolerance(dtype) if tol is None else tol
    if not 0 < tol < 1:
        raise ValueError(f"tol must be between 0 and 1, not {tol}")

    count = math.prod(batch)
    passes, status, is_sound = np.ones(count, np.int64), np.zeros(count, np.int8), False
    if isinstance(array, np.ndarray) and count and (solver := _whole_solver(count, m, n, rank)):
        outputs, is_sound = solver(array.reshape(count, m, n), rank, center, tol)
    else:
        outputs = small_svd.empty_outputs(count, m, n, rank, dtype)
        for k, index in enumerate(np.ndindex(batch)):
            with np.errstate(all="ignore"):
                matrix = array if isinstance(array, Store) else array[index]
                answer, passes[k], status[k] = _decompose(matrix, rank, center, tol, seed)
                for output, part in zip(outputs, answer or [np.nan] * 4, strict=True):
                    output[k] = part
    if not is_sound:
        _judge(outputs, status)
    fields = [unflatten(output, batch) if batch else output[0] for output in (*outputs, passes)]
    return TruncatedSVD(*fields, status=settle(status, batch, _REASONS))


@functools.lru_cache(256)
def _whole_solver(count: int, m: int, n: int, rank: int) -> Callable[..., Any] | None:
    """From `small_svd`, unless it costs more than to take the matrices one by one."""
    whole = min(small_svd.routes(count, m, n, rank), key=_COST)
    return whole.run if whole.cost <= count * min(squared.routes(m, n, rank), key=_COST).cost else None


def _judge(outputs: list[Array], status: Array) -> None:
    """Mark singular values that are not finite or end in zeros, and blank what has failed."""
    values = outputs[1]
    status[values[:, -1] <= 32 * np.finfo(values.dtype).eps * values[:, 0]] = Status.RANK_DEFICIENT.value
    if not (finite := np.isfinite(values[:, 0])).all():
        status[~finite & (status <= Status.RANK_DEFICIENT)] = Status.NOT_FINITE
        for output in outputs:
            output[~finite] = np.nan


def _decompose(
    matrix: Measurements, rank: int, center: bool, tol: float, seed: int | None, exponent: int | None = None
) -> tuple[tuple[Array, ...], int, Status]:
    """u, s, vt and mean, or nothing; the passes; the status. `exponent` undoes an earlier rescaling."""
    upright, transposed = matrix, False
    if isinstance(matrix, np.ndarray) and abs(matrix.strides[0]) < abs(matrix.strides[1]) and len(matrix) > 1:
        upright, transposed = matrix.T, True
    source = source_for(upright, ("columns" if transposed else "rows") if center else None)
    try:
        last = _estimate(upright, source, rank, tol, seed, checked=exponent is not None)
    except OutOfRangeError:
        if not math.isfinite(largest := largest_magnitude(matrix)):
            return (), 1, Status.NOT_FINITE
        exponent = math.frexp(largest)[1]
        matrix = replace(matrix, exponent=exponent) if isinstance(matrix, Store) else np.ldexp(matrix, -exponent)
        return _decompose(matrix, rank, center, tol, seed, exponent)
    if not last.error <= tol:
        return (), last.passes, Status.NOT_CONVERGED

    ut, vt = (last._replace(y=last.z, z=last.y) if transposed else last).factors()
    values = np.minimum.accumulate(last.values)  # rounding can disorder ties
    mean = source.mean if center else np.zeros(len(matrix))
    return (ut.T, np.ldexp(values, exponent or 0), vt, np.ldexp(mean, exponent or 0)), last.passes, Status.OK


def _estimate(matrix: Measurements, source: Source, rank: int, tol: float, seed: int | None, checked: bool) -> Estimate:
    """By the cheapest route that reaches `tol`. A matrix in a store keeps to the one that reads it least often."""
    passes = 0
    if isinstance(matrix, np.ndarray):
        m, n = matrix.shape
        route = min(squared.routes(m, n, rank), key=_COST)
        if squared.is_worth_power_steps(route, matrix, source, rank):
            last = by_power_steps(source, rank, tol, np.random.default_rng(seed), checked)
            if last.error <= tol:
                return last
            passes = last.passes
        if found := route.run(matrix, source, rank, tol, seed):
            return found._replace(passes=passes + found.passes)
        if _is_whole_cheaper(m, n, rank):
            return _whole_estimate(matrix, source, rank, passes + 2)
    (last,) = collections.deque(estimates(source, rank, tol, np.random.default_rng(seed), checked), maxlen=1)
    return last._replace(passes=passes + last.passes)


def _is_whole_cheaper(m: int, n: int, rank: int) -> bool:
    """Than Krylov steps, for a spectrum that cannot be squared."""
    return small_svd.exact_route(1, m, n).cost < squared.krylov_cost(m, n, rank)


def _whole_estimate(matrix: Array, source: Source, rank: int, passes: int) -> Estimate:
    is_turned = source.center == "columns"
    given = (matrix.T if is_turned else matrix).astype(np.float64, copy=False)
    (u, s, vt, mean), _ = small_svd.exact_route(1, *given.shape).run(given[None], rank, bool(source.center), 0.0)
    if np.isnan(s[0, 0]):
        raise OutOfRangeError
    source.mean = mean[0]
    y, z = (vt[0], u[0].T) if is_turned else (u[0].T, vt[0])
    return Estimate(y, z, s[0], math.nan, 0.0, passes, settled=True)
