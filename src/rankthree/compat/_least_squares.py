"""What the least-squares drop-ins share: which problems the kernels take, and how the rest go back.

The originals judge rank on A's own singular values. The kernels answer only where all stand so far
clear of the cut-off that rounding cannot matter, so the two never disagree about rank.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._kernels.lstsq.singular import UNCLEAR, Stack, solve_by_svd
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.runtime.raw import KINDS, address_of
from ..linalg.lstsq import lstsq
from ..linalg.triangles import shortened, upper_factors

# Up to these sizes, one kernel call answers a whole problem.
FEW_COLUMNS, FEW_SIDES, FEW_ITEMS = 12, 8, 200_000

# A larger problem is worth taking over from this many items, with its rows or its right-hand sides this
# many times its columns. Looking at it first then costs under a tenth of the original's time.
LEAST_ITEMS, LEAST_ASPECT = 60_000, 64
LEAST_STACK = 8
MOST_COLUMNS = 48

FORECAST_ITEMS = 5_000  # from here on, `looks_clear` costs little beside a solve
SAMPLED_SHARE = 32  # of a stack, to see whether the original would have to redo it

_PLAIN = {dtype for dtype in KINDS if dtype.kind != "b"}

Unclear = tuple[float, float]  # the ratios of singular values between which rounding could decide the rank


class Answers(NamedTuple):
    x: Array  # (..., n, k)
    rss: Any  # (..., k), where the rank is n
    s: Array
    rank: Any  # `UNCLEAR` where the original must answer


def is_for_the_original(a: Any, b: Any) -> bool:
    """The quick test for small problems that are too wide for one kernel call."""
    if type(a) is type(b) is np.ndarray and a.ndim == 2 and b.ndim < 3 and a.size + b.size < LEAST_ITEMS:
        m, n = a.shape
        return n > FEW_COLUMNS or n > m or b.size > FEW_SIDES * m or a.dtype not in _PLAIN
    return False


def unlisted(value: Any) -> Any:
    """Lists become arrays once, here, and not again in the original."""
    return np.asarray(value) if type(value) in (list, tuple) else value


def is_plain(*arrays: Any) -> bool:
    """Real, in a precision that LAPACK has, and of no class that the original would hand back."""
    for array in arrays:  # noqa: SIM110, since a generator costs a microsecond
        if type(array) is not np.ndarray or array.dtype not in _PLAIN or not array.size:
            return False
    return True


def is_stack(a: Any, b: Any) -> bool:
    return type(a) is type(b) is np.ndarray and a.ndim >= 2 and b.ndim >= 1 and max(a.ndim, b.ndim) > 2


def is_tall(a: Array, b: Array) -> bool:
    """Whether these are one problem, with no more columns than rows."""
    return a.ndim == 2 and 0 < b.ndim < 3 and len(b) == len(a) >= a.shape[1]


def unclear_range(cutoff: Any, epsilon: float) -> Unclear:
    """For an original that computes with this `epsilon`."""
    if not isinstance(cutoff, float | int | np.floating) or not cutoff < 0.5:
        return -1.0, math.inf
    return float(cutoff) / 2 - epsilon, 2 * max(float(cutoff), 0.0) + 1000 * epsilon


def looks_clear(a: Array, ratio: float) -> bool:
    """A forecast from a few rows, so that no pass is spent on a matrix that the original must redo."""
    sample = a[:: max(len(a) // (3 * a.shape[1] + 8), 1) | 1]
    pivots = np.abs(lapack.dgeqrf(sample)[0].diagonal()).tolist()
    return min(pivots) > min(1000 * ratio, math.sqrt(ratio)) * max(pivots)


def solve_one(a: Any, b: Any, unclear: Unclear) -> Answers | None:
    """For plain arrays, (m, n) and (m,) or (m, k): the answer, if the kernels win and the rank is clear."""
    if not is_tall(a, b):
        return None
    (m, n), columns = a.shape, b[:, None] if b.ndim == 1 else b
    k = columns.shape[1]
    if n <= FEW_COLUMNS and k <= FEW_SIDES and m * (n + k) < FEW_ITEMS:
        if unclear[0] <= 0 and m * n >= FORECAST_ITEMS and not looks_clear(a, unclear[1]):
            return None
        x, rss, s, rank = _solve_directly(a[None], columns[None], unclear)
        return None if rank[0] == UNCLEAR else Answers(x[0], rss[0], s[0], rank[0])
    worthwhile = max(m, k) >= LEAST_ASPECT * n and m * (n + k) >= LEAST_ITEMS
    if not (worthwhile and n <= MOST_COLUMNS and looks_clear(a, unclear[1])):
        return None
    answers = _solve_apart(*shortened(a, columns), unclear)
    return None if answers.rank == UNCLEAR else answers


def solve_stack(a: Array, b: Array, unclear: Unclear) -> Answers | None:
    """For flat stacks, (count, m, n) and (count, m, k): the answers, unless the kernels would leave most of them."""
    (count, m, n), k = a.shape, b.shape[2]
    if not (is_plain(a, b) and suits_stack((count,), m, n)):
        return None
    solve = _solve_directly if n <= FEW_COLUMNS and k <= FEW_SIDES else _solve_apart
    step = min(count, SAMPLED_SHARE) | 1
    if 2 * np.count_nonzero(solve(a[::step], b[::step], unclear).rank == UNCLEAR) > len(a[::step]):
        return None
    return solve(a, b, unclear)


def flattened(a: Array, b: Array) -> tuple[tuple[int, ...], Array, Array]:
    """A stack's batch shape, its matrices, (count, m, n), and its right-hand sides, (count, m, k)."""
    columns = b[:, None] if b.ndim == 1 else b
    shape = a.shape[:-2]
    if shape != columns.shape[:-2]:
        shape = np.broadcast_shapes(shape, columns.shape[:-2])
        a, columns = (np.broadcast_to(array, shape + array.shape[-2:]) for array in (a, columns))
    return shape, a.reshape(math.prod(shape), *a.shape[-2:]), columns.reshape(math.prod(shape), *columns.shape[-2:])


