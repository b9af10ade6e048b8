"""Which observations, tracks and frames count in the fit, and the refinement that keeps that choice up to date."""

import math

import numpy as np

from .._kernels.dense.order import median
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import give_up, routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Codes, Mask, struct
from .._kernels.status import TrackStatus
from ..bundle.adjust import adjust
from ..bundle.tally import INLIER_COUNT, VIEW_COUNT, count_by_frame
from ..bundle.triangulate import triangulate
from ..camera.cameras import placed_frames
from ..camera.fields import PERSPECTIVE, PLACED
from ..scene.estimate import Estimate, freedom_of, mirror
from ..scene.points import POSITION
from ..scene.report import SolveReport, Stop
from ..scene.thresholds import THRESHOLDS
from .connectivity import keep_largest_piece
from .frames import turn_variances
from .outliers import passing
from .points import judge_parallax

ROUGH_STEPS, MAX_ROUNDS, MAX_STEPS = 20, 8, 100
LOSS_WIDTH = 4.0  # of Cauchy's loss on a track, in typical variances, while the choice of tracks may still be wrong
ROUGH_TOLERANCE = 5e-3  # the share of that cost which a start may leave to gain
ROUGH_FREEDOM = 1e4  # beyond so many degrees of freedom that share shrinks, or it could hold a loop that is not closed
# Typical variances up to which a track passes anyway. Under a lens that is still wrong, those that would correct it fit
# worst; and cameras that were only resected add errors of their own.
START_SLACK, FIRST_SLACK = 10.0, 2.0
SETTLED = 0.015  # tracks with this share of the cost would move the cameras by an eighth of their standard error
CHURN = 0.7  # of the last round's change. Where tracks fit ever so badly by degrees, the choice never stands

USED, TOO_FEW_VIEWS = TrackStatus.USED.value, TrackStatus.TOO_FEW_VIEWS.value
NO_PARALLAX, OUTLIER = TrackStatus.NO_PARALLAX.value, TrackStatus.OUTLIER.value


@struct
class Selection:
    status: Codes
    size: float  # of the scene
    changed: float = 0.0  # the share of the cost in tracks that entered or left the fit; 1 if a frame was lost

    @property
    def used(self) -> Array:
        return _used(self)


@routine
def _used(selection: Selection) -> Mask:
    used = zeros(len(selection.status), np.bool_)
    for p, status in enumerate(selection.status):
        used[p] = status == USED
    return used


@routine
def refine(
    estimate: Estimate, tolerance: float, robust: bool = True, loss_width: float = math.inf
) -> tuple[Selection, SolveReport]:
    """Adjust on the tracks that pass, and test all again, dropped ones too, until the choice stands."""
    selection, report = select(estimate, robust, FIRST_SLACK), SolveReport(0.0, 0, Stop.OUT_OF_STEPS)
    selection.changed = math.inf
    for _ in range(MAX_ROUNDS):
        report = _adjust(estimate, MAX_STEPS, tolerance, loss_width)
        if robust and estimate.unknowns.pose.is_metric:
            _drop_loose_rotations(estimate)
        before, selection = selection.changed, select(estimate, robust)
        is_churning = CHURN * before < selection.changed < 1
        if selection.changed <= SETTLED or is_churning or report.stop != Stop.CONVERGED:
            break
    return selection, report


@routine
def refine_roughly(estimate: Estimate, steps: int = ROUGH_STEPS) -> Selection:
    """Adjust a start under a robust loss, which its bad tracks cannot pull far."""
    select(estimate, slack=START_SLACK)
    _adjust(estimate, steps, ROUGH_TOLERANCE / max(estimate.redundancy / ROUGH_FREEDOM, 1.0), LOSS_WIDTH)
    return select(estimate, slack=START_SLACK)


@compact
def _adjust(estimate: Estimate, steps: int, tolerance: float, loss_width: float) -> SolveReport:
    """A perspective that has passed through zero means that the start was the mirror image."""
    report, perspective = adjust(estimate, steps, tolerance, loss_width), 0.0
    for camera in estimate.cameras.table:
        perspective += camera[PLACED] * camera[PERSPECTIVE]
    if perspective < 0:
        mirror(estimate)
    return report


@routine
def select(estimate: Estimate, robust: bool = True, slack: float = 0.0) -> Selection:
    """Triangulate every track, and choose the inliers, the kept tracks, the placed frames and the noise anew."""
    before, has_lost_frames = copied(estimate.kept), False
    while True:
        triangulate(estimate, THRESHOLDS.glitch if robust else math.inf)
        if robust and not _can_reject(estimate):
            triangulate(estimate, math.inf)
        selection = judge_tracks(estimate, robust, slack)
        if not _drop_unsupported(estimate, selection.status, slack):
            break
        has_lost_frames = True
    changed = cost = 0.0
    for p, is_kept in enumerate(estimate.kept):
        squares = max(estimate.points.squares[p], estimate.variance * freedom_of(estimate, p))
        changed += squares if is_kept != before[p] else 0.0
        cost += squares if is_kept else 0.0
    selection.changed = 1.0 if has_lost_frames else changed / cost
    return selection


