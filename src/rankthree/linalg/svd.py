"""The leading singular vectors of a large matrix, in a few passes over it."""

import collections
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..storage.inputs import real_array, whole_number
from ..storage.stores import Store, is_stored
from ..storage.tiled import Measurements, largest_magnitude, open_store, source_for
from .records import Record, settle, unflatten
from .subspace import MAX_PASSES, OutOfRangeError, estimates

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
    """Find the leading singular values and vectors of a matrix, by randomized iteration.

    It is meant for a small rank. Two passes over `W` are enough when the other singular values are far
    smaller; a slowly decaying spectrum takes dozens.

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

    indices = list(np.ndindex(batch))
    outputs = [np.full((len(indices), *shape), np.nan, dtype) for shape in [(m, rank), (rank,), (rank, n), (m,)]]
    passes, status = np.zeros(len(indices), np.int64), np.zeros(len(indices), np.int8)
    for k, index in enumerate(indices):
        matrix = array if isinstance(array, Store) else array[index]
        with np.errstate(all="ignore"):
            answer, passes[k], status[k] = _decompose(matrix, rank, center, tol, seed)
        for output, part in zip(outputs, answer, strict=False):
            output[k] = part
    u, s, vt, mean = (unflatten(output, batch) for output in outputs)
    return TruncatedSVD(u, s, vt, mean, unflatten(passes, batch), status=settle(status, batch, _REASONS))


def _decompose(
    matrix: Measurements, rank: int, center: bool, tol: float, seed: int | None, exponent: int | None = None
) -> tuple[tuple[Array, ...], int, Status]:
    """u, s, vt and mean, or nothing; the passes; the status. `exponent` undoes an earlier rescaling."""
    upright, transposed = matrix, False
    if isinstance(matrix, np.ndarray) and abs(matrix.strides[0]) < abs(matrix.strides[1]) and len(matrix) > 1:
        upright, transposed = matrix.T, True
    source = source_for(upright, ("columns" if transposed else "rows") if center else None)
    try:
        steps = estimates(source, rank, tol, np.random.default_rng(seed), checked=exponent is not None)
        (last,) = collections.deque(steps, maxlen=1)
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
    deficient = values[-1] <= 32 * np.finfo(matrix.dtype).eps * values[0]
    mean = source.mean if center else np.zeros(len(matrix))
    answer = ut.T, np.ldexp(values, exponent or 0), vt, np.ldexp(mean, exponent or 0)
    if answer[1][0] > np.finfo(matrix.dtype).max:
        return (), last.passes, Status.NOT_FINITE
    return answer, last.passes, Status.RANK_DEFICIENT if deficient else Status.OK
