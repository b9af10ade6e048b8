"""Which of a clip's observations and tracks count in the fit, and what their residuals say of the noise."""

import math

from ..affine.outliers import find_passing
from ..bundle.errors import PointError, is_behind, point_error
from ..bundle.noise import Noise, Totals, distorted_squares, noise_from, student_factor
from ..bundle.tally import FRAME_SUMS, frame_terms
from ..dense.space import summed, vec3
from ..dense.vectors import fill
from ..projection.camera import project
from ..runtime.jit import inline, step
from ..runtime.simd import broadcast, lane_sum, where
from ..runtime.span import Span, as_lanes, flattened, local_zeros_like, section
from .points import admit_all, improve, reject_glitches
from .state import (
    INLIERS,
    POSE_UNKNOWNS,
    POSITION,
    SQUARES,
    WEIGHT,
    Clip,
    Rules,
    chart_of,
    error_at,
    freedom_of,
    get4,
    whitening_of,
)

GAUGE = 7


@step
def select(clip: Clip, variance: float, slack: float, width: float, rules: Rules, scratch: Span) -> tuple[float, float]:
    """Choose the inliers, and give each track the weight 1 or 0. One within `slack` times the variance passes anyway.

    Gives the new variance, and the share of the cost in tracks that entered or left the fit.
    """
    tracks, harmless = clip.tracks, (rules.least_glitch * width) ** 2
    for p in range(tracks.shape[1]):
        scratch[0, p] = tracks[WEIGHT, p]
    admit_all(clip)
    improve(clip)
    reject_glitches(clip, variance, rules.glitch, harmless, rules.rejected_share)
    variance = _judge_fit(clip, harmless, rules, section(scratch, 1, len(scratch)))
    largest, count, cost, changed = max(rules.glitch * variance, (rules.plain_miss * width) ** 2), 0, 0.0, 0.0
    for p in range(tracks.shape[1]):
        freedom = freedom_of(tracks, p)
        if freedom > 0:
            squares = tracks[SQUARES, p]
            fits = (scratch[3, count] > 0 and squares < largest * freedom) or squares < slack * variance * freedom
            relative = error_of(tracks, p).relative
            is_kept = fits and not is_behind(relative, variance, tracks[INLIERS, p], rules.beyond_infinity)
            tracks[WEIGHT, p], count, squares = is_kept, count + 1, max(squares, variance * freedom)
            cost, changed = cost + is_kept * squares, changed + (is_kept != scratch[0, p]) * squares
        else:
            tracks[WEIGHT, p] = 0.0
    return variance, changed / cost


@inline
def _judge_fit(clip: Clip, harmless: float, rules: Rules, scratch: Span) -> float:
    """The third row of `scratch` tells which of the tracks that have freedom pass. Gives the noise's variance."""
    count, total = 0, 0.0
    for p in range(clip.tracks.shape[1]):
        freedom = freedom_of(clip.tracks, p)
        if freedom > 0:
            scratch[0, count] = clip.tracks[SQUARES, p]
            scratch[1, count] = freedom
            count += 1
            total += freedom
    cuts = rules.track_excess, rules.uneven_excess, rules.uneven_noise
    typical = find_passing(scratch[0], scratch[1], 0.0, harmless, cuts, section(scratch[2], 0, count), scratch[3])
    return typical / max(1 - _camera_unknowns(clip) / total, 0.05)


@inline
def _camera_unknowns(clip: Clip) -> int:
    return POSE_UNKNOWNS * len(clip.cameras) + 2 - GAUGE


@step
def error_of(tracks: Span, p: int) -> PointError:
    return point_error(get4(tracks, POSITION, p), chart_of(tracks, p), whitening_of(tracks, p))


@step
def noise_of(clip: Clip, slots: Span, chosen: Span, by_frame: Span, before: Span) -> tuple[Noise, float]:
    """From the `chosen` tracks, in the frames' `slots`. Also gives their mean variance.

    `by_frame` gets each frame's count of inliers and their squares. `before` is scratch of three rows.
    """
    fill(flattened(section(before, 0, 3)), 0.0)
    distorted = products = pairs = inliers = squares = tracks = 0.0
    for frame in range(len(slots)):
        sums, product, pair = _frame_sums(clip, slots[frame], as_lanes(chosen), as_lanes(before))
        count, own, x, y, radii, stretch, shear = sums
        by_frame[0, frame], by_frame[1, frame], inliers, squares = count, own, inliers + count, squares + own
        distorted += distorted_squares(count, x, y, radii, stretch, shear)
        products += product
        pairs += pair
    for p in range(len(chosen)):
        tracks += chosen[p]
    totals = Totals(float(len(slots)), tracks, inliers, 2 * inliers - 3 * tracks, squares, distorted, products / pairs)
    redundancy, in_view = totals.freedom - _camera_unknowns(clip), inliers / len(slots)
    noise = noise_from(totals, in_view, student_factor(redundancy, in_view))
    return noise, squares / redundancy if redundancy > 0 else math.inf


@inline
def _frame_sums(clip: Clip, slot: int, chosen: Span, before: Span) -> tuple[tuple[float, ...], float, float]:
    """Of `frame_terms`, and of the residuals' products and mean squares with those `before`, which these replace."""
    camera, sums = clip.cameras[slot], local_zeros_like(chosen, FRAME_SUMS)
    products = pairs = broadcast(0.0, chosen[0])
    for group in range(len(chosen)):
        pixel = project(camera, get4(as_lanes(clip.tracks), POSITION, group)).pixel
        u, v = error_at(as_lanes(clip.xy)[slot], group, pixel)
        weight = as_lanes(clip.weights)[slot, group] * chosen[group]
        for k, term in enumerate(frame_terms(camera, pixel, u, v, weight)):
            sums[k] += where(weight > 0.0, term, 0.0)
        a, b, both = before[0, group], before[1, group], weight * before[2, group] > 0.0
        products += where(both, u * a + v * b, 0.0)
        pairs += where(both, 0.5 * (u * u + v * v + a * a + b * b), 0.0)
        before[0, group], before[1, group], before[2, group] = u, v, weight
    totals = summed(vec3(sums)) + summed(vec3(section(sums, 3, 6))) + (lane_sum(sums[6]),)
    return totals, lane_sum(products), lane_sum(pairs)
