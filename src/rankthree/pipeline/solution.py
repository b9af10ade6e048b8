"""From an estimate to the fields of a result: by track number, by frame number, and in the result's gauge."""

import math

import numpy as np

from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Codes, Floats, Floats2, Ints2, Mask, struct
from .._kernels.status import TrackStatus
from ..bundle.tally import ALL_SQUARES, COUNT, INLIER_SQUARES, SQUARES, Residuals, rejected_observations
from ..camera.cameras import Cameras
from ..camera.fields import FIELDS, PERSPECTIVE, PLACED
from ..judge.selection import OUTLIER, TOO_FEW_VIEWS, USED, Selection
from ..judge.still import Motion, count_outside
from ..judge.uncertainty import Uncertainty, point_uncertainty
from ..scene.estimate import Estimate
from ..scene.gauge import in_gauge, lenses_of
from ..scene.lens import Lens
from ..scene.model import Solution
from ..scene.observations import rows_in
from ..scene.points import POSITION
from .refined import Refined

STILL = TrackStatus.STILL.value


@struct
class Outcome:
    """By the numbers of the frames and of the tracks, and still in the estimate's gauge."""

    cameras: Floats2
    frame_rms: Floats
    points: Floats2  # homogeneous; NaN for a track that is not used
    point_errors: Floats
    track_status: Codes
    track_rms: Floats
    rms: float = 0.0


@routine
def outcome_of(estimate: Estimate, status: Codes, residuals: Residuals, point_errors: Floats) -> Outcome:
    """`point_errors` may be empty."""
    frames, tracks, points = len(estimate.frames), estimate.seen.tracks, estimate.points
    out = Outcome(
        zeros((frames, FIELDS)), zeros(frames), zeros((tracks, 4)), zeros(tracks), zeros(tracks, np.int8), zeros(tracks)
    )
    count = squares = 0.0
    for place, frame in enumerate(estimate.frames):
        sums = residuals.by_frame[place]
        out.cameras[frame] = estimate.cameras.table[place]
        out.frame_rms[frame] = math.sqrt(sums[SQUARES] / (2 * sums[COUNT]))
        count += sums[COUNT]
        squares += sums[SQUARES]
    out.rms = math.sqrt(squares / (2 * count))
    out.points[:] = out.point_errors[:] = out.track_rms[:] = math.nan
    out.track_status[:] = TOO_FEW_VIEWS
    for p, track in enumerate(estimate.tracks):
        if points.views[p] >= 2:
            out.track_status[track] = status[p]
            out.track_rms[track] = math.sqrt(residuals.by_track[ALL_SQUARES, p] / (2 * points.views[p]))
        if status[p] == USED:
            out.track_rms[track] = math.sqrt(residuals.by_track[INLIER_SQUARES, p] / (2 * points.inliers[p]))
            out.point_errors[track] = point_errors[p] if len(point_errors) else math.nan
            for axis in range(4):
                out.points[track, axis] = points.table[POSITION + axis, p]
    return out


@routine
def left_out(estimate: Estimate, selection: Selection, motion: Motion, outcome: Outcome) -> Ints2:
    """The frame and the track, (N, 2) in no order, of what used tracks have lost: rejected views, and frozen ones."""
    rejected = rejected_observations(estimate, selection.used)
    pairs, count = zeros((len(rejected) + count_true(motion.frozen), 2), np.int64), len(rejected)
    pairs[:count] = rejected
    if count < len(pairs):
        for frame in range(motion.seen.frames):
            for row in rows_in(motion.seen, frame):
                track = motion.seen.track[row]
                if motion.frozen[row] and outcome.cameras[frame, PLACED] and outcome.track_status[track] == USED:
                    pairs[count, 0], pairs[count, 1] = frame, track
                    count += 1
    return pairs[:count]


@routine
def mark_still(status: Codes, remaining: Mask, suspected: Mask) -> None:
    """The tracks that `remain` still, and those that were `suspected` of it and then did not fit."""
    for track in range(len(status)):
        if remaining[track] or (suspected[track] and status[track] == OUTLIER):
            status[track] = STILL


def refined_solution(refined: Refined) -> Solution:
    estimate, selection, residuals, errors, motion = refined
    outcome = outcome_with(estimate, selection.status, residuals, errors)
    seen, first = estimate.seen, estimate.frames[estimate.cameras.placed].min()
    in_first_frame = seen.track[seen.starts[first] : seen.starts[first + 1]]
    found = solution_of(outcome, estimate, errors, left_out(estimate, selection, motion, outcome), in_first_frame)
    return found._replace(outside=count_outside(motion, estimate.unknowns.picture))


def outcome_with(estimate: Estimate, status: Array, residuals: Residuals, errors: Uncertainty | None) -> Outcome:
    return outcome_of(estimate, status, residuals, point_uncertainty(estimate, errors) if errors else np.zeros(0))


def solution_of(
    outcome: Outcome, estimate: Estimate, errors: Uncertainty | None, rejected: Array, in_first_frame: Array
) -> Solution:
    """`in_first_frame` lists the tracks that the first placed frame sees."""
    cameras, unknowns = Cameras(outcome.cameras), estimate.unknowns
    gauged = in_gauge(cameras, unknowns, outcome.points, in_first_frame)
    found = Solution(
        model_name(unknowns.model, gauged.lens),
        *gauged[:4],
        track_status=outcome.track_status,
        rms=outcome.rms,
        frame_rms=outcome.frame_rms,
        track_rms=outcome.track_rms,
        depth_uncertainty=errors.depth if errors and not unknowns.at_infinity else None,
        point_uncertainty=gauged.unit * outcome.point_errors if errors else None,
        lens=gauged.lens,
        focal_uncertainty=errors.focal if errors and gauged.lens else None,
        path_uncertainty=errors.path if errors and not math.isnan(errors.path) else None,
        rotation_uncertainty=np.degrees(errors.turns[np.argsort(estimate.frames)]) if errors else None,
        rejected=rejected[np.lexsort(rejected.T[::-1])],
    )
    if gauged.lens is None or (estimate.constraints.lenses == 1 and not unknowns.private & ~(1 << PERSPECTIVE)):
        return found
    (lens, *more), lens_of_frame = lenses_of(cameras, unknowns)
    return found._replace(lens=lens, more_lenses=tuple(more), lens_of_frame=lens_of_frame)


def model_name(pose_model: str, lens: Lens | None) -> str:
    return str(lens.model) if lens and pose_model == "pinhole" else pose_model
