"""Many clips, each through the stages of `factorize` with no Python between. One that is not plain is passed on."""

import math
from collections.abc import Iterator

import numpy as np

from .._kernels.dense.order import numbers_up_to
from .._kernels.dense.random import Random
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import block_routine, give_up, routine, succeeds
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Codes2, Codes3, Floats2, Floats3, Floats4, struct
from .._kernels.runtime.threads import usable_threads
from ..camera.cameras import Cameras
from ..camera.fields import FIELDS, PERSPECTIVE, PLACED
from ..camera.poses import SCALED
from ..judge.flatness import SUSPECT, joints_of
from ..judge.private_fields import may_hide_zoom
from ..judge.readout import is_called_for
from ..judge.selection import Selection
from ..judge.still import contradicts_size, count_outside, motion_of, moving
from ..judge.uncertainty import point_uncertainty
from ..judge.verdict import is_trusted
from ..scene.estimate import Estimate
from ..scene.gauge import Gauged, lens_of, pinholes_in_gauge, without_perspective
from ..scene.model import NONE_REJECTED, Solution
from ..scene.observations import ByFrame
from ..scene.picture import picture_of
from ..scene.report import Stop
from ..scene.tracks import Size
from ..scene.unknowns import LensPrior, unknowns_in
from ..start.bodies import may_have_bodies
from ..start.choice import deep_start, leaves_a_larger_piece
from ..start.keyframes import is_ordered
from ..start.loops import visit_numbers
from ..start.pauses import joined_frames
from ..start.regrowth import suspect_frames
from .request import LARGEST_SPAN, SMALLEST_SPAN, Request
from .solution import left_out, mark_still, model_name, outcome_of
from .stages import (
    Body,
    adjust_all,
    choose,
    complete_start,
    covers,
    judge,
    may_be_flat,
    sample_of,
    with_best_lens_model,
)

ITEMS_AT_ONCE = 500_000  # of pixels, for each thread, between chances to hear Ctrl-C
IS_SOLVED, RMS, DEPTH_ERROR, FOCAL_ERROR, PATH_ERROR, OUTSIDE, ZOOMS, HAS_PERSPECTIVE, FIGURES = range(9)


@struct
class Batch:
    """What was asked for, and room for each clip's `Outcome`."""

    xy: Floats4
    prior: LensPrior
    size: tuple[int, int]
    robust: bool
    needs_perspective: bool
    seed: int
    cameras: Floats3
    frame_rms: Floats2
    turn_errors: Floats2
    points: Floats3
    point_errors: Floats2
    track_rms: Floats2
    figures: Floats2
    track_status: Codes2
    is_rejected: Codes3


