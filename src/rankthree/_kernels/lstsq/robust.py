"""M-estimates by iteratively reweighted least squares, from the ordinary fit, while a problem stays in cache.

Each round takes the scale σ from the median absolute residual, weights the rows, and moves x by
(AᵀWA)⁻¹AᵀW r. The inverse only sets the pace, not the end, so it is renewed only when a weight has
moved much since it was made. Vectors run along the rows, and each problem stops when it has settled.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.cholesky import cholesky
from ..dense.order import order_statistic
from ..dense.vectors import add_multiple, dot
from ..runtime.jit import Array, compact, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, any_lane, broadcast, fma, lane_max, lane_sum, where
from ..runtime.span import Span, as_lanes, section, span, zero_item
from ..status import Status
from .gram import add_gram
from .problems import OUT, Batch, locate
from .valid_rows import read_valid_rows, ridge_vectors, vectors_for

HUBER, TUKEY = 1.345, 4.685  # in units of σ; each keeps 95% of least squares' efficiency on Gaussian noise
MEDIAN_OF_GAUSSIAN = 0.6744897501960817

TOLERANCE = 1e-7  # of the last step, in standard errors
ROUNDING = 4 * 2.0**-52
MAX_ROUNDS = 2_000
UNDAMPED_ROUNDS = 25  # after these, σ's steps are halved whenever they reverse, which ends a cycle
STALE = 0.25  # the relative change of a weight that calls for a new inverse
SHRUNK = 1e-3  # of an earlier x, whose rounding then begins to show
UNSUPPORTED = 1e-12  # the share of a direction's information under which the weights have rejected it all


class Fits(NamedTuple):
    """Each comes in as the ordinary fit, and leaves as the robust one."""

    x: Array  # (problems, n)
    rss: Array
    rank: Array
    status: Array
    inverses: Array  # as in `Outputs`; these stay
    scale: Array
    deviation: Array  # takes the place of √(rss / dof) in the covariance


class Work(NamedTuple):
    """The first four hold vectors, and end with the problem's last row."""

    residuals: Span
    magnitudes: Span
    weights: Span
    factored: Span  # the weights that the inverse was made with
    columns: Span  # (n + 1, capacity): [A | b]
    chunk: Span  # (n, capacity)
    system: Span  # (n, 2 n): the weighted Gram matrix of A Fᵀ and its Cholesky factor; then the new F
    peaks: Span  # of A's columns
    gradient: Span
    lengths: Span  # of the step, along the rows of F
    rows: int  # that are valid
    first: int  # the first vector after the ridge's


@block_kernel
def reweight(block: int, blocks: int, batch: Batch, origins: tuple[int, int, int], tukey: bool, fits: Fits) -> None:
    n, capacity = batch.n, ((ridge_vectors(batch) + vectors_for(batch.m)) | 1) * LANES
    long, short = np.empty((2 * n + 5, capacity)), np.empty((3, n + 1))
    scratch = long, short, np.empty((n, 2 * n)), np.empty((4, LANES), np.int64), np.empty(batch.m, np.int64)
    start, stop = share(batch.items, block, blocks)
    for item in range(start, stop):
        _fit_item(batch, origins, item, tukey, fits, scratch)


@inline
def _fit_item(
    batch: Batch, origins: tuple[int, int, int], item: int, tukey: bool, fits: Fits, scratch: tuple[Array, ...]
) -> None:
    long, short, system, starts, rows = scratch
    locate(batch, origins, item, span(starts), 0)
    index, n = span(starts)[OUT, 0], batch.n
    if fits.status[index] > Status.RANK_DEFICIENT.value:
        return
    work = _load(batch, span(starts), span(rows), span(long), span(short), span(system))
    scale, settled = _iterate(work, tukey, fits.rank[index] < n, span(fits.inverses)[index], span(fits.x)[index])
    supported = 0
    for j in range(n):
        supported += work.system[j, j] ** 2 > 100 * UNSUPPORTED
    if not settled:
        fits.status[index] = Status.NOT_CONVERGED.value
    elif supported < fits.rank[index] == n:
        fits.rank[index], fits.status[index] = supported, Status.RANK_DEFICIENT.value
    fits.rss[index], fits.deviation[index] = _summarize(work, tukey, scale, fits.rank[index])
    fits.scale[index] = _median(work, scale * MEDIAN_OF_GAUSSIAN)[0] / MEDIAN_OF_GAUSSIAN


