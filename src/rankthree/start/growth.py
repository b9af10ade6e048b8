"""Grow an estimate from its placed frames: resect those that see most of it, triangulate, and now and then refine."""

import math

import numpy as np

from .._kernels.dense.order import median, nonzero, sorted_by_key
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats, Floats2, Ints, Mask, struct
from ..bundle.resect import MOST_POINTS, resect, resect_at_once, scene_of
from ..bundle.triangulate import triangulate_some
from ..camera.cameras import Cameras, placed_frames, unplaced_cameras
from ..camera.fields import PLACED
from ..judge.points import PointErrors, looseness, point_errors, update_errors
from ..judge.selection import START_SLACK, refine_roughly, select
from ..scene.estimate import Estimate, freedom_of, on_frames, rows_of_kept
from ..scene.observations import ByFrame, rows_in
from ..scene.points import POSITION
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import rows_of, tiles_with
from .keyframes import frame_distance

REFINE_AT = 2.0  # times the frames that the last refinement had
REFINE_SOONER_AT, MOST_MISFIT = 1.05, 1.3  # if the newest tracks have this many times the variance, as the path drifts
REFINE_STEPS = 4
# The sooner ones wait while all so far have had more frames than so many, and so many times the placed ones.
EARLY_FRAMES, EARLY_SHARE = 1_500, 2.0
SOURCES = 4  # frames that share tracks with a new one, among which it looks for a pose to start from
BETWEEN_POINTS = 32  # for a frame between keyframes, on which nothing else rests
WAVE_SUPPORT = 0.6  # frames are placed together if they see this share of the known points that the best one does
KNOWN = 2.5  # the `looseness` up to which a point's depth can carry the scale on to another frame
KNOWN_BY_CHANCE = 0.08  # the share of the points that seem so in a long pause, where no scale is left to carry


@struct
class _Front:
    """What the unplaced frames can rest on. A wave changes it only near its own frames, however long the path is."""

    rows: Ints  # for each track of `seen`, its row in the estimate
    kept_rows: Ints  # the same, or -1 if it is not kept
    last_frame: Ints  # by row: the newest placed frame that sees it
    errors: PointErrors
    is_known: Mask
    counts: Floats2  # (2, F): the known points that each frame sees, and the kept ones
    tried: Floats  # the known points that each frame had when it was last tried
    size: float  # of the scene


@routine
def grow(estimate: Estimate) -> None:
    """Place every frame that can be reached."""
    size, count = select(estimate, slack=START_SLACK).size, len(estimate.frames)
    rows, last_frame = zeros(estimate.seen.tracks, np.int64), zeros(len(estimate.tracks), np.int64)
    for p, track in enumerate(estimate.tracks):
        rows[track] = p
    kept_rows, is_known = zeros(len(rows), np.int64), zeros(len(last_frame), np.bool_)
    kept_rows[:] = -1
    front = _Front(rows, kept_rows, last_frame, point_errors(estimate), is_known, zeros((2, count)), zeros(count), size)
    every, refined = copied(estimate.kept), estimate.cameras.count_placed
    every[:] = True
    for place in placed_frames(estimate.cameras):
        _mark_views(estimate, front, place, every)
    _update(estimate, front, every)
    spent = 0
    while estimate.cameras.count_placed < count and count_true(estimate.kept):
        tried, added, misfit = _add_wave(estimate, front)
        placed = estimate.cameras.count_placed
        is_urgent = misfit > MOST_MISFIT and spent < EARLY_FRAMES + EARLY_SHARE * placed
        due = (REFINE_SOONER_AT if is_urgent else REFINE_AT) * refined if added else refined + 1
        if due <= placed < count:
            front.size, refined = refine_roughly(estimate, REFINE_STEPS).size, placed
            spent += placed
            front.tried[:] = 0.0
            _update(estimate, front, every)
        elif not tried:
            break


@routine
def _add_wave(estimate: Estimate, front: _Front) -> tuple[int, int, float]:
    """How many frames were tried and placed, and the typical variance of their tracks over the estimate's."""
    wave, touched, added = _next_wave(estimate, front), zeros(len(estimate.tracks), np.bool_), 0
    scene, table = scene_of(estimate, estimate.seen, front.kept_rows, MOST_POINTS), estimate.cameras.table
    for place in wave:
        front.tried[place] = front.counts[0, place]
        source = _most_alike(estimate, place, _neighbours(estimate, front, place))
        if not resect(scene, estimate.frames[place], table[source], table[place]):
            other = _most_alike(estimate, place, placed_frames(estimate.cameras))
            if other == source or not resect(scene, estimate.frames[place], table[other], table[place]):
                continue
        _mark_views(estimate, front, place, touched)
        added += 1
    if not added:
        return len(wave), 0, 1.0
    misfit = _add_views(estimate, touched)
    _update(estimate, front, touched)
    return len(wave), added, misfit


@compact
def _next_wave(estimate: Estimate, front: _Front) -> Span:
    """The frames to try next, those nearest to a placed one in the order first."""
    table, most = estimate.cameras.table, 0.0
    support, gaps = zeros(len(table)), nearest_placed(estimate.cameras)
    for place in range(len(table)):
        known, kept = front.counts[0, place], front.counts[1, place]
        if not table[place, PLACED] and known > KNOWN_BY_CHANCE * kept and known > 1.2 * front.tried[place]:
            support[place], most = known, max(most, known)
    wave, count = zeros(len(table), np.int64), 0
    for place in range(len(table)):
        wave[count], gaps[place] = place, abs(gaps[place] - place)
        count += support[place] >= max(THRESHOLDS.frame_points - 1.0, WAVE_SUPPORT * most)
    return sorted_by_key(wave[:count], gaps, len(table))[: max(estimate.cameras.count_placed, 2)]


