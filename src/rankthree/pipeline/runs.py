"""The route for stored tracks with gaps that are too many to gather: three rounds of tasks, and the work between them.

1. Each run of frames gives a sample of its keyframes. These are solved here, as any tracks are.
2. Each run is resected and refined, with frames of its neighbours. The runs are then joined.
3. Each group of whole tracks is triangulated and judged, so that every figure of the result is of the joined cameras.
"""

import functools
import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from ..bundle.tally import Residuals
from ..camera.cameras import Cameras
from ..judge import refusals
from ..judge.noise import Noise
from ..judge.still import motion_of
from ..judge.uncertainty import Uncertainty, depth_uncertainty
from ..linalg.records import DegenerateSceneError
from ..scene.estimate import estimate_of
from ..scene.labels import describe_runs
from ..scene.model import Solution
from ..scene.observations import ByFrame
from ..scene.points import POINT_ROWS, Points
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Tracks
from ..scene.unknowns import LensPrior, Unknowns
from ..storage.pieces import BadObservationError, Job, Pieces, pieces_of
from ..storage.stores import Store
from .bodies import bodies_of
from .joining import join
from .request import Request, picture_around
from .run_tasks import Judged, Run, Standards, judge_group, polish_run, sample_keyframes, seen_in
from .solution import outcome_with, solution_of

# In observations.
IN_MEMORY = 2**22  # up to which stored tracks are gathered
RUN = 2**20  # in a run's core, and in a group of tracks
SAMPLE = 2**20  # that the keyframes are thinned to, if they have more

OVERLAP = 2.5  # times the length of a typical observation's track. A run bends freely within about that of its ends
MARGIN = 0.5  # of a core: the most that a run reads on each side, and again of the keyframes further off
LEAST_CONTEXT = 8  # keyframes
CONTEXT_TRACKS = 12  # of the sample, that a keyframe must share with a run to steady it


class Keyframes(NamedTuple):
    """What outlives their refinement."""

    frames: Array  # those that were placed
    cameras: Cameras
    sample: ByFrame  # by place in `sampled`
    sampled: Array
    unknowns: Unknowns
    size: float  # of the scene
    errors: Uncertainty  # with the turns of the placed frames
    least_depth_error: float  # from rival fits, or from a model that ignores the perspective
    others: tuple[str, ...]  # the other bodies, in words


def gathered_if_small(tracks: Tracks) -> Tracks:
    """A small table on Dask becomes what the same table in memory would have."""
    if tracks.table is None or not 0 < tracks.table.observations <= IN_MEMORY:
        return tracks
    observations = tracks.observations()
    shape = len(tracks.frame_ids), len(tracks.track_ids), 2
    is_complete = len(observations.xy) == shape[0] * shape[1]
    return replace(tracks, _data=observations.xy.reshape(shape) if is_complete else observations)


def solve_in_runs(tracks: Tracks, request: Request, report: Progress) -> Solution | None:
    """None for tracks that are in memory or are few, and for affine cameras, which have no keyframes."""
    if request.camera == "affine":
        return None
    dense = tracks.dense
    pieces = pieces_of(dense) if isinstance(dense, Store) and dense.size > 2 * IN_MEMORY else tracks.table
    if pieces is None or pieces.observations <= IN_MEMORY:
        return None
    try:
        runs = _runs(pieces)
        keys = _solve_keyframes(pieces, runs, tracks, request, report)
        report("refining the runs", 0.5)
        cameras, variance = _solve_runs(pieces, runs, keys, request)
        report("judging the result", 0.85)
        groups = _judge_tracks(pieces, cameras, Standards(keys.unknowns, variance, keys.size, request.robust))
    except BadObservationError as error:
        raise error.labelled(tracks.frame_ids, tracks.track_ids) from None
    _check_joints(groups, cameras.placed, tracks.frame_ids)
    return _solution(groups, cameras, keys, variance)


