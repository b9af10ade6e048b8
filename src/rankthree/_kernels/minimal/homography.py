"""Homographies among matches that may be wrong: from four matches in each lane, and by Gauss–Newton on all.

A homography is its nine entries, between normalised points, and its w is positive at the inliers.
"""

import math

import numpy as np

from ..dense.cholesky import back_substitute, cholesky
from ..dense.order import median
from ..dense.random import Random
from ..dense.space import Mat3, cofactors, inner, plus, put, times, vec3
from ..dense.vectors import add_multiple, dot
from ..runtime.heap import copied, zeros
from ..runtime.jit import compact, inline, step
from ..runtime.routines import routine
from ..runtime.simd import LANES, Vector, any_lane, in_lane, lane_sum, spread, where, with_lane
from ..runtime.span import Span, as_lanes, local_zeros, local_zeros_like
from ..runtime.structs import Floats, Floats2, Floats3, Ints, struct
from .consensus import (
    FEW,
    MOST_SCORED,
    PREVIEWED,
    SETTLED,
    SLACK,
    draw_samples,
    is_enough,
    is_promising,
    least_lane,
    list_known,
    spread_over,
    typical,
)

SAMPLE, ENTRIES = 4, 9
MOST_SAMPLES = 16_384  # enough if a sixth of the matches are right
MAX_STEPS = 30
LEAST_AREA = 1e-9  # of a triangle of a sample's normalised points
STRAY, MOST_FITS = 5.0, 4  # in `off_homography`, a match so many medians off is left out of the next fit

X, Y, U, V, WEIGHT, TABLE_ROWS = range(6)  # the source, the target, and 1 or 0
_ENTRY_ITEMS = ENTRIES * LANES


@struct
class Matches:
    table: Floats2  # a column for each match, and spare ones up to whole vectors
    known: Ints  # the columns without NaN
    frames: Floats2  # for the source and the target, the middle's x and y, and the unit
    system: Floats2


