"""The compiled loop of `fit_homography` with a threshold: search, judge, and go back to the caller's units."""

import math

from .._kernels.dense.random import Random
from .._kernels.lstsq.projections import denormalize, least_thickness
from .._kernels.minimal.consensus import (
    COLLINEAR,
    FITTED,
    MOST_SCORED,
    NO_CONSENSUS,
    NOT_FINITE,
    TOO_FEW,
    bounding_area,
    is_beyond_chance,
    spread_over,
)
from .._kernels.minimal.homography import (
    SAMPLE,
    WEIGHT,
    Matches,
    U,
    V,
    X,
    keep_inliers,
    load_matches,
    room_for_matches,
    search_homography,
)
from .._kernels.runtime.jit import step
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import lane_sum, spread
from .._kernels.runtime.span import Span, as_lanes, flattened, local_zeros_like
from .._kernels.runtime.structs import Codes, Floats, Floats3, Mask

WORK_PER_PROBLEM, WORK_PER_MATCH = 100_000, 1000
ROUNDING = 1e-6  # of a thickness, from float32 points or from its own squares

Results = tuple[Floats3, Floats, Mask, Codes]  # the matrices, their RMS, the flat inliers, the outcomes


def homography_work(matches: int) -> int:
    return WORK_PER_PROBLEM + WORK_PER_MATCH * matches


@routine
def fit_homographies(source: Floats3, target: Floats3, threshold: float, out: Results) -> None:
    """Either side may have one set of points for all problems. The inliers must come in false."""
    count = len(out[1])
    work = count * (WORK_PER_PROBLEM + WORK_PER_MATCH * source.shape[1])
    _fit_share(count_blocks(count, 4), work, source, target, threshold, out)


@block_routine
def _fit_share(block: int, blocks: int, source: Floats3, target: Floats3, threshold: float, out: Results) -> None:
    matrices, rms, inliers, outcomes = out
    size = source.shape[1]
    matches, random = room_for_matches(size), Random(0)
    known = matches.known
    start, stop = share(len(rms), block, blocks)
    for k in range(start, stop):
        random.state = 0  # so that no answer depends on its place in the batch
        count = load_matches(matches, source[k % len(source)], target[k % len(target)], known)
        if count < SAMPLE:
            outcomes[k] = NOT_FINITE if count < 0 else TOO_FEW
        else:
            outcomes[k], rms[k] = _fit(matches, threshold, random, matrices[k])
        if outcomes[k] == FITTED:
            for p in matches.known:
                inliers[k * size + p] = matches.table[WEIGHT, p] > 0
        else:
            matrices[k] = rms[k] = math.nan


@step
def _fit(matches: Matches, threshold: float, random: Random, matrix: Span) -> tuple[int, float]:
    """Gives the outcome and the RMS. The inliers are left as the table's weights."""
    table, unit = matches.table, matches.frames[1, 2]
    limit = min((threshold / unit) ** 2, 1e100)
    samples, inliers, squares = search_homography(matches, limit, random, flattened(matrix))
    if squares == math.inf:
        return COLLINEAR, math.nan
    area = bounding_area(table[U], table[V], spread_over(matches.known, local_zeros_like(matches.known, MOST_SCORED)))
    if not is_beyond_chance(samples, SAMPLE, inliers, len(matches.known), squares, area):
        return NO_CONSENSUS, math.nan
    keep_inliers(matches, flattened(matrix), limit)
    rms = math.sqrt(squares / (2 * inliers))
    thickness, extent = _shape_of_inliers(as_lanes(table), U)
    if not min(thickness, _shape_of_inliers(as_lanes(table), X)[0]) > least_thickness(rms / extent, ROUNDING):
        return COLLINEAR, math.nan
    denormalize(matrix, matches.frames[0], matches.frames[1])
    return FITTED, unit * rms


@step
def _shape_of_inliers(table: Span, row: int) -> tuple[float, float]:
    """Their least principal spread over their largest, and their RMS spread along an axis."""
    weights = xs = ys = xxs = xys = yys = spread(0.0)
    for k, weight in enumerate(table[WEIGHT]):
        x, y = weight * table[row, k], weight * table[row + 1, k]
        weights += weight
        xs, ys = xs + x, ys + y
        xxs, xys, yys = xxs + x * x, xys + x * y, yys + y * y
    count = lane_sum(weights)
    mean_x, mean_y = lane_sum(xs) / count, lane_sum(ys) / count
    xx = lane_sum(xxs) / count - mean_x * mean_x
    xy = lane_sum(xys) / count - mean_x * mean_y
    yy = lane_sum(yys) / count - mean_y * mean_y
    variance, radius = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    return math.sqrt(max(variance - radius, 0.0) / (variance + radius)), math.sqrt(variance)