@step
def _load(batch: Batch, starts: Span, rows: Span, long: Span, short: Span, system: Span) -> Work:
    n, first, wide = batch.n, ridge_vectors(batch), as_lanes(long)
    count = read_valid_rows(batch, starts, rows, long[0], section(long, 4, n + 5), short[0])
    height, columns, chunk = first + vectors_for(count), section(wide, 4, n + 5), section(wide, n + 5, len(wide))
    residuals, magnitudes = section(wide[0], 0, height), section(wide[1], first, height)
    weights, factored = section(wide[2], 0, height), section(wide[3], 0, height)
    return Work(
        residuals, magnitudes, weights, factored, columns, chunk, system, short[0], short[1], short[2], count, first
    )


@compact
def _iterate(work: Work, tukey: bool, deficient: bool, inverse: Span, x: Span) -> tuple[float, bool]:
    """Gives the σ of the last weights, and whether x settled."""
    for i in range(len(work.weights)):
        work.weights[i], work.factored[i] = 1.0, math.nan
    scale, change, gain, guess, resolution = 0.0, 0.0, 1.0, math.nan, _least_magnitude(work, len(x))
    earlier_size = _size(work, x)
    for rounds in range(MAX_ROUNDS):
        size = _size(work, x)
        if deficient and 0 < size < SHRUNK * earlier_size:
            _shorten(work, inverse, size, x)
            earlier_size = size
        _find_residuals(work, x)
        median, guess = _median(work, guess)
        previous, change = change, median / MEDIAN_OF_GAUSSIAN - scale
        gain *= 0.5 if rounds > UNDAMPED_ROUNDS and change * previous < 0 else 1.0
        rounding = resolution + size
        scale = max((1 - gain) * scale + gain * median / MEDIAN_OF_GAUSSIAN, ROUNDING * rounding, 1e-300)
        if _find_weights(work, tukey, scale):
            _renew_inverse(work, inverse)
        if _take_step(work, scale, TOLERANCE + math.sqrt(work.rows) * ROUNDING * rounding / scale, x):
            return scale, True
    return scale, False


@inline
def _size(work: Work, x: Span) -> float:
    """A bound on the terms of A x."""
    size = 0.0
    for j in range(len(x)):
        size += abs(x[j]) * work.peaks[j]
    return size


@compact
def _shorten(work: Work, inverse: Span, size: float, x: Span) -> None:
    """x becomes FᵀF AᵀA x. That takes out what the rounding of larger steps has left in A's null space."""
    for j in range(len(x)):
        total = zero_item(work.residuals)
        for i in range(0, len(work.residuals), 2):
            first, second = _combine_two(work.columns, i, x)
            total += work.columns[j, i] * (first / size) + work.columns[j, i + 1] * (second / size)
        work.gradient[j] = lane_sum(total)
    for j in range(len(x)):
        x[j] = 0.0
    for k in range(len(x)):
        add_multiple(x, size * dot(inverse[k], section(work.gradient, 0, len(x))), inverse[k])


@inline
def _least_magnitude(work: Work, n: int) -> float:
    """Of b's items other than 0, or 0. Where most are 0, σ would otherwise shrink for ever."""
    least = broadcast(math.inf, work.residuals[0])
    for i in range(len(work.residuals)):
        least = min(least, where(work.columns[n, i] == 0, math.inf, abs(work.columns[n, i])))
    return -lane_max(-least) if any_lane(least < math.inf) else 0.0


@inline
def _find_residuals(work: Work, x: Span) -> None:
    b = work.columns[len(x)]
    for i in range(0, len(work.residuals), 2):
        first, second = _combine_two(work.columns, i, x)
        work.residuals[i], work.residuals[i + 1] = b[i] - first, b[i + 1] - second
    for i in range(len(work.magnitudes)):
        work.magnitudes[i] = abs(work.residuals[work.first + i])


@inline
def _combine_two(columns: Span, i: int, factors: Span) -> tuple[Vector, Vector]:
    """Vectors i and i + 1 of a sum of multiples of the columns."""
    first, second = factors[0] * columns[0, i], factors[0] * columns[0, i + 1]
    for j in range(1, len(factors)):
        first, second = fma(factors[j], columns[j, i], first), fma(factors[j], columns[j, i + 1], second)
    return first, second


