"""The loop over short clips with perspective, and each one's stages.

A clip is answered here only if it is plain: one rigid body in depth, one lens whose focal length is clear, and every
frame well placed. Any other is left unsolved, for the refinement that can correct it or explain a refusal.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from ..dense.space import inverse, put, times, trace
from ..dense.vectors import fill, rescale
from ..projection.camera import PERSPECTIVE
from ..runtime.jit import Array, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, flattened, section, span, spans_at
from ..status import TrackStatus
from . import doubts
from .adjust import adjust_roughly, polish, prepare, weigh_tracks
from .lens import Beliefs, choose_lens, free_for_a_start, is_lens_plain
from .points import locate
from .selection import noise_of, select
from .start import place_ends, resect_all
from .state import INLIERS, KEYFRAMES, LENS_UNKNOWNS, VIEWS, WEIGHT, Clip, Rules, first_slots, get3
from .stuck import remove_freezes
from .system import for_slots
from .uncertainty import FIRM, POINT, bends_of, judge_parallax, own_errors, shape_of
from .workspace import Workspace

FIRST_SLACK = 2.0  # typical variances up to which a track passes among cameras that were only resected
MAX_ROUNDS, SETTLED = 4, 0.015
SAFETY = 3.0  # how many times the depth's uncertainty must be under its limit


class Doubt(IntEnum):
    NONE = 0
    START = 1
    FIT = 2  # it does not converge, or tracks lie still
    FRAME = 3
    LENS = 4  # it is unusual, or loose
    BODY = 5  # some tracks may follow another, or be stuck
    DEPTH = 6


class Results(NamedTuple):
    """With a leading axis for the clip. Rows follow the frames, and lengths are in the cameras' own unit."""

    cameras: Array  # (F, FIELDS)
    points: Array
    by_frame: Array  # (2, F): the count of the used tracks' inliers, and their squares
    track_rms: Array
    point_errors: Array
    uncertainty: Array  # of the depth, and of the focal length
    status: Array
    is_rejected: Array  # (F, P)
    doubt: Array


class Job(NamedTuple):
    xy: Array  # (clips, F, P, 2)
    lenses: Array  # (clips, 5, POSE): each one's `Beliefs`
    widths: Array  # of their pictures
    slots: Array  # of each frame
    resections: Array  # (F - 2, 2): a slot, and the one that it starts from
    pose_draws: Array  # for `place_ends`
    pose_starts: Array
    body_draws: Array  # for `may_hold_a_body`
    signs: Array  # for `bends_of`
    rules: Rules


@block_kernel
def solve_clips(block: int, blocks: int, job: Job, memory: Workspace, out: Results) -> None:
    first, last = share(len(job.xy), block, blocks)
    for k in range(first, last):
        _solve(job, spans_at(memory, block), out, k)


@step
def _solve(job: Job, space: Workspace, out: Results, k: int) -> None:
    lens, by_frame = span(job.lenses)[k], span(out.by_frame)[k]
    beliefs = Beliefs(lens[0], lens[1], lens[2], lens[3], lens[4], space.is_free)
    if not _load(span(job.xy)[k], span(job.slots), space.clip) or not _start(job, space, beliefs, job.widths[k]):
        out.doubt[k] = Doubt.START.value
        return
    variance = _refine(job, space, beliefs, k, by_frame)
    if not variance > 0:
        out.doubt[k] = Doubt.FIT.value
    else:
        out.doubt[k] = _judge(job, space, beliefs, variance, out, k)
        _put_result(space.clip, span(job.xy)[k], span(job.slots), beliefs, space.errors, out, k)


@step
def _load(xy: Span, slots: Span, clip: Clip) -> bool:
    """False if any coordinate is infinite."""
    fill(flattened(clip.xy), math.nan)
    largest = 0.0
    for frame in range(len(xy)):
        for p in range(xy.shape[1]):
            x, y = xy[frame, p, 0], xy[frame, p, 1]
            if not (math.isnan(x) or math.isnan(y)):
                clip.xy[slots[frame], 0, p], clip.xy[slots[frame], 1, p], largest = x, y, max(largest, abs(x) + abs(y))
    return largest < math.inf


@step
def _start(job: Job, space: Workspace, beliefs: Beliefs, width: float) -> bool:
    """The two ends, then the keyframes, which settle the lens and the shape roughly, and then the other frames."""
    clip, keyframes, scratch = space.clip, first_slots(space.clip, KEYFRAMES), space.scratch.by_track[0]
    if not place_ends(
        clip,
        beliefs.usual,
        job.rules.plain_miss * width,
        span(job.pose_draws),
        span(job.pose_starts),
        space.two_views,
        scratch,
    ):
        return False
    locate(first_slots(clip, 2))
    resect_all(
        clip, section(span(job.resections), 0, KEYFRAMES - 2), weigh_tracks(clip, scratch), space.system.jacobian
    )
    locate(keyframes)
    free_for_a_start(beliefs)
    if not adjust_roughly(keyframes, for_slots(space.system, KEYFRAMES), beliefs, space.scratch):
        return False
    resect_all(
        clip,
        section(span(job.resections), KEYFRAMES - 2, len(job.resections)),
        weigh_tracks(clip, scratch),
        space.system.jacobian,
    )
    locate(clip)
    return clip.cameras[0, PERSPECTIVE] > 0