def solve_plain_clips(xy: Array, chosen: Array, request: Request, size: Size | None) -> Iterator[Solution | None]:
    """For each of the `chosen` clips of `xy`, (B, F, P, 2). All get the same random numbers."""
    _, frames, tracks, _ = xy.shape
    prior, seed, threads = LensPrior.of(request.lens), Random.seeded(request.seed).state, usable_threads()
    at_once = threads * (ITEMS_AT_ONCE // xy[0].size + 1)
    for start in range(0, len(chosen), at_once):
        part = np.ascontiguousarray(xy[chosen[start : start + at_once]], np.float64)
        shapes = (frames, FIELDS), (frames,), (frames,), (tracks, 4), (tracks,), (tracks,), (FIGURES,)
        numbers = [np.zeros((len(part), *shape)) for shape in shapes]
        codes = [np.zeros((len(part), *shape), np.int8) for shape in ((tracks,), (frames, tracks))]
        batch = Batch(part, prior, size or (0, 0), request.robust, request.camera == "pinhole", seed, *numbers, *codes)
        _solve_batch(batch)
        yield from _solutions(batch)


@routine
def _solve_batch(batch: Batch) -> None:
    _try_clip(len(batch.xy), 1000 * len(batch.xy) * batch.xy.shape[1] * batch.xy.shape[2], batch)


@block_routine
def _try_clip(clip: int, _: int, batch: Batch) -> None:
    batch.figures[clip, IS_SOLVED] = succeeds(_solve_clip, batch, clip)


@routine
def _solve_clip(batch: Batch, clip: int) -> None:
    """Gives up at the first doubt."""
    seen, random = _observations(batch.xy[clip]), Random(batch.seed)
    picture = picture_of(seen.xy, batch.size)
    _require(not contradicts_size(seen, picture))
    motion, unknowns = motion_of(seen, picture, batch.robust), unknowns_in(picture, SCALED, batch.prior)
    body = Body(motion, moving(motion), numbers_up_to(seen.frames))
    _require(count_true(joined_frames(motion, picture.width, False)) == seen.frames - 1)
    _require(is_ordered(body.seen, picture.width, random))
    _require(not (batch.robust and len(visit_numbers(body.seen, body.order))))
    sample = sample_of(body, unknowns)
    _require(not sample.may_pan)

    start = deep_start(sample.seen, sample.keys, sample.windows, unknowns, random)
    placed = start.grown.cameras.count_placed
    _require(start.is_plain and not leaves_a_larger_piece(placed, len(sample.keys) - placed))
    _require(not (start.grown.unknowns.has_perspective and count_true(suspect_frames(start.grown))))
    estimate = with_best_lens_model(sample, start.grown, random)
    body, estimate = complete_start(body, estimate)

    _require(not may_hide_zoom(estimate))
    choice = choose(body, estimate, may_be_flat(sample, estimate), random)
    estimate = choice.estimate
    _require(choice.is_plain and not choice.is_in_vain)
    _require(not is_called_for(estimate, choice.bends.readout) and not estimate.unknowns.private & ~(1 << PERSPECTIVE))

    adjusted = adjust_all(choice.whole, choice.bends.slow, batch.robust)
    estimate, selection = adjusted.estimate, adjusted.selection
    _require(not count_true(adjusted.links.is_weak) and covers(choice.estimate, estimate))
    judged = judge(adjusted, choice.bends, batch.robust, random)
    _require(adjusted.report.stop == Stop.CONVERGED and is_trusted(estimate, judged.errors))
    if not estimate.unknowns.has_perspective:
        _require(not batch.needs_perspective and _needs_no_other_fit(estimate, selection))
    _require(not (batch.robust and may_have_bodies(estimate)))

    outcome = outcome_of(estimate, selection.status, judged.residuals, point_uncertainty(estimate, judged.errors))
    for pair in left_out(estimate, selection, choice.body.motion, outcome):
        batch.is_rejected[clip, pair[0], pair[1]] = 1
    mark_still(outcome.track_status, choice.body.motion.still, motion.still)
    batch.cameras[clip] = outcome.cameras
    batch.frame_rms[clip] = outcome.frame_rms
    batch.turn_errors[clip] = judged.errors.turns
    batch.points[clip] = outcome.points
    batch.point_errors[clip] = outcome.point_errors
    batch.track_rms[clip] = outcome.track_rms
    batch.track_status[clip] = outcome.track_status
    batch.figures[clip, RMS] = outcome.rms
    batch.figures[clip, DEPTH_ERROR] = judged.errors.depth
    batch.figures[clip, FOCAL_ERROR] = judged.errors.focal
    batch.figures[clip, PATH_ERROR] = judged.errors.path
    batch.figures[clip, OUTSIDE] = count_outside(choice.body.motion, picture)
    batch.figures[clip, ZOOMS] = estimate.unknowns.zooms
    batch.figures[clip, HAS_PERSPECTIVE] = estimate.unknowns.has_perspective


@routine
def _needs_no_other_fit(estimate: Estimate, selection: Selection) -> bool:
    """Without perspective: no mirror image beyond a hinge, nor Tomasi–Kanade's, which needs every observation."""
    for thickness in joints_of(estimate).thickness:
        if not thickness >= SUSPECT:
            return False
    inliers = 0.0
    for p, is_used in enumerate(selection.used):
        inliers += is_used * estimate.points.inliers[p]
    return inliers < estimate.seen.frames * estimate.seen.tracks


@compact
def _require(holds: bool) -> None:
    if not holds:
        give_up()


@compact
def _observations(xy: Span) -> ByFrame:
    """Gives up on coordinates that `factorize` would refuse."""
    frames, tracks, _ = xy.shape
    starts, track, pixels = zeros(frames + 1, np.int64), zeros(frames * tracks, np.int32), zeros((frames * tracks, 2))
    count, low, high = 0, math.inf, -math.inf
    for frame in range(frames):
        for p in range(tracks):
            x, y = xy[frame, p, 0], xy[frame, p, 1]
            if x == x and y == y:
                track[count], pixels[count, 0], pixels[count, 1] = p, x, y
                low, high = min(low, min(x, y)), max(high, max(x, y))
                count += 1
        starts[frame + 1] = count
    _require(SMALLEST_SPAN < high - low < LARGEST_SPAN)
    return ByFrame(starts, track[:count], pixels[:count], tracks, count)


def _solutions(batch: Batch) -> Iterator[Solution | None]:
    is_placed = batch.cameras[..., PLACED] > 0
    tables, first = np.where(is_placed[..., None], batch.cameras, np.nan), is_placed.argmax(axis=1)
    in_first_frame = ~np.isnan(batch.xy[np.arange(len(first)), first]).any(axis=-1)
    points, has_rejected = batch.points[..., :3] / batch.points[..., 3:], batch.is_rejected.max(axis=(1, 2))
    *pinholes, units = pinholes_in_gauge(tables, points, in_first_frame, first)
    turn_errors = np.degrees(batch.turn_errors)
    for k, (is_solved, rms, depth, focal, path, outside, zooms, has_perspective) in enumerate(batch.figures.tolist()):
        if not is_solved:
            yield None
            continue
        if has_perspective:
            lens = lens_of(Cameras(tables[k]), first[k], batch.prior, bool(zooms))
            gauged = Gauged._make([*(part[k] for part in pinholes), lens, units[k]])
        else:
            gauged = without_perspective(Cameras(tables[k]), points[k], SCALED)
        yield Solution(
            model_name("pinhole" if has_perspective else "scaled", gauged.lens),
            *gauged[:4],
            batch.track_status[k],
            rms,
            batch.frame_rms[k],
            batch.track_rms[k],
            depth,
            gauged.unit * batch.point_errors[k],
            gauged.lens,
            focal if has_perspective else None,
            path if has_perspective else None,
            turn_errors[k],
            np.argwhere(batch.is_rejected[k]) if has_rejected[k] else NONE_REJECTED,
            outside=int(outside),
        )
