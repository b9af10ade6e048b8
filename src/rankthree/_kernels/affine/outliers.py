"""Whether a track fits worse than chance allows.

Real tracks differ tenfold in noise, so a χ² test would drop too many. The spread τ of their log variances is
taken from the better half, which bad tracks do not reach, and adds to the 2/freedom that chance alone gives.
"""

import math

import numpy as np

from ..dense.order import median
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.span import Span, section, span

CUT = 3.0  # standard deviations of a track's log variance
LONG_ENOUGH = 15.0  # degrees of freedom; the logarithm of a shorter track's variance has a long lower tail


@kernel
def excess_kernel(squares: Array, freedom: Array, floor: float, out: Array) -> tuple[float, float]:
    return _with_scratch(squares, freedom, floor, out, np.empty(len(out)))


@step
def _with_scratch(squares: Array, freedom: Array, floor: float, out: Array, scratch: Array) -> tuple[float, float]:
    return find_excess(span(squares), span(freedom), floor, span(out), span(scratch))


@step
def find_excess(squares: Span, freedom: Span, floor: float, out: Span, scratch: Span) -> tuple[float, float]:
    """By how many standard deviations each track's log variance lies above the typical one. Gives that variance, and τ.

    Variances under `floor` are rounding. Tracks without freedom get 0.
    """
    for p in range(len(out)):
        scratch[p] = freedom[p]
    least, count = max(min(median(scratch), LONG_ENOUGH), 1.0), 0
    for p in range(len(out)):
        out[p] = math.log(max(floor, squares[p] / freedom[p])) + 2 / (3 * freedom[p])
        scratch[count] = out[p]
        count += freedom[p] >= least
    typical, spread, better = median(section(scratch, 0, count)), 0.0, 0
    for p in range(len(out)):
        if freedom[p] >= least and out[p] <= typical:
            spread, better = spread + (out[p] - typical) ** 2 - 2 / freedom[p], better + 1
    spread = max(spread / better, 0.0)
    for p in range(len(out)):
        is_finite = squares[p] < math.inf
        excess = (out[p] - typical) / math.sqrt(2 / freedom[p] + spread) if is_finite else math.inf
        out[p] = excess if freedom[p] > 0 else 0.0
    return math.exp(typical), math.sqrt(spread)


@inline
def plausible_excess(count: int) -> float:
    """What even the worst of so many tracks could reach by chance."""
    return math.sqrt(2 * math.log(count)) + 1.5


@inline
def rounding_variance(largest: float) -> float:
    """What float32 pixels up to `largest` could owe to rounding alone."""
    return (1e-6 * largest) ** 2 + 1e-300