@inline
def _median(work: Work, guess: float) -> tuple[float, float]:
    """The median magnitude, and a value just above its lower item: next round, that usually still splits them."""
    padding = len(work.magnitudes) * LANES - work.rows  # zeros, which sort first
    lower, between = order_statistic(work.magnitudes, (work.rows + 1) // 2, padding, guess)
    return lower if work.rows % 2 else between, between


@inline
def _weight(tukey: bool, u: Vector) -> Vector:
    """ψ(u) / u, for a residual of u times σ."""
    if tukey:
        inside = max(1 - u * u * TUKEY**-2, 0.0)
        return inside * inside
    return HUBER / max(abs(u), HUBER)


@inline
def _slope(tukey: bool, u: Vector) -> Vector:
    """ψ′(u)"""
    if tukey:
        share = min(u * u * TUKEY**-2, 1.0)
        return (1 - share) * (1 - 5 * share)
    return where(abs(u) <= HUBER, 1.0, 0.0)


@inline
def _find_weights(work: Work, tukey: bool, scale: float) -> bool:
    """Tells whether the inverse is stale."""
    fresh, reciprocal = work.weights[0] == work.weights[0], 1 / scale
    for i in range(work.first, len(work.weights)):
        work.weights[i] = weight = _weight(tukey, work.residuals[i] * reciprocal)
        fresh = fresh & (abs(weight - work.factored[i]) <= STALE * work.factored[i])
    return any_lane(where(fresh, 0.0, 1.0) > 0)


@compact
def _renew_inverse(work: Work, inverse: Span) -> None:
    """The columns of A Fᵀ are orthonormal, so their weighted Gram matrix is safe to factor, whatever A's condition."""
    n, system = len(inverse), work.system
    for i in range(0, len(work.weights), 2):
        work.factored[i], work.factored[i + 1] = work.weights[i], work.weights[i + 1]
        roots = math.sqrt(work.weights[i]), math.sqrt(work.weights[i + 1])
        for k in range(n):
            first, second = _combine_two(work.columns, i, inverse[k])
            work.chunk[k, i], work.chunk[k, i + 1] = roots[0] * first, roots[1] * second
    for k in range(n):
        for j in range(n):
            system[k, j], system[k, n + j] = UNSUPPORTED if j == k else 0.0, inverse[k, j]
    add_gram(work.chunk, len(work.weights), n, system)
    cholesky(system, n)


@inline
def _take_step(work: Work, scale: float, tolerance: float, x: Span) -> bool:
    """Tells whether the step, in standard errors, was too short to take."""
    n, pulls, steps, lengths, longest = len(x), work.chunk[0], work.system, work.lengths, 0.0
    for i in range(len(work.weights)):
        pulls[i] = work.weights[i] * work.residuals[i] * (1 / scale)
    for j in range(n):
        first = second = zero_item(pulls)
        for i in range(0, len(work.weights), 2):
            first, second = fma(work.columns[j, i], pulls[i], first), fma(work.columns[j, i + 1], pulls[i + 1], second)
        work.gradient[j] = lane_sum(first + second)
    for k in range(n):
        length = 0.0
        for j in range(n):
            length += steps[k, n + j] * work.gradient[j]
        lengths[k], longest = length, max(longest, abs(length))
    if longest <= tolerance:
        return True
    for j in range(n):
        change = 0.0
        for k in range(n):
            change += lengths[k] * steps[k, n + j]
        x[j] += scale * change
    return False


@compact
def _summarize(work: Work, tukey: bool, scale: float, rank: int) -> tuple[float, float]:
    """The sum of squared residuals, and Huber's estimate of the deviation (1981, section 7.6; statsmodels' H1)."""
    rss = pulls = slopes = squared_slopes = zero_item(work.residuals)
    for i in range(work.first, len(work.residuals)):
        u = work.residuals[i] / scale
        pull, slope = work.weights[i] * u, _slope(tukey, u)
        rss, pulls = rss + work.residuals[i] * work.residuals[i], pulls + pull * pull
        slopes, squared_slopes = slopes + slope, squared_slopes + slope * slope
    count, padding = work.rows, len(work.magnitudes) * LANES - work.rows
    mean, mean_square = (lane_sum(slopes) - padding) / count, (lane_sum(squared_slopes) - padding) / count
    correction = 1 + rank / count * (mean_square / mean**2 - 1)
    return lane_sum(rss), scale * correction * math.sqrt(lane_sum(pulls) / (count - rank)) / abs(mean)
