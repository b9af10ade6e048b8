"""The route for many complete tracks: refine a sample of them, and then bring in the rest in two passes.

The first pass takes one Gauss–Newton step for every point and every camera, and the second measures the residuals.
"""

import math
from dataclasses import replace

import numpy as np

from .._kernels.bundle.dense import step_points
from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from .._kernels.status import TrackStatus
from ..bundle.adjust import moved
from ..bundle.dense import DenseSums, dense_sums
from ..bundle.tally import inliers_by_frame
from ..bundle.triangulate import triangulate
from ..quality.selection import judge_tracks
from ..quality.still import motion_of
from ..scene.estimate import Estimate
from ..scene.model import Solution
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Tracks
from ..start.keyframes import GOLDEN_RATIO
from ..storage.stores import Store, file_store
from .bodies import bodies_of
from .refined import Refined
from .request import Request, by_frame, picture_of
from .solution import Tally, solution_of

LEAST_TRACKS, SAMPLE_OBSERVATIONS = 160, 100_000
WORTHWHILE = 4  # times the sample


def solve_by_sample(tracks: Tracks, request: Request, report: Progress) -> Solution | None:
    """None if the tracks are few, or turn out to have gaps or more than one motion."""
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
    picture = picture_of(seen.xy, tracks.size)
    bodies = bodies_of(motion_of(seen, picture, request.robust), picture, request, report)
    if bodies.still.any() or len(bodies.moving) > 1 or len((refined := bodies.moving[0].refine()).frozen.track):
        return None
    report("placing the other tracks", 0.9)
    return _with_all_tracks(store, refined, request.robust)


def _with_all_tracks(store: Store, refined: Refined, robust: bool) -> Solution | None:
    sample = refined.estimate
    cameras, placed = sample.cameras[np.argsort(sample.frames)], sample.frames[sample.cameras.placed]
    few = np.sort(placed[np.unique(np.linspace(0, len(placed) - 1, LANES).astype(int))])
    if not np.isfinite(xy := np.concatenate([store[frame : frame + 1] for frame in few])).all():
        return None
    every = Estimate.of(by_frame(Tracks.from_array(xy)), np.arange(len(few)), sample.unknowns, cameras[few])
    every.variance = sample.variance
    triangulate(every, cut=THRESHOLDS.glitch if robust else math.inf)
    judge_tracks(every, robust)
    points, limits = every.points, _limits(every) if robust else np.full(len(every.kept), np.inf)
    chart = points.chart[:] = points.chart[every.kept.argmax()].copy()

    sums = dense_sums(
        store, cameras, every.unknowns, np.column_stack([points.position, limits, every.kept]), chart, True
    )
    if (sums.views < len(placed)).any():
        return None
    cameras = moved(cameras, sample.unknowns, _camera_step(sample, sums))
    is_whole = sums.views - sums.inliers > 1 + THRESHOLDS.rejected_share * sums.views
    points.views[:], points.inliers[:] = sums.views, np.where(is_whole, sums.views, sums.inliers)
    points.squares[:] = np.where(is_whole, sums.all_squares, sums.squares)
    step_points(points, np.ascontiguousarray(sums.information), np.ascontiguousarray(sums.gradient), every.ridge)
    status = judge_tracks(every, robust).status

    known = np.column_stack([points.position, np.where(is_whole, np.inf, limits), status == TrackStatus.USED])
    sums = dense_sums(store, cameras, every.unknowns, known, chart, False)
    points.inliers[:] = sums.inliers
    tally = Tally(sums.frame_counts, sums.frame_squares, sums.squares, sums.all_squares, sums.rejected, every.tracks)
    if errors := refined.errors:
        errors = errors._replace(
            bends=errors.bends._replace(by_track=np.full(len(status), _mean(errors.bends.by_track)))
        )
    return solution_of(replace(every, frames=np.arange(len(cameras)), cameras=cameras), status, tally, errors)


def _limits(estimate: Estimate) -> Array:
    """The largest squared residual of each track's inliers."""
    own = estimate.points.squares / np.maximum(estimate.freedom, 1)
    least = (THRESHOLDS.least_glitch * estimate.unknowns.picture.width) ** 2
    return np.maximum(THRESHOLDS.glitch * np.maximum(own, estimate.variance), least)


def _camera_step(sample: Estimate, sums: DenseSums) -> Array:
    """The sample's information stands for that of all the tracks."""
    by_number = np.argsort(sample.frames)
    share = inliers_by_frame(sample, sample.kept)[by_number] / np.maximum(sums.frame_counts, 1)
    steps = np.linalg.solve(sample.frame_information()[by_number], (share[:, None] * sums.frame_gradient)[..., None])
    return np.append(steps, np.zeros(LANES))


def _mean(values: Array) -> float:
    return values[np.isfinite(values)].sum() / max(np.isfinite(values).sum(), 1)