@np.errstate(over="ignore")
def completed(answers: Answers | None, a: Array, b: Array, dtype: Any, original: Callable[..., Any]) -> Answers:
    """`answers` as `dtype`, with the `original`'s for the rest of the stack. `rss` is NaN where the rank is under n."""
    (count, m, n), k, real = a.shape, b.shape[2], np.finfo(dtype).dtype
    if answers is None:
        answers = Answers(
            np.empty((count, n, k), dtype), np.empty((count, k)), np.empty((count, min(m, n))), np.full(count, UNCLEAR)
        )
    left = np.flatnonzero(answers.rank == UNCLEAR)
    for part in answers[:3]:
        part[left] = 0  # whatever it held might not be cast quietly
    x, rss, s = (part.astype(kind, copy=False) for part, kind in zip(answers, (dtype, real, real), strict=False))
    for place, (x_found, rss_found, rank, s_found) in original(a, b, left):
        x[place], s[place], answers.rank[place] = x_found, s_found, rank
        if rss_found.size:
            rss[place] = rss_found
    rss[answers.rank < n] = np.nan
    return Answers(x, rss, s, answers.rank)


def one_by_one(solve: Callable[[Array, Array], Any]) -> Callable[..., Any]:
    """An `original` for `completed`, from one that takes no stacks."""
    return lambda a, b, places: ((place, solve(a[place], b[place])) for place in places.tolist())


def suits_stack(shape: tuple[int, ...], m: int, n: int) -> bool:
    return math.prod(shape) >= LEAST_STACK and n <= min(m, MOST_COLUMNS)


def _singular_values(a: Array) -> Array:
    """Zeros for a matrix that is not finite."""
    short = upper_factors(a) if a.ndim > 2 or len(a) > 4096 else a.astype(np.float64)
    short[~np.isfinite(short).all(axis=(-2, -1))] = 0
    return np.linalg.svd(short, compute_uv=False)


def _solve_directly(a: Array, b: Array, unclear: Unclear) -> Answers:
    (count, m, n), k = a.shape, b.shape[2]
    out = np.empty((count, n, k)), np.empty((count, k)), np.empty((count, n)), np.empty(count, np.int32)
    work = count * (2 * m * (n + k) ** 2 + 200 * n**3)
    blocks = 1 if count == 1 else independent_blocks(count, 16, work)
    solve_by_svd(blocks, _stack(a), _stack(b), m, unclear, out, work=work, types_key=())
    return Answers(*out)


def _stack(array: Array) -> Stack:
    between, row, column = array.strides
    return address_of(array), KINDS[array.dtype], row, column, between


def _solve_apart(a: Array, columns: Array, unclear: Unclear) -> Answers:
    """The solutions by our kernels, and the singular values by LAPACK."""
    s, fit = _singular_values(a), lstsq(a[..., None, :, :], columns.mT, rcond=0)
    clear = (s[..., -1] / unclear[1] > s[..., 0]) & fit.ok.all(axis=-1)
    return Answers(
        np.ascontiguousarray(fit.x.mT), fit.rss, s, np.where(clear, a.shape[-1], UNCLEAR).astype(np.int32)[()]
    )
