"""One matrix under many ridges, each the same for all unknowns; or one wide matrix, with such a ridge or none."""

import functools
from collections.abc import Iterator

import numpy as np

from .._kernels.lstsq.bidiagonal import solve_by_bidiagonal
from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import full_rank_limit
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen, round_up
from .._kernels.runtime.simd import LANES
from .answers import Answers
from .costs import Route, cost, qr_operations
from .plan import Plan
from .problems import Problems, stored
from .triangles import shortened

# Of Σ² + λ. The error is a share of the largest column, so beyond this QR does better on unequal columns.
MOST_CONDITION = 1e12
SHORTENING_CALLS = 15


def routes(plan: Plan, problems: Problems) -> Iterator[Route]:
    ridge, m, n = problems.ridge, plan.batch.m, plan.batch.n
    if (ridge is None and m >= n) or problems.weights is not None or problems.b is None:
        return
    if problems.only_matrix() is None:
        return
    sides = stored(problems.b, 1).size // m
    is_path = ridge is not None and ridge.ndim > 1 and sides < plan.size
    if (is_path or m < n) and (ridge is None or (ridge == ridge[..., :1]).all()):
        yield Route(cost(calls=30) + kernel_cost(m, n, sides, plan.size), _solve)


@functools.lru_cache(256)
def kernel_cost(m: int, n: int, sides: int, problems: int) -> float:
    solving = cost(kernel=round_up(problems, LANES) * min(m, n) * (3 * n + 150), items=4 * n * problems)
    return min(_reduction_cost(m, n, sides), _shortened_cost(m, n, sides)) + solving


def _reduction_cost(m: int, n: int, sides: int) -> float:
    short, long = sorted((m, n))
    return cost(kernel=6 * short**2 * (long + 100) + 8 * sides * short * (m + 40), items=4 * m * (n + sides))


def _shortened_cost(m: int, n: int, sides: int) -> float:
    """With a QR factorization first, which leaves a square."""
    return cost(calls=SHORTENING_CALLS, kernel=qr_operations(m, n, sides)) + _reduction_cost(n, n, sides)


@functools.lru_cache(256)
def _is_worth_shortening(m: int, n: int, sides: int) -> bool:
    return m > n and _shortened_cost(m, n, sides) < _reduction_cost(m, n, sides)


def condition_limit(cutoff: float, n: int) -> float:
    """For |A|² |A⁺|², in Frobenius norms."""
    return min(MOST_CONDITION, full_rank_limit(cutoff, n))


def solve_sides(a: Array, sides: Array, picks: Array, ridges: Array, cutoff: float) -> tuple[Array, Array, bool]:
    """For stacks of matrices and of their `sides`: x and `rss` for those that are picked, with those `ridges`.

    Also tells whether none has NaN for its `rss`.
    """
    count, m, n = a.shape
    if count == 1 and _is_worth_shortening(m, n, sides.shape[1]):
        matrix, columns = shortened(a[0], sides[0].T)
        a, sides = matrix[None], columns.T[None]
    x, rss, limit = np.empty((count, len(picks), n)), np.empty((count, len(picks))), condition_limit(cutoff, n)
    return x, rss, solve_by_bidiagonal(frozen(a), frozen(sides), picks, frozen(ridges), limit, x, rss)


def _solve(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    a, b = problems.only_matrix(), problems.b
    assert a is not None and b is not None  # noqa: PT018
    (m, n), b = a.shape, stored(b, 1)
    picks, ridges = np.empty(plan.shape, np.int64), np.empty(plan.shape)
    picks[...] = np.arange(b.size // m).reshape(b.shape[:-1])
    ridges[...] = 0.0 if problems.ridge is None else problems.ridge[..., 0]
    (x,), (rss,), _ = solve_sides(a[None], b.reshape(1, -1, m), picks.ravel(), ridges.ravel(), options.cutoff)
    answers.put(0, x, rss, np.where(ridges.ravel() > 0, n, min(m, n)), ~np.isnan(rss))