@step
def _refine(job: Job, space: Workspace, beliefs: Beliefs, k: int, by_frame: Span) -> float:
    """Adjust on the tracks that pass, and test all again, until the choice stands. Gives the variance, or else 0."""
    clip, system, scratch, rules = space.clip, space.system, space.scratch.by_track, job.rules
    width = job.widths[k]
    variance, _ = select(clip, weigh_tracks(clip, scratch[0]), FIRST_SLACK, width, rules, scratch)
    removed, still = remove_freezes(clip, span(job.xy)[k], span(job.slots), width, rules, space.rows)
    if still:
        return 0.0
    if removed:
        variance, _ = select(clip, variance, FIRST_SLACK, width, rules, scratch)
    for count in range(MAX_ROUNDS):
        if not (variance > (rules.least_noise * width) ** 2 and prepare(clip, system, count == 0)):
            break
        noise, _ = noise_of(clip, span(job.slots), clip.tracks[WEIGHT], by_frame, scratch)
        choose_lens(system, clip.cameras[0], beliefs, noise.student * noise.repeats * variance, rules)
        if not polish(clip, system, beliefs, variance, space.scratch.step):
            break
        variance, changed = select(clip, variance, 0.0, width, rules, scratch)
        if changed <= SETTLED:
            return variance
    return 0.0


@step
def _judge(job: Job, space: Workspace, beliefs: Beliefs, variance: float, out: Results, k: int) -> int:
    """Gives the `Doubt`, and leaves the uncertainties."""
    clip, errors, scratch, rules, width = space.clip, space.errors, space.scratch.by_track, job.rules, job.widths[k]
    size, by_frame = judge_parallax(clip, variance, rules, errors, scratch[0]), span(out.by_frame)[k]
    noise, mean_variance = noise_of(clip, span(job.slots), errors[FIRM], by_frame, scratch)
    if doubts.has_weak_frame(clip, span(job.slots), by_frame, variance, rules):
        return Doubt.FRAME.value
    is_distorted = noise.distortion > rules.least_glitch * width / 4  # as by a rolling shutter
    if is_distorted or not is_lens_plain(
        space.system, clip.cameras[0], beliefs, noise.student * noise.repeats * variance, rules
    ):
        return Doubt.LENS.value
    white = max(variance * (1 - noise.slow), (rules.body_noise * width) ** 2)
    if doubts.may_hold_a_body(clip, white, span(job.body_draws), rules, space.search, scratch[0]):
        return Doubt.BODY.value
    shape, inflated = shape_of(errors), noise.student * noise.repeats * noise.shared * mean_variance
    bends = bends_of(clip, space.system, beliefs, inflated, span(job.signs), shape, errors, space.scratch.step)
    scatter = own_errors(clip, variance, noise, errors, span(out.point_errors)[k]) / shape.points / trace(shape.scatter)
    depth = math.sqrt(max(bends.shape + scatter, bends.turn / max(bends.tilt, 0.25)))
    out.uncertainty[k, 0], out.uncertainty[k, 1] = depth, math.sqrt(bends.focal)
    is_deep = (
        size * clip.cameras[0, PERSPECTIVE] > rules.weak_relief
        and 1 / trace(inverse(shape.scatter)) > (rules.hinge_thickness * size) ** 2
    )
    is_firm = (
        SAFETY * depth < rules.depth_uncertainty
        and bends.focal < rules.linear_focal**2
        and bends.tilt > rules.linear_tilt * bends.turn
    )
    return Doubt.NONE.value if is_deep and is_firm else Doubt.DEPTH.value


@step
def _put_result(clip: Clip, xy: Span, slots: Span, beliefs: Beliefs, errors: Span, out: Results, k: int) -> None:
    for frame in range(len(slots)):
        camera = span(out.cameras)[k, frame]
        rescale(camera, 1.0, clip.cameras[slots[frame]])
        for field in range(LENS_UNKNOWNS):
            camera[field] = camera[field] if beliefs.is_free[field] else beliefs.usual[field]
    tracks = clip.tracks
    for p in range(out.points.shape[1]):
        is_used, squares = errors[FIRM, p] > 0, 0.0
        put(span(out.points)[k, p], times(1.0 if is_used else math.nan, get3(errors, POINT, p)))
        for frame in range(len(slots)):
            weight = clip.weights[slots[frame], p]
            out.is_rejected[k, frame, p] = is_used and not weight and not math.isnan(xy[frame, p, 0] + xy[frame, p, 1])
            squares += clip.squares[slots[frame], p] * (weight if is_used else 1.0)
        out.track_rms[k, p] = math.sqrt(squares / 2 / tracks[INLIERS if is_used else VIEWS, p])
        if tracks[VIEWS, p] < 2:
            out.status[k, p], out.track_rms[k, p] = TrackStatus.TOO_FEW_VIEWS.value, math.nan
        elif tracks[WEIGHT, p]:
            out.status[k, p] = TrackStatus.USED.value if is_used else TrackStatus.NO_PARALLAX.value
        else:
            out.status[k, p] = TrackStatus.OUTLIER.value