@compact
def nearest_placed(cameras: Cameras) -> Span:
    """For each frame, in the order."""
    placed, nearest, k = placed_frames(cameras), zeros(len(cameras.table), np.int64), 0
    for place in range(len(nearest)):
        while k + 1 < len(placed) and placed[k + 1] - place < place - placed[k]:
            k += 1
        nearest[place] = placed[k]
    return nearest


@compact
def _neighbours(estimate: Estimate, front: _Front, place: int) -> Span:
    """Placed frames that may be like one: those beside it in the order, and the last to see some of its tracks."""
    table, found, count = estimate.cameras.table, zeros(2 + SOURCES, np.int64), 0
    for other in (place - 1, place + 1):
        found[count] = other
        count += 0 <= other < len(table) and table[other, PLACED] > 0
    views = rows_in(estimate.seen, estimate.frames[place])
    for row in range(views.start, views.stop, (views.stop - views.start) // (4 * SOURCES) + 1):
        other = front.last_frame[front.rows[estimate.seen.track[row]]]
        is_new = count < len(found) and front.kept_rows[estimate.seen.track[row]] >= 0 and table[other, PLACED] > 0
        for earlier in found[:count]:
            is_new &= earlier != other
        if is_new:
            found[count] = other
            count += 1
    return found[:count] if count else placed_frames(estimate.cameras)


@compact
def _most_alike(estimate: Estimate, place: int, others: Span) -> int:
    best, least, frames = others[0], math.inf, estimate.frames
    for other in others:
        distance = frame_distance(estimate.seen, frames[place], frames[other], estimate.unknowns.picture.width)
        if distance < least:
            best, least = other, distance
    return best


@compact
def _mark_views(estimate: Estimate, front: _Front, place: int, touched: Span) -> None:
    for row in rows_in(estimate.seen, estimate.frames[place]):
        p = front.rows[estimate.seen.track[row]]
        front.last_frame[p] = place
        touched[p] = True


@compact
def _add_views(estimate: Estimate, touched: Span) -> float:
    """Triangulate the tracks, and keep those that fit about as well as the others."""
    triangulate_some(estimate, touched, estimate.cameras.table, THRESHOLDS.glitch, 0.1)
    points, foreign, rows = estimate.points, estimate.foreign_variance, nonzero(touched)
    variances, count = zeros(len(rows)), 0
    for p in rows:
        variances[count] = points.squares[p] / freedom_of(estimate, p)
        count += freedom_of(estimate, p) > 0 and variances[count] < foreign
    typical = max(estimate.variance, median(variances[:count]) if count else 0.0)
    for p in rows:
        fits = points.squares[p] < min(START_SLACK * typical, foreign) * max(freedom_of(estimate, p), 1.0)
        estimate.kept[p] = fits and points.table[POSITION, p] == points.table[POSITION, p]
    return typical / estimate.resolution


@routine
def _update(estimate: Estimate, front: _Front, changed: Mask) -> None:
    update_errors(estimate, tiles_with(changed), front.errors)
    tiles, sigma, size = estimate.tiles, math.sqrt(estimate.variance), front.size if front.size > 0 else math.inf
    for p in nonzero(changed):
        track, is_kept = estimate.tracks[p], estimate.kept[p]
        is_known = is_kept and (estimate.unknowns.at_infinity or looseness(front.errors, p, sigma, size) < KNOWN)
        more_known, more_kept = int(is_known) - int(front.is_known[p]), int(is_kept) - int(front.kept_rows[track] >= 0)
        front.is_known[p], front.kept_rows[track] = is_known, p if is_kept else -1
        if more_known or more_kept:
            for row in rows_of(tiles, p // LANES):
                if tiles.xy[row, 0, p % LANES] == tiles.xy[row, 0, p % LANES]:
                    front.counts[0, tiles.frame[row, p % LANES]] += more_known
                    front.counts[1, tiles.frame[row, p % LANES]] += more_kept


@routine
def cameras_among(estimate: Estimate, frames: Ints) -> Cameras:
    """For `frames`, which hold the estimate's own. The others are not placed."""
    cameras, places = unplaced_cameras(len(frames), estimate.cameras.table[0]), zeros(estimate.seen.frames, np.int64)
    for place, frame in enumerate(frames):
        places[frame] = place
    for own, frame in enumerate(estimate.frames):
        cameras.table[places[frame]] = estimate.cameras.table[own]
    return cameras


@routine
def add_frames(estimate: Estimate, seen: ByFrame, order: Ints) -> Estimate:
    """An estimate on all that is `seen`, in that `order`. Each new frame is resected from the nearest placed."""
    cameras, jobs, count = cameras_among(estimate, order), zeros((len(order), 3), np.int64), 0
    for place, source in enumerate(nearest_placed(cameras)):
        jobs[count, 0], jobs[count, 1], jobs[count, 2] = order[place], place, source
        count += source != place
    resect_at_once(scene_of(estimate, seen, rows_of_kept(estimate), BETWEEN_POINTS), jobs[:count], cameras.table)
    return on_frames(estimate, seen, order, cameras)
