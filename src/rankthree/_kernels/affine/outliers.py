"""Whether a track fits worse than chance allows.

Real tracks differ tenfold in noise, so a χ² test would drop too many. The spread τ of their log variances is
taken from the better half, which bad tracks do not reach, and adds to the 2/freedom that chance alone gives.
"""

import math

from ..dense.order import median
from ..dense.space import Vec3
from ..runtime.jit import inline, step
from ..runtime.span import Span, section

POOLING = 10.0  # degrees of freedom that the typical variance adds to each track's own
FEW_TRACKS = 12  # which tell their own spread poorly, and so get twice the cut
LONG_ENOUGH = 15.0  # degrees of freedom; the logarithm of a shorter track's variance has a long lower tail


@step
def find_passing(
    squares: Span, freedom: Span, floor: float, harmless: float, cuts: Vec3, out: Span, scratch: Span
) -> float:
    """`out` gets 1 for the tracks whose variances are like the typical one, which is given.

    `cuts` are the thresholds `track_excess`, `uneven_excess` and `uneven_noise`. If the tracks differ in noise
    anyway, as real ones do, the cut is wider, and a variance under `harmless` passes too.
    """
    (typical, spread), (even_cut, uneven_cut, uneven_noise) = find_excess(squares, freedom, floor, out, scratch), cuts
    is_chance = True
    for p in range(len(out)):
        is_chance &= out[p] < plausible_excess(len(out))
    for p in range(len(out)):
        scatter = spread**2 * freedom[p]
        unevenness = scatter / (scatter + 2)  # the share of it that is not chance
        cut = (even_cut + unevenness**2 * (uneven_cut - even_cut)) * (1 + FEW_TRACKS / len(out))
        out[p] = is_chance or out[p] < cut or (spread > uneven_noise and squares[p] < harmless * freedom[p])
    return typical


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
