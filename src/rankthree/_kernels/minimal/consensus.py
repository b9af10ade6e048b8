"""What every search among random samples shares (RANSAC; Fischler and Bolles, 1981).

The data are the columns of a table. A round draws a sample into each SIMD lane, and the best of their models is
refined on all the data, as in Chum, Matas and Kittler's LO-RANSAC.
"""

import math

from ..dense.random import Random, uniform
from ..runtime.jit import compact, inline, step
from ..runtime.simd import LANES, Vector, any_lane, in_lane, lane_max, spread, where
from ..runtime.span import Span, as_lanes, local_zeros, local_zeros_like

# The outcomes of a search.
FITTED, NOT_FINITE, TOO_FEW, COLLINEAR, NO_CONSENSUS, NOT_CONVERGED = range(6)

MISS_RATE = 1e-4  # of searches that draw no clean sample
FALSE_ALARM_RATE = 1e-3  # of searches among random data that find a model
MOST_SCORED = 192  # data on which a sample's model is judged
PREVIEWED = 48  # data that tell first whether a round is worth judging
FEW = 7  # data whose median stands for all
SLACK = 4.0  # times the squared threshold, for a model that only a sample has fixed
SETTLED = 1e-4  # of the mean squared residual: a step that gains less is a hundredth of the standard error

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@inline
def list_known(first: Span, width: int, second: Span, out: Span) -> int:
    """List the rows that hold NaN in neither array, and count them. Gives -1 if one of those holds infinity.

    The rows of `first` have a constant `width`, and those of `second` are pixels.
    """
    count = 0
    for row in range(len(first)):
        size = abs(second[row, 0]) + abs(second[row, 1])
        for k in range(width):
            size += abs(first[row, k])
        if size == math.inf:
            return -1
        if size == size:  # without a branch, each store's address would hold up the next row's loads
            out[count] = row
            count += 1
    return count


@inline
def spread_over(known: Span, out: Span) -> Span:
    """As many of the `known` as `out` holds, evenly spread but with no period that wrong data could share."""
    if len(known) <= len(out):
        return known
    for k in range(len(out)):
        turns = k * _GOLDEN_RATIO
        out[k] = known[int((turns - int(turns)) * len(known))]
    return out


@step
def typical(points: Span, known: Span, axis: int) -> float:
    """The median coordinate of a few of the `known` points. No wild point can move it far."""
    some = spread_over(known, local_zeros_like(known, FEW))
    values = local_zeros(LANES)
    values[:] = math.inf
    for place, k in enumerate(some):
        values[place] = points[k, axis]
    lanes, below = as_lanes(values)[0], spread(0.0)
    for value in values[:FEW]:  # counting has no branches to mispredict, as selection does
        below += where(value < lanes, 1.0, 0.0)
    return lane_max(where(below <= len(some) // 2, lanes, -math.inf))


@step
def draw_samples(known: Span, random: Random, picks: Span) -> None:
    """Fill each row of `picks`, one for each lane, with distinct items of `known`."""
    for sample in picks:
        for place in range(len(sample)):
            is_new = False
            while not is_new:
                sample[place], is_new = known[int(uniform(random) * len(known))], True
                for earlier in range(place):
                    is_new &= sample[earlier] != sample[place]


@inline
def least_lane(costs: Vector, bound: float) -> tuple[int, float]:
    """The lane with the least cost, and that cost; or -1 and the `bound`, if none is under it."""
    best = -1
    for lane in range(LANES):
        if in_lane(costs, lane) < bound:
            best, bound = lane, in_lane(costs, lane)
    return best, bound


@inline
def is_promising(previews: Vector, least_score: float, scored: int, limit: float) -> bool:
    """Whether a lane has a third of the support among the `PREVIEWED` that the best has among the `scored`."""
    return any_lane(3.0 * (limit - previews / PREVIEWED) > limit - least_score / scored)


@compact
def is_enough(samples: int, size: int, inliers: int, count: int) -> bool:
    """Whether so many `samples` of that `size` have all but surely held one of nothing but `inliers`."""
    clean = 1.0
    for k in range(size):
        clean *= max(inliers - k, 0) / (count - k)
    return (1.0 - clean) ** samples < MISS_RATE


@compact
def is_beyond_chance(samples: int, size: int, inliers: int, count: int, squares: float, area: float) -> bool:
    """Whether points that were scattered over the `area` would seldom agree so well with any of the models tried.

    `squares` is the sum of the inliers' squared residuals. This is Moisan and Stival's count of false alarms.
    """
    if inliers == count:
        return True
    if inliers <= size:
        return False
    checks = inliers - size
    hit_rate = 2 * math.e * math.pi * squares / checks / area  # from the volume of a ball, doubled for the refinement
    tests = min(math.log(samples) + _log_choices(count - size, checks), _log_choices(count, inliers))
    return tests + checks * math.log(hit_rate + 1e-300) < math.log(FALSE_ALARM_RATE)


@inline
def _log_choices(count: int, chosen: int) -> float:
    return math.lgamma(count + 1) - math.lgamma(chosen + 1) - math.lgamma(count - chosen + 1)


@step
def bounding_area(xs: Span, ys: Span, chosen: Span) -> float:
    left = top = math.inf
    right = bottom = -math.inf
    for k in chosen:
        left, right = min(left, xs[k]), max(right, xs[k])
        top, bottom = min(top, ys[k]), max(bottom, ys[k])
    return (right - left) * (bottom - top)