def _cuts(counts: Array) -> Array:
    """Edges between equal shares of at most about `RUN` observations."""
    total = counts.cumsum()
    shares = np.linspace(0, total[-1], -(-total[-1] // RUN) + 1)[1:-1]
    inner = total.searchsorted(shares, side="right")
    return np.unique([0, *inner[total[inner] > counts[inner]], len(counts)])


def _runs(pieces: Pieces) -> list[Run]:
    before, runs = np.append(0, pieces.by_frame.cumsum()), []
    overlap = int(OVERLAP * np.average(pieces.last - pieces.first + 1, weights=pieces.by_track))
    for start, stop in itertools.pairwise(_cuts(pieces.by_frame).tolist()):
        low, high = before.searchsorted([before[start] - MARGIN * RUN, before[stop] + MARGIN * RUN])
        frames = np.arange(max(low - 1, start - overlap, 0), min(high, stop + overlap, len(pieces.by_frame)))
        runs.append(Run(frames, start, stop, len(pieces.by_track)))
    return runs


def _solve_keyframes(pieces: Pieces, runs: list[Run], tracks: Tracks, request: Request, report: Progress) -> Keyframes:
    report("choosing keyframes", 0.02)
    budget = SAMPLE / len(runs)
    jobs = (Job(functools.partial(sample_keyframes, run, tracks.size, budget), run.frames) for run in runs)
    frame, track, xy = map(np.concatenate, zip(*pieces.map(jobs), strict=True))
    if len(np.unique(track)) == len(track):
        raise refusals.share_too_few_tracks()
    frames = np.unique(frame)
    sample = replace(seen_in((frame, track, xy), frames, len(pieces.by_track)), observations=pieces.observations)
    picture = picture_around(sample.xy, tracks.size, tracks.focal_guess)
    motion = motion_of(sample, picture, request.robust)
    on_keyframes = request.on_frames(frames).with_global_shutter()
    bodies = bodies_of(motion, picture, on_keyframes, lambda stage, done: report(stage, done / 2))
    if (share := bodies.moving[0].tracks[sample.track].mean()) < THRESHOLDS.majority:
        raise refusals.too_mixed_to_stream(share)
    estimate, selection, _, errors, _ = bodies.moving[0].result()
    assert errors is not None
    rows = np.argsort(estimate.frames)
    rows = rows[estimate.cameras.placed[rows]]
    least = errors.depth if errors.depth > depth_uncertainty(estimate, errors.noise, errors.bends) else 0.0
    errors = replace(errors, turns=errors.turns[rows])
    unknowns = estimate.unknowns.with_prior(focals=LensPrior.of(request.lens).focals)
    others = tuple(_name(other.tracks, pieces, tracks.frame_ids) for other in bodies.moving[1:])
    placed, cameras = frames[estimate.frames[rows]], estimate.cameras[rows]
    return Keyframes(placed, cameras, sample, frames, unknowns, selection.size, errors, least, others)


def _name(tracks: Array, pieces: Pieces, frame_ids: Array) -> str:
    """Of a body that is known only by a mask of its tracks in the keyframes' sample."""
    frames = np.zeros(len(frame_ids), bool)
    frames[pieces.first[tracks].min() : pieces.last[tracks].max() + 1] = True
    return f"{np.count_nonzero(tracks):,} tracks or more in frames {describe_runs(frames, frame_ids)}"


def _with_context(run: Run, keys: Keyframes, by_frame: Array) -> Run:
    """With keyframes from elsewhere that see its tracks. They lend their parallax to a pause, or to a short run."""
    starts, track = keys.sample.starts, keys.sample.track
    low, high = keys.sampled.searchsorted([run.frames[0], run.frames[-1] + 1])
    is_seen = np.zeros(run.tracks, bool)
    is_seen[track[starts[low] : starts[high]]] = True
    shared = np.add.reduceat(is_seen[track], starts[:-1], dtype=np.int32)
    others = np.setdiff1d(np.intersect1d(keys.sampled[shared >= CONTEXT_TRACKS], keys.frames), run.frames)
    most = max(int(MARGIN * RUN * len(others) / max(by_frame[others].sum(), 1)), LEAST_CONTEXT)
    if len(others) > most:
        others = others[np.linspace(0, len(others) - 1, most).round().astype(int)]
    return run._replace(frames=np.union1d(run.frames, others))


def _solve_runs(pieces: Pieces, runs: list[Run], keys: Keyframes, request: Request) -> tuple[Cameras, float]:
    """Every frame's camera, and the variance of the noise."""

    def job(run: Run) -> Job:
        run = _with_context(run, keys, pieces.by_frame)
        own = np.isin(keys.frames, run.frames)
        is_near = (pieces.first < run.stop) & (pieces.last >= run.start)
        shared = np.flatnonzero(is_near & ((pieces.first < run.start) | (pieces.last >= run.stop))).astype(np.int32)
        arguments = run, keys.frames[own], keys.cameras[own], keys.unknowns, shared, request
        return Job(functools.partial(polish_run, *arguments), run.frames)

    runs = [run for run in runs if np.isin(run.frames, keys.frames).any()]
    solved = [(run, found) for run, found in zip(runs, pieces.map(map(job, runs)), strict=True) if found]
    if not solved:
        raise refusals.share_too_few_tracks()
    joined = join([found for _, found in solved], keys.unknowns)
    cameras = Cameras.unplaced(len(pieces.by_frame), joined[0].lenses[0])
    for (run, _), own in zip(solved, joined, strict=True):
        cameras.table[run.start : run.stop] = own.table
    return cameras, float(np.median([found.variance for _, found in solved]))


def _judge_tracks(pieces: Pieces, cameras: Cameras, standards: Standards) -> list[tuple[slice, Judged]]:
    """Each group, with its frames. Tracks are grouped by their middle frame, so that few pieces hold a group."""
    order = np.argsort(pieces.first + pieces.last, kind="stable")
    order = order[pieces.by_track[order] > 0]
    # Groups of long tracks have the same frames, whose cameras are then sent once.
    on_span = functools.cache(lambda start, stop: (np.arange(start, stop), Cameras(cameras.table[start:stop])))
    spans, jobs = [], []
    for group in np.split(order, _cuts(pieces.by_track[order])[1:-1]):
        span = slice(int(pieces.first[group].min()), int(pieces.last[group].max()) + 1)
        frames, own = on_span(span.start, span.stop)
        if own.placed.any():
            task = functools.partial(judge_group, frames, len(pieces.by_track), own, standards)
            spans.append(span)
            jobs.append(Job(task, frames, group))
    return list(zip(spans, pieces.map(jobs), strict=True))


def _check_joints(groups: list[tuple[slice, Judged]], placed: Array, frame_ids: Array) -> None:
    """A bad joint would otherwise stand by having the tracks across it dropped."""
    inliers, tested = counts = np.zeros((2, len(placed)), np.int64)
    for span, group in groups:
        counts[:, span] += group.agreement
    # Each frame had twice this share in its own run.
    if (broken := placed & (inliers < THRESHOLDS.frame_inliers / 2 * tested)).any():
        raise DegenerateSceneError(
            f"the runs of frames do not fit together: most tracks of frames {describe_runs(broken, frame_ids)} "
            "contradict the other runs. Solve the frames on each side of these apart."
        )


def _solution(groups: list[tuple[slice, Judged]], cameras: Cameras, keys: Keyframes, variance: float) -> Solution:
    judged = [group for _, group in groups]
    tracks, status, kept, firm = (
        np.concatenate([getattr(group, name) for group in judged]) for name in ("tracks", "status", "kept", "firm")
    )
    table = np.concatenate([*(group.points for group in judged), np.zeros((POINT_ROWS, -len(tracks) % LANES))], axis=1)
    noise = Noise(*np.median([group.noise for group in judged if group.noise], axis=0))
    residuals, frames = _residuals(groups, len(cameras)), np.arange(len(cameras))
    rejected = np.concatenate([group.rejected + np.array([span.start, 0]) for span, group in groups])
    in_first_frame = np.concatenate(
        [group.in_first_frame for span, group in groups if span.start <= cameras.placed.argmax()]
    )
    del judged, groups[:]  # the points are the client's largest load, and are held twice by now
    # What follows reads no observations.
    empty, points = (
        estimate_of(keys.sample, frames[:0], keys.unknowns, cameras),
        Points(np.ascontiguousarray(table), len(tracks)),
    )
    estimate = replace(empty, frames=frames, tracks=tracks, points=points, kept=kept, firm=firm, variance=variance)
    depth = math.nan if keys.unknowns.at_infinity else depth_uncertainty(estimate, noise, keys.errors.bends)
    turns = np.where(cameras.placed, np.interp(frames, keys.frames, keys.errors.turns), np.nan)
    errors = replace(keys.errors, depth=max(depth, keys.least_depth_error), noise=noise, turns=turns)
    outcome = outcome_with(estimate, status, residuals, errors)
    return solution_of(outcome, estimate, errors, rejected, in_first_frame)._replace(others=keys.others)


def _residuals(groups: list[tuple[slice, Judged]], frames: int) -> Residuals:
    by_frame = np.zeros((frames, groups[0][1].residuals.by_frame.shape[1]))
    for span, group in groups:
        by_frame[span] += group.residuals.by_frame
    return Residuals(by_frame, np.concatenate([group.residuals.by_track for _, group in groups], axis=1))
