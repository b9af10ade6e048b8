"""From an estimate to the fields of a result: by track number, by frame number, and in the result's gauge."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..bundle.tally import Residuals, rejected_observations
from ..quality.uncertainty import Uncertainty, point_uncertainty
from ..scene.estimate import Estimate
from ..scene.gauge import in_gauge
from ..scene.model import Solution


class Tally(NamedTuple):
    """Rows follow the estimate's."""

    frame_counts: Array  # of the inliers of used tracks
    frame_squares: Array
    inlier_squares: Array  # by track
    all_squares: Array
    rejected: Array  # (N, 2) numbers of frames and tracks
    in_first_frame: Array  # numbers of the tracks that the first placed frame sees

    @classmethod
    def of(cls, estimate: Estimate, used: Array, sums: Residuals) -> "Tally":
        seen, first = estimate.seen, estimate.frames[estimate.cameras.placed].min()
        lists = rejected_observations(estimate, used), seen.track[seen.starts[first] : seen.starts[first + 1]]
        return cls(sums.frame_counts, sums.frame_squares, sums.inlier_squares, sums.track_squares, *lists)


def solution_of(estimate: Estimate, status: Array, tally: Tally, errors: Uncertainty | None) -> Solution:
    points, used, by_number = estimate.points, status == TrackStatus.USED, np.argsort(estimate.frames)

    def by_track(values: Array, rows: Array, other: float = np.nan) -> Array:
        out = np.full((estimate.seen.tracks, *values.shape[1:]), other, values.dtype)
        out[estimate.tracks[rows]] = values[rows]
        return out

    gauged = in_gauge(
        estimate.cameras[by_number], estimate.unknowns, by_track(points.position, used), tally.in_first_frame
    )
    mean_squares = np.where(used, tally.inlier_squares / points.inliers, tally.all_squares / points.views) / 2
    return Solution(
        estimate.unknowns.model,
        *gauged[:4],
        track_status=by_track(status, points.views >= 2, TrackStatus.TOO_FEW_VIEWS),
        rms=math.sqrt(tally.frame_squares.sum() / (2 * tally.frame_counts.sum())),
        frame_rms=np.sqrt(tally.frame_squares / (2 * tally.frame_counts))[by_number],
        track_rms=by_track(np.sqrt(mean_squares), points.views >= 2),
        depth_uncertainty=errors.depth if errors and not estimate.unknowns.at_infinity else None,
        point_uncertainty=errors and by_track(gauged.unit * point_uncertainty(estimate, errors), used),
        lens=gauged.lens,
        focal_uncertainty=math.sqrt(errors.bends.focal) if errors and gauged.lens else None,
        rejected=tally.rejected,
    )