@routine
def judge_tracks(estimate: Estimate, robust: bool, slack: float = 0.0, scene_size: float = 0.0) -> Selection:
    """Set the kept and the firm tracks and the noise of a triangulated estimate, which may be part of a scene."""
    selection = Selection(_judge_fit(estimate, slack, robust and _can_reject(estimate)), math.nan)
    if estimate.unknowns.at_infinity:
        estimate.firm[:] = selection.used
    else:
        parallax = judge_parallax(estimate, scene_size)
        estimate.firm[:] = parallax.firm
        selection.size = parallax.size
        if robust:
            for p in range(len(selection.status)):
                if parallax.behind[p]:
                    selection.status[p] = OUTLIER
                elif estimate.kept[p] and not parallax.firm[p]:
                    selection.status[p] = NO_PARALLAX
            estimate.kept[:] = parallax.helpful
    if not count_true(estimate.kept):
        give_up()
    return selection


@compact
def _can_reject(estimate: Estimate) -> bool:
    freedom = 0.0
    for views in estimate.points.views:
        freedom += max(2 * views - 3, 0.0)
    return freedom - estimate.camera_unknowns >= THRESHOLDS.least_redundancy


@compact
def _judge_fit(estimate: Estimate, slack: float, can_reject: bool) -> Span:
    """Each track's status by its residuals alone. Sets the kept tracks and the noise."""
    points, size, foreign = estimate.points, len(estimate.kept), estimate.foreign_variance
    status, rows, squares, freedom = zeros(size, np.int8), zeros(size, np.int64), zeros(size), zeros(size)
    least_inliers, count, total = 3 if estimate.is_part else 2, 0, 0.0  # two views fit many a body by chance
    for p in range(size):
        status[p] = OUTLIER if points.views[p] >= 2 else TOO_FEW_VIEWS
        is_located = points.table[POSITION, p] == points.table[POSITION, p]
        estimate.kept[p] = is_located and status[p] != OUTLIER
        rows[count], squares[count], freedom[count] = p, points.squares[p], freedom_of(estimate, p)
        if is_located and points.inliers[p] >= least_inliers and not squares[count] > foreign * freedom[count]:
            total += freedom[count]
            count += 1
    if count:
        picture = estimate.unknowns.picture
        harmless = (THRESHOLDS.least_glitch * picture.width) ** 2
        passes, typical = passing(squares[:count], freedom[:count], picture.rounding, harmless)
        estimate.variance = typical / max(1 - estimate.camera_unknowns / total, 0.05)
        largest, forgiven = estimate.largest_square, slack * estimate.variance
        for k, p in enumerate(rows[:count]):
            variance = squares[k] / freedom[k]
            if not can_reject or (passes[k] and variance < largest) or variance < forgiven:
                status[p] = USED
                estimate.kept[p] = True
    return status


@compact
def _drop_loose_rotations(estimate: Estimate) -> None:
    """Frames that are far less well placed than the others, as are those that face a flat scene squarely."""
    variances, placed = turn_variances(estimate), placed_frames(estimate.cameras)
    typical = zeros(len(placed))
    for k, frame in enumerate(placed):
        typical[k] = variances[frame]
    most = max(THRESHOLDS.frame_turn_error**2, THRESHOLDS.frame_turn_ratio**2 * median(typical))
    for frame in placed:
        if variances[frame] > most:
            estimate.cameras.table[frame, PLACED] = 0.0


@compact
def _drop_unsupported(estimate: Estimate, status: Span, slack: float) -> bool:
    """Frames without inliers enough and, after the start, those outside the largest piece. Tells if there were any."""
    tested, table = copied(estimate.kept), estimate.cameras.table
    for p in range(len(tested)):
        tested[p] |= status[p] == OUTLIER and not estimate.is_part
    counts, least = count_by_frame(estimate, estimate.kept, tested, estimate.firm), estimate.least_points
    is_supported = zeros(len(table), np.bool_)
    for frame, own in enumerate(counts):
        is_supported[frame] = own[INLIER_COUNT] >= max(least, THRESHOLDS.frame_inliers * own[VIEW_COUNT])
        is_supported[frame] &= table[frame, PERSPECTIVE] > 0 or not estimate.unknowns.zooms
    if slack < START_SLACK and estimate.unknowns.pose.is_metric:
        keep_largest_piece(estimate, counts, least - 1, is_supported)
    before = estimate.cameras.count_placed
    for frame in range(len(table)):
        table[frame, PLACED] *= is_supported[frame]
    return estimate.cameras.count_placed < before
