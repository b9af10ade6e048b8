"""Which observations, tracks and frames count in the fit, and the refinement that keeps that choice up to date."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.robust import FIRST_SLACK, LOSS_WIDTH, ROUGH_TOLERANCE, SETTLED, START_SLACK
from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..bundle.adjust import adjust
from ..bundle.tally import inliers_by_frame, tracks_across, views_by_frame
from ..bundle.triangulate import triangulate
from ..scene.estimate import Estimate
from ..scene.report import SolveReport
from ..scene.thresholds import THRESHOLDS
from . import outliers, points

ROUGH_STEPS, MAX_ROUNDS, MAX_STEPS = 20, 8, 100


class NothingFitsError(Exception):
    """An estimate has lost all its tracks, or all its parallax. Another start is tried, or the cause is sought."""


class Selection(NamedTuple):
    status: Array
    size: float  # of the scene
    changed: float  # the share of the cost in tracks that entered or left the fit; 1 if a frame was lost

    @property
    def used(self) -> Array:
        return self.status == TrackStatus.USED


def refine(estimate: Estimate, tolerance: float, robust: bool = True) -> tuple[Selection, SolveReport]:
    """Adjust on the tracks that pass, and test all again, dropped ones too, until the choice stands."""
    select(estimate, robust, slack=FIRST_SLACK)
    for _ in range(MAX_ROUNDS):
        report = _adjust(estimate, MAX_STEPS, tolerance)
        is_loose = robust & _has_loose_rotation(estimate)
        estimate.cameras.mark(is_loose, False)
        selection = select(estimate, robust)
        if selection.changed <= SETTLED or not report.converged:
            break
    return selection, report


def refine_roughly(estimate: Estimate, steps: int = ROUGH_STEPS) -> Selection:
    """Adjust a start under a robust loss, which its bad tracks cannot pull far."""
    select(estimate, slack=START_SLACK)
    _adjust(estimate, steps, ROUGH_TOLERANCE, LOSS_WIDTH)
    return select(estimate, slack=START_SLACK)


def _adjust(estimate: Estimate, steps: int, tolerance: float, loss_width: float = math.inf) -> SolveReport:
    """A perspective that has passed through zero means that the start was the mirror image."""
    report = adjust(estimate, steps, tolerance, loss_width=loss_width)
    if estimate.cameras.perspective[estimate.cameras.placed].mean() < 0:
        estimate.mirror()
    return report


def select(estimate: Estimate, robust: bool = True, *, slack: float = 0.0) -> Selection:
    """Triangulate every track, and choose the inliers, the kept tracks, the placed frames and the noise anew."""
    before = estimate.kept
    triangulate(estimate, cut=THRESHOLDS.glitch if robust else math.inf)
    if robust and not _can_reject(estimate):
        triangulate(estimate, cut=math.inf)
    selection = judge_tracks(estimate, robust, slack)
    if (lost := estimate.cameras.placed & ~_is_supported(estimate, selection.status, slack)).any():
        estimate.cameras.mark(lost, False)
        return select(estimate, robust, slack=slack)._replace(changed=1.0)
    squares = np.maximum(estimate.points.squares, estimate.variance * estimate.freedom)
    return selection._replace(changed=squares[before != estimate.kept].sum() / squares[estimate.kept].sum())


def judge_tracks(estimate: Estimate, robust: bool, slack: float = 0.0, *, scene_size: float | None = None) -> Selection:
    """Set the kept and the firm tracks and the noise of a triangulated estimate, which may be part of a scene."""
    status, size = _judge_fit(estimate, slack, robust and _can_reject(estimate)), math.nan
    estimate.firm = status == TrackStatus.USED
    if not estimate.unknowns.at_infinity:
        estimate.firm, helpful, behind, size = points.judge_parallax(estimate, scene_size)
        if robust:
            status[estimate.kept & ~estimate.firm], status[behind] = TrackStatus.NO_PARALLAX, TrackStatus.OUTLIER
            estimate.kept = helpful
    if not estimate.kept.any():
        raise NothingFitsError
    return Selection(status, size, 0.0)


def _can_reject(estimate: Estimate) -> bool:
    return np.maximum(2 * estimate.points.views - 3, 0).sum() - estimate.camera_unknowns >= THRESHOLDS.least_redundancy


def _judge_fit(estimate: Estimate, slack: float, can_reject: bool) -> Array:
    """Each track's status by its residuals alone. Sets the kept tracks and the noise."""
    found = estimate.points
    status = np.where(found.views >= 2, np.int8(TrackStatus.OUTLIER), np.int8(TrackStatus.TOO_FEW_VIEWS))
    is_located = np.isfinite(found.position[:, 0])
    is_foreign = found.squares > estimate.foreign_variance * np.maximum(estimate.freedom, 1)
    is_foreign |= (found.inliers < 3) & estimate.is_part  # two views fit many a body by chance
    if len(rows := np.flatnonzero(is_located & (found.inliers >= 2) & ~is_foreign)):
        squares, freedom = found.squares[rows], estimate.freedom[rows]
        picture = estimate.unknowns.picture
        fits, typical = outliers.passing(
            squares, freedom, picture.rounding, (THRESHOLDS.least_glitch * picture.width) ** 2
        )
        estimate.variance = typical / max(1 - estimate.camera_unknowns / freedom.sum(), 0.05)
        fits &= squares < estimate.largest_square * freedom
        fits |= squares < slack * estimate.variance * freedom
        status[rows[fits] if can_reject else rows] = TrackStatus.USED
    estimate.kept = is_located & (status != TrackStatus.OUTLIER)
    return status


def _has_loose_rotation(estimate: Estimate) -> Array:
    """Which frames are far less well placed than the others, as are those that face a flat scene squarely."""
    placed = estimate.cameras.placed
    if estimate.unknowns.model == "affine":
        return np.zeros_like(placed)
    variances = estimate.variance * np.einsum("fii->f", np.linalg.inv(estimate.frame_information())[:, :3, :3])
    return placed & (
        variances
        > max(THRESHOLDS.frame_turn_error**2, THRESHOLDS.frame_turn_ratio**2 * outliers.median(variances[placed]))
    )


def _is_supported(estimate: Estimate, status: Array, slack: float) -> Array:
    """Which frames have inliers enough and, after the start, are in the largest piece that firm points join."""
    inliers, least = inliers_by_frame(estimate, estimate.kept), THRESHOLDS.frame_points - estimate.unknowns.at_infinity
    tested = views_by_frame(estimate, estimate.kept | ((status == TrackStatus.OUTLIER) & (not estimate.is_part)))
    supported = inliers >= np.maximum(least, THRESHOLDS.frame_inliers * tested)
    if slack >= START_SLACK or estimate.unknowns.model == "affine":
        return supported
    pieces = np.append(0, np.cumsum(tracks_across(estimate, estimate.firm) < least - 1))
    return supported & (pieces == np.bincount(pieces, supported).argmax())
