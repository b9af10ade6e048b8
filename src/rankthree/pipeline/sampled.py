"""The route for many complete tracks: refine a sample of them, and then bring in the rest in two passes.

The first pass takes one Gauss–Newton step for every point and every camera, and the second measures the residuals.
"""

import math
from dataclasses import replace

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from .._kernels.status import TrackStatus
from ..bundle.dense import GRADIENT, INLIERS, VIEWS, DenseSums, dense_sums, step_points
from ..bundle.move import move_cameras
from ..bundle.tally import ALL_SQUARES, COUNT, INLIER_SQUARES, Residuals, inliers_by_frame
from ..bundle.triangulate import triangulate
from ..camera.fields import POSE_SIZE, TURN, has
from ..judge.selection import judge_tracks
from ..judge.still import motion_of
from ..scene import points as rows
from ..scene.estimate import Estimate, estimate_of
from ..scene.model import Solution
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Tracks
from ..start.keyframes import GOLDEN_RATIO
from ..storage.stores import Store, file_store
from .bodies import bodies_of
from .refined import Refined
from .request import Request, by_frame, picture_around
from .solution import outcome_with, solution_of

LEAST_TRACKS, SAMPLE_OBSERVATIONS = 160, 100_000
WORTHWHILE = 4  # times the sample


def solve_by_sample(tracks: Tracks, request: Request, report: Progress) -> Solution | None:
    """None if the tracks are few, or turn out to have gaps, more than one motion or a rolling shutter."""
    frames, count = len(tracks.frame_ids), len(tracks.track_ids)
    step = count // max(LEAST_TRACKS, SAMPLE_OBSERVATIONS // frames)
    if tracks.dense is None or step < WORTHWHILE:
        return None
    store = tracks.dense.with_whole_pixels() if isinstance(tracks.dense, Store) else file_store(tracks.dense)
    if not np.isfinite(store[:: frames - 1]).all():
        return None
    if not np.isfinite(sample := store.columns(np.arange(count) * GOLDEN_RATIO % 1 < 1 / step)).all():
        return None
    seen = by_frame(Tracks.from_array(sample))
    picture = picture_around(seen.xy, tracks.size, tracks.focal_guess)
    bodies = bodies_of(motion_of(seen, picture, request.robust), picture, request, report)
    if bodies.still.any() or len(bodies.moving) > 1 or (refined := bodies.moving[0].result()).motion.frozen.any():
        return None
    if refined.estimate.unknowns.prior.readout:  # which the passes cannot correct for
        return None
    report("placing the other tracks", 0.9)
    return _with_all_tracks(store, refined, request.robust)


def _with_all_tracks(store: Store, refined: Refined, robust: bool) -> Solution | None:
    sample = refined.estimate
    cameras, placed = sample.cameras[np.argsort(sample.frames)], sample.frames[sample.cameras.placed]
    few = np.sort(placed[np.unique(np.linspace(0, len(placed) - 1, LANES).astype(int))])
    if not np.isfinite(xy := np.concatenate([store[frame : frame + 1] for frame in few])).all():
        return None
    every = estimate_of(by_frame(Tracks.from_array(xy)), np.arange(len(few)), sample.unknowns, cameras[few])
    every.variance = sample.variance
    triangulate(every, cut=THRESHOLDS.glitch if robust else math.inf)
    judge_tracks(every, robust)
    points, table = every.points, every.points.table
    limits = _limits(every) if robust else np.full(len(every.kept), np.inf)
    table[rows.PIVOT : rows.WHITENING] = table[rows.PIVOT : rows.WHITENING, [every.kept.argmax()]]  # one chart for all

    sums = dense_sums(store, cameras, every.unknowns, points, limits, every.kept, slopes=True)
    views, inliers = sums.by_track[VIEWS], sums.by_track[INLIERS]
    if (views < len(placed)).any():
        return None
    move_cameras(cameras, sample.unknowns, np.zeros(len(cameras), np.int64), _camera_step(sample, sums))
    is_whole = views - inliers > 1 + THRESHOLDS.rejected_share * views
    points.views[:] = views
    points.inliers[:] = np.where(is_whole, views, inliers)
    points.squares[:] = np.where(is_whole, sums.by_track[ALL_SQUARES], sums.by_track[INLIER_SQUARES])
    step_points(points, sums.by_track, every.ridge)
    status = judge_tracks(every, robust).status

    limits = np.where(is_whole, np.inf, limits)
    sums = dense_sums(store, cameras, every.unknowns, points, limits, status == TrackStatus.USED, slopes=False)
    points.inliers[:] = sums.by_track[INLIERS]
    if errors := refined.errors:
        by_track = np.full(len(status), _mean(errors.bends.by_track))
        turns = errors.turns[np.argsort(sample.frames)]
        errors = replace(errors, bends=replace(errors.bends, by_track=by_track), turns=turns)
    every = replace(every, frames=np.arange(len(cameras)), cameras=cameras)
    outcome = outcome_with(every, status, Residuals(sums.by_frame, sums.by_track), errors)
    return solution_of(outcome, every, errors, sums.rejected, every.tracks)


def _limits(estimate: Estimate) -> Array:
    """The largest squared residual of each track's inliers."""
    own = estimate.points.squares / np.maximum(estimate.freedom, 1)
    least = (THRESHOLDS.least_glitch * estimate.unknowns.picture.width) ** 2
    return np.maximum(THRESHOLDS.glitch * np.maximum(own, estimate.variance), least)


def _camera_step(sample: Estimate, sums: DenseSums) -> Array:
    """The sample's information stands for that of all the tracks."""
    by_number = np.argsort(sample.frames)
    share = inliers_by_frame(sample, sample.kept)[by_number] / np.maximum(sums.by_frame[:, COUNT], 1)
    own = [k for k in range(POSE_SIZE) if has(sample.unknowns.own, TURN + k)]
    own += range(POSE_SIZE, POSE_SIZE + sample.unknowns.own_lens_fields.bit_count())
    information = sample.information[np.ix_(by_number, np.array(own), np.array(own))]
    information += np.eye(len(own)) * (1e-9 * information + 1e-100)
    step = np.zeros((len(share) + sample.lens_rows, LANES))
    step[: len(share), own] = np.linalg.solve(
        information, (share[:, None] * sums.by_frame[:, GRADIENT:][:, own])[..., None]
    )[..., 0]
    return step


def _mean(values: Array) -> float:
    return values[np.isfinite(values)].sum() / max(np.isfinite(values).sum(), 1)
