"""What the least-squares drop-ins share: which problems the kernels take, and how the rest go back.

The originals judge rank on A's own singular values. The kernels answer only where those stand so far
clear of the cut-off that rounding cannot matter, so the two never disagree about rank.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._kernels.runtime.jit import Array
from ..linalg.lstsq import lstsq
from ..linalg.triangles import shortened, upper_factors

# One problem is worth taking over from this many items, with its rows or its right-hand sides this
# many times its columns. Looking at it first then costs under a tenth of the original's time.
LEAST_ITEMS, LEAST_ASPECT = 60_000, 64
LEAST_STACK = 8
MOST_COLUMNS = 48


class Answers(NamedTuple):
    x: Array  # (..., n, k)
    rss: Array  # (..., k)
    s: Array
    clear: Array  # where these stand; the original must answer elsewhere


def is_small(a: Any, b: Any) -> bool:
    """The quick test that sends everyday calls straight to the original."""
    if type(a) is type(b) is np.ndarray:
        return a.ndim == 2 and b.ndim < 3 and a.size + b.size < LEAST_ITEMS
    return False


def unlisted(value: Any) -> Any:
    """Lists become arrays once, here, and not again in the original."""
    return np.asarray(value) if type(value) in (list, tuple) else value


def is_plain(*arrays: Any) -> bool:
    """Real, in a precision that LAPACK has, and of no class that the original would hand back."""
    return all(
        type(array) is np.ndarray
        and array.size
        and (array.dtype in (np.float64, np.float32) or array.dtype.kind in "iu")
        for array in arrays
    )


def is_stack(a: Any, b: Any) -> bool:
    return type(a) is type(b) is np.ndarray and a.ndim >= 2 and b.ndim >= 1 and max(a.ndim, b.ndim) > 2


def safe_ratio(cutoff: Any, precision: Any) -> float:
    """The ratio of singular values above which an original that computes in `precision` finds full rank."""
    if not isinstance(cutoff, int | float | np.floating):
        return math.inf
    return 2 * max(float(cutoff), 0.0) + 1000 * float(np.finfo(precision).eps)


def looks_clear(a: Array, ratio: float) -> bool:
    """A forecast from a few rows, so that no pass is spent on a matrix that the original must redo."""
    sample = a[:: max(len(a) // (3 * a.shape[1] + 8), 1) | 1]
    pivots = np.abs(lapack.dgeqrf(sample)[0].diagonal()).tolist()
    return min(pivots) > min(1000 * ratio, math.sqrt(ratio)) * max(pivots)


def solve_one(a: Array, columns: Array, ratio: float) -> Answers | None:
    """The answer for `a`, (m, n), and `columns`, (m, k), if the kernels win and the rank is clear."""
    m, n = a.shape
    worthwhile = max(m, columns.shape[1]) >= LEAST_ASPECT * n and a.size + columns.size >= LEAST_ITEMS
    if not (worthwhile and len(columns) == m > n and n <= MOST_COLUMNS and looks_clear(a, ratio)):
        return None
    answers = _solve(*shortened(a, columns), ratio)
    return answers if answers.clear else None


def solve_stack(
    a: Array, b: Array, ratio: float, solve_alone: Callable[[Array, Array], tuple[Any, ...]], dtype: Any
) -> tuple[Array, Array, Array, Array]:
    """x, residuals, rank and s, each stacked. Residuals that only some problems have are NaN for the others."""
    (m, n), columns = a.shape[-2:], b[:, None] if b.ndim == 1 else b
    shape, k = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2]), columns.shape[-1]
    real = np.finfo(dtype).dtype
    x, rss = np.empty((*shape, n, k), dtype), np.full((*shape, k), np.nan, real)
    s, rank, clear = np.empty((*shape, min(m, n)), real), np.full(shape, n), np.zeros(shape, bool)
    if is_plain(a, b) and suits_stack(shape, m, n):
        with np.errstate(over="ignore"):
            x[...], rss[...], s[...], clear[...] = _solve(a, columns, ratio)
    for index, matrix, sides in each_problem(a, columns, ~clear):
        x[index], own_rss, rank[index], s[index] = solve_alone(matrix, sides)
        rss[index] = own_rss if np.size(own_rss) else np.nan
    has_residuals = m > n and (rank == n).any()
    return x[..., 0] if b.ndim == 1 else x, rss if has_residuals else rss[..., :0], rank, s


def suits_stack(shape: tuple[int, ...], m: int, n: int) -> bool:
    return math.prod(shape) >= LEAST_STACK and n <= min(m, MOST_COLUMNS)


def each_problem(a: Array, b: Array, chosen: Array) -> Any:
    """The index, matrix and right-hand sides of each `chosen` problem of a stack."""
    a, b = (np.broadcast_to(array, chosen.shape + array.shape[-2:]) for array in (a, b))
    return ((index, a[index], b[index]) for index in map(tuple, np.argwhere(chosen).tolist()))


def singular_values(a: Array) -> Array:
    """Zeros for a matrix that is not finite."""
    short = upper_factors(a) if a.ndim > 2 or len(a) > 4096 else a.astype(np.float64)
    short[~np.isfinite(short).all(axis=(-2, -1))] = 0
    return np.linalg.svd(short, compute_uv=False)


def _solve(a: Array, columns: Array, ratio: float) -> Answers:
    s, fit = singular_values(a), lstsq(a[..., None, :, :], columns.mT, rcond=0)
    return Answers(fit.x.mT, fit.rss, s, (s[..., -1] / ratio > s[..., 0]) & fit.ok.all(axis=-1))