@compact
def room_for_matches(count: int) -> Matches:
    table = zeros((TABLE_ROWS, (count + LANES - 1) // LANES * LANES))
    return Matches(table, zeros(count, np.int64), zeros((2, 3)), zeros((ENTRIES, ENTRIES + 1)))


@step
def load_matches(matches: Matches, source: Span, target: Span, known: Span) -> int:
    """Fill the table, and `known` with the rows that hold no NaN. Gives their number, or -1 at an infinity."""
    count = list_known(source, 2, target, known)
    matches.known = known[: max(count, 0)]
    matches.table[:] = 0.0
    if count > 0:
        _load_side(source, matches.known, matches.frames[0], matches.table[X:U])
        _load_side(target, matches.known, matches.frames[1], matches.table[U:WEIGHT])
    for k in matches.known:
        matches.table[WEIGHT, k] = 1.0
    return count


@step
def _load_side(points: Span, known: Span, frame: Span, out: Span) -> None:
    some = spread_over(known, local_zeros_like(known, FEW))
    values = local_zeros(FEW)[: len(some)]
    frame[0], frame[1] = typical(points, known, 0), typical(points, known, 1)
    for place, k in enumerate(some):
        values[place] = abs(points[k, 0] - frame[0]) + abs(points[k, 1] - frame[1])
    unit = median(values)
    if unit == 0:  # most of them are one point
        for k in known:
            unit = max(unit, abs(points[k, 0] - frame[0]) + abs(points[k, 1] - frame[1]))
    frame[2] = unit if unit else 1.0
    x, y, scale = frame[0], frame[1], 1 / frame[2]
    for k in known:
        out[0, k] = (points[k, 0] - x) * scale
        out[1, k] = (points[k, 1] - y) * scale


@step
def search_homography(matches: Matches, limit: float, random: Random, best: Span) -> tuple[int, int, float]:
    """Fill `best` with the homography of least squared residuals, each cut off at `limit`.

    Gives the number of samples, and the inliers' number and sum of squares: inf if every sample was degenerate.
    """
    known, h = matches.known, local_zeros(ENTRIES)
    picks, scored = local_zeros_like(known, LANES, SAMPLE), spread_over(known, local_zeros_like(known, MOST_SCORED))
    previewed, widest = spread_over(known, local_zeros_like(known, PREVIEWED)), SLACK * limit
    least_score = least_cost = best_squares = math.inf
    samples = best_inliers = 0
    while samples < MOST_SAMPLES and not is_enough(samples, SAMPLE, best_inliers, len(known)):
        draw_samples(known, random, picks)
        samples += LANES
        candidates, is_valid = _through_samples(matches.table, picks)
        if not any_lane(is_valid):
            continue
        if len(scored) > 2 * PREVIEWED:
            previews = _score(matches.table, previewed, candidates, widest)
            if not is_promising(previews, least_score, len(scored), widest):
                continue
        scores = where(is_valid, _score(matches.table, scored, candidates, widest), math.inf)
        lane, least_score = least_lane(scores, least_score)
        if lane < 0:
            continue
        for k, entry in enumerate(candidates[0] + candidates[1] + candidates[2]):
            h[k] = in_lane(entry, lane)
        inliers, squares = _refine(matches, h, limit)
        cost = squares + (len(known) - inliers) * limit
        if cost < least_cost:
            least_cost, best_inliers, best_squares = cost, inliers, squares
            best[:] = h
    return samples, best_inliers, best_squares


@inline
def _picked(table: Span, row: int, picks: Span, place: int) -> tuple[Vector, Vector, Vector]:
    """A homogeneous point of each lane's sample."""
    x = y = spread(0.0)
    for lane in range(LANES):
        x = with_lane(x, lane, table[row, picks[lane, place]])
        y = with_lane(y, lane, table[row + 1, picks[lane, place]])
    return x, y, spread(1.0)


@inline
def _basis(table: Span, row: int, picks: Span) -> tuple[Mat3, Mat3, tuple[Vector, Vector, Vector], Vector]:
    """The first three points; the sides opposite them; the fourth's height over each; and their own height."""
    corners = _picked(table, row, picks, 0), _picked(table, row, picks, 1), _picked(table, row, picks, 2)
    sides, fourth = cofactors(corners), _picked(table, row, picks, 3)
    heights = inner(sides[0], fourth), inner(sides[1], fourth), inner(sides[2], fourth)
    return corners, sides, heights, inner(sides[0], corners[0])


@inline
def _through_samples(table: Span, picks: Span) -> tuple[Mat3, Vector]:
    """Each lane's homography, and whether it has one: no three points in line, and all on one side of the horizon."""
    _, sides, before, area = _basis(table, X, picks)
    corners, _, after, new_area = _basis(table, U, picks)
    is_valid = min(abs(area), abs(new_area)) > LEAST_AREA
    zero = spread(0.0)
    u = v = w = zero, zero, zero
    for k in range(3):
        factor = after[k] / (before[k] * new_area)
        is_valid = is_valid & (factor * area > 0.0) & (min(abs(before[k]), abs(after[k])) > LEAST_AREA)
        u = plus(u, factor * corners[k][0], sides[k])
        v = plus(v, factor * corners[k][1], sides[k])
        w = plus(w, factor, sides[k])
    return (u, v, w), is_valid


@inline
def _transfer(h: Mat3, table: Span, k: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Where column `k`'s source goes, one over its w, and its squared miss, which is inf beyond the horizon."""
    x, y = table[X, k], table[Y, k]
    nearness = 1.0 / (h[2][0] * x + (h[2][1] * y + h[2][2]))
    u = (h[0][0] * x + (h[0][1] * y + h[0][2])) * nearness
    v = (h[1][0] * x + (h[1][1] * y + h[1][2])) * nearness
    across, down = table[U, k] - u, table[V, k] - v
    return u, v, nearness, where(nearness > 0.0, across * across + down * down, math.inf)


@inline
def _rows(h: Span) -> Mat3:
    return vec3(h), vec3(h[3:]), vec3(h[6:])


@inline
def _score(table: Span, scored: Span, h: Mat3, limit: float) -> Vector:
    total = spread(0.0)
    for k in scored:
        total += min(spread(limit), _transfer(h, table, k)[3])
    return total


@step
def _refine(matches: Matches, h: Span, limit: float) -> tuple[int, float]:
    """Gauss–Newton, with the inliers chosen anew at each step, at first loosely. Gives their number and squares."""
    trial, change = local_zeros(ENTRIES), local_zeros(ENTRIES)
    for slack in (SLACK * SLACK, SLACK):
        add_multiple(h, 1.0, change)
        _linearize(matches, h, slack * limit, False)
        _solve(matches.system, change)
    inliers, squares, least = 0, 0.0, math.inf
    for _ in range(MAX_STEPS):
        trial[:] = h
        add_multiple(trial, 1.0, change)
        count, total = _linearize(matches, trial, limit, False)
        cost = total + (len(matches.known) - count) * limit
        if not cost < least:
            break
        h[:] = trial
        inliers, squares, least = count, total, cost
        if not _solve(matches.system, change) * inliers > SETTLED * squares:
            break
    return inliers, squares


@step
def _linearize(matches: Matches, h: Span, limit: float, at_targets: bool) -> tuple[int, float]:
    """Fill the system from the matches within `limit`, and give their number and their sum of squares.

    With the derivatives taken `at_targets`, a step from any affine map lands on the linear least-squares fit.
    """
    table, rows = as_lanes(matches.table), _rows(h)
    sums = as_lanes(local_zeros(5, _ENTRY_ITEMS))  # of m mᵀ times 1, u, v and u² + v²; and the gradient
    zero = count = squares = spread(0.0)
    for k, weight in enumerate(table[WEIGHT]):
        u, v, nearness, square = _transfer(rows, table, k)
        is_inlier = (weight > 0.0) & (square < limit)
        u, v, nearness, square = where(is_inlier, (u, v, nearness, square), (zero, zero, zero, zero))
        across, down = table[U, k] - u, table[V, k] - v
        if at_targets:
            u, v = table[U, k], table[V, k]
        count += where(is_inlier, 1.0, 0.0)
        squares += square
        m = nearness * table[X, k], nearness * table[Y, k], nearness
        for i in range(3):
            sums[4, i] += across * m[i]
            sums[4, 3 + i] += down * m[i]
            sums[4, 6 + i] -= (u * across + v * down) * m[i]
            for j in range(3):
                if j >= i:  # with constant bounds, both loops unroll
                    sums[0, 3 * i + j] += m[i] * m[j]
                    sums[1, 3 * i + j] += u * (m[i] * m[j])
                    sums[2, 3 * i + j] += v * (m[i] * m[j])
                    sums[3, 3 * i + j] += (u * u + v * v) * (m[i] * m[j])
    _assemble(sums, h, matches.system)
    return int(lane_sum(count)), lane_sum(squares)


@inline
def _assemble(sums: Span, h: Span, system: Span) -> None:
    """No match tells the scale of `h`, so an equation is added that holds the inliers' mean w."""
    system[:] = 0.0
    for i in range(3):
        for j in range(3):
            if j >= i:
                system[i, j] = system[j, i] = system[3 + i, 3 + j] = lane_sum(sums[0, 3 * i + j])
                system[i, 6 + j] = system[j, 6 + i] = -lane_sum(sums[1, 3 * i + j])
                system[3 + i, 6 + j] = system[3 + j, 6 + i] = -lane_sum(sums[2, 3 * i + j])
                system[6 + i, 6 + j] = lane_sum(sums[3, 3 * i + j])
    for i in range(ENTRIES):
        system[i, ENTRIES] = lane_sum(sums[4, i])
    w = vec3(h[6:])
    gauge = inner(vec3(system[0]), w), inner(vec3(system[1]), w), inner(vec3(system[2]), w)
    weighted = times(1 / inner(gauge, w), gauge)
    for i in range(3):
        for j in range(i, 3):
            system[6 + i, 6 + j] += weighted[i] * gauge[j]


@step
def _solve(system: Span, change: Span) -> float:
    """Gives what the step would take off the sum of squares."""
    ridge = 1e-13 * (system[0, 0] + system[1, 1] + system[2, 2])  # for points in one line
    for i in range(ENTRIES):
        system[i, i] += ridge
    cholesky(system, ENTRIES)
    back_substitute(system, ENTRIES, change)
    gain = 0.0
    for row in system:
        gain += row[ENTRIES] ** 2
    return gain


@step
def keep_inliers(matches: Matches, h: Span, limit: float) -> None:
    """Take the weight off every other match."""
    table = as_lanes(matches.table)
    for k in range(table.shape[1]):
        table[WEIGHT, k] *= where(_transfer(_rows(h), table, k)[3] < limit, 1.0, 0.0)


@routine
def off_homography(pairs: Floats3) -> float:
    """The median distance of pairs of pixels, (N, 2, 2), from the homography that most of them follow."""
    source, target, matches = zeros((len(pairs), 2)), zeros((len(pairs), 2)), room_for_matches(len(pairs))
    for k, pair in enumerate(pairs):
        source[k], target[k] = pair[0], pair[1]
    load_matches(matches, source, target, matches.known)
    weights, misses, usual = matches.table[WEIGHT], zeros(len(pairs)), 0.0
    for _ in range(MOST_FITS):
        _linear_misses(matches, misses)
        usual, before = median(copied(misses)), dot(weights, weights)
        for k, miss in enumerate(misses):
            if miss > STRAY * usual:
                weights[k] = 0.0
        if dot(weights, weights) == before:
            break
    return matches.frames[1, 2] * usual


@compact
def _linear_misses(matches: Matches, out: Floats) -> None:
    """Of the linear fit, along x plus along y, and times w."""
    h, change, table = local_zeros(ENTRIES), local_zeros(ENTRIES), matches.table
    put(h[6:], (0.0, 0.0, 1.0))
    _linearize(matches, h, math.inf, True)
    _solve(matches.system, change)
    add_multiple(h, 1.0, change)
    for k in range(len(out)):
        u, v, nearness, _ = _transfer(_rows(h), table, k)
        out[k] = (abs(table[U, k] - u) + abs(table[V, k] - v)) / abs(nearness)
