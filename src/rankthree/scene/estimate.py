"""`Estimate`: cameras and points for some of the frames, as the stages of a reconstruction improve them."""

import copy
import math

import numpy as np

from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import Array, compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span, as_lanes
from .._kernels.runtime.structs import Floats2, Floats3, Ints, Mask, struct
from .._kernels.runtime.transpose import gather
from ..camera.cameras import Cameras
from ..camera.fields import CENTER_X, CENTER_Y, FIELDS, PERSPECTIVE, PLACED, POSE, SCALE, UNKNOWNS, has, place_of
from ..camera.poses import PoseModel, mirror_camera, squared_scale
from .observations import ByFrame
from .points import INLIERS, PIVOT, POINT_ROWS, POSITION, RIDGE, Points
from .thresholds import THRESHOLDS
from .tiles import Tiles, tiles_of
from .unknowns import Unknowns, under


@struct
class Constraints:
    """What a caller's own problem may add. Rows follow the frames."""

    lens_of_frame: Ints
    held: Ints  # the unknowns that a frame may not change, as a set
    positions: Floats2  # (F or 0, 6): where each is known to be, and one over the standard error of each coordinate
    lenses: int = 1
    loss: int = 0  # on each observation, as `bundle.losses` numbers them
    loss_scale: float = 1.0
    fixes_gauge: bool = False
    keeps_every_point: bool = False  # even one with a single view


@struct
class Estimate:
    """Rows by frame follow `frames`, and rows by track follow `tracks`. Both are numbers in `seen`."""

    seen: ByFrame
    frames: Ints
    tracks: Ints
    tiles: Tiles
    unknowns: Unknowns
    constraints: Constraints
    cameras: Cameras
    points: Points
    inliers: Floats2  # the weight of each item of the tiles: 1 or 0, unless the caller gave others
    kept: Mask  # which tracks count in the fit
    firm: Mask  # which of those have parallax enough to be reported
    information: Floats3  # (F, LANES, LANES): each frame's JᵀJ with the points held, when it was last adjusted
    variance: float = math.inf  # of the noise in a typical track
    most_variance: float = math.inf  # finite for one body among others, lest it take in more and more of their tracks
    white_variance: float = math.inf  # the part that does not persist, if more frames than its own have told that

    @property
    def freedom(self) -> Array:
        """The degrees of freedom that each track's residuals have. For Python."""
        return 2 * self.points.inliers - self.point_unknowns

    @property
    def point_unknowns(self) -> int:
        return 2 if self.unknowns.at_infinity else 3

    @property
    def least_points(self) -> int:
        """That a frame must see to be placed."""
        return THRESHOLDS.frame_points - self.unknowns.at_infinity

    @property
    def has_one_lens(self) -> bool:
        """Whether all the frames agree in their first `LANES` fields."""
        return self.constraints.lenses == 1 and not self.unknowns.private & (1 << LANES) - 1

    @property
    def lens_rows(self) -> int:
        """Of a vector of unknowns, for each lens."""
        return (place_of(self.unknowns.shared, UNKNOWNS) + LANES - 1) // LANES

    @property
    def ridge(self) -> float:
        """What damps a point's steps. Without perspective any depth may be real, so it is then next to nothing."""
        strength = self.cameras.table[len(self.frames) // 2, PERSPECTIVE] * self.unknowns.picture.width
        return RIDGE * min(strength * strength + 1e-5, 1.0)

    @property
    def resolution(self) -> float:
        """The variance, or for noise-free tracks a small one, without which rounding would outweigh any prior."""
        return max(self.variance, (THRESHOLDS.least_noise * self.unknowns.picture.width) ** 2)

    @property
    def is_part(self) -> bool:
        """Whether most tracks may follow other bodies, so that only those near the variance count."""
        return self.most_variance < math.inf

    @property
    def foreign_variance(self) -> float:
        """That beyond which a track says nothing of this body."""
        return THRESHOLDS.body_cut * min(self.resolution, self.most_variance) if self.is_part else math.inf

    @property
    def largest_square(self) -> float:
        """The squared residual that is plainly wrong, however much the tracks' noise differs or the lens is off."""
        return max(THRESHOLDS.glitch * self.variance, (THRESHOLDS.plain_miss * self.unknowns.picture.width) ** 2)

    @property
    def camera_unknowns(self) -> int:
        """How many numbers of the cameras the tracks have to fix, which the gauge's are not."""
        own, shared = place_of(self.unknowns.own, UNKNOWNS), place_of(self.unknowns.shared, UNKNOWNS)
        return own * self.cameras.count_placed + shared * self.constraints.lenses - self.unknowns.pose.gauge

    @property
    def redundancy(self) -> float:
        """The degrees of freedom of all the residuals."""
        inliers, tracks = count_kept(self)
        return 2 * inliers - self.point_unknowns * tracks - self.camera_unknowns

    @property
    def in_view(self) -> float:
        """The inliers of an average frame."""
        return count_kept(self)[0] / max(self.cameras.count_placed, 1)

    def copy(self) -> "Estimate":
        return copy_of(self)


@inline
def freedom_of(estimate: Estimate, p: int) -> float:
    return 2 * estimate.points.table[INLIERS, p] - estimate.point_unknowns


@routine
def count_kept(estimate: Estimate) -> tuple[float, int]:
    """The inliers of the kept tracks, and the tracks."""
    inliers, tracks = 0.0, 0
    for p, count in enumerate(estimate.points.inliers):
        inliers += estimate.kept[p] * count
        tracks += estimate.kept[p]
    return inliers, tracks


@routine
def estimate_of(seen: ByFrame, frames: Ints, unknowns: Unknowns, cameras: Cameras) -> Estimate:
    """With no point known yet."""
    tiles, tracks = tiles_of(seen, frames)
    points = Points(zeros((POINT_ROWS, LANES * tiles.count)), len(tracks))
    points.table[POSITION:PIVOT] = math.nan
    constraints = Constraints(zeros(len(frames), np.int64), zeros(len(frames), np.int64), zeros((0, 6)))
    inliers, information = zeros(tiles.frame.shape), zeros((len(frames), LANES, LANES))
    kept, firm = zeros(len(tracks), np.bool_), zeros(len(tracks), np.bool_)
    return Estimate(
        seen, frames, tracks, tiles, unknowns, constraints, cameras, points, inliers, kept, firm, information
    )


@routine
def on_frames(estimate: Estimate, seen: ByFrame, frames: Ints, cameras: Cameras) -> Estimate:
    """Another choice of observations or of frames, which takes over the kept points and the noise."""
    other, rows = estimate_of(seen, frames, estimate.unknowns, cameras), rows_of_kept(estimate)
    other.variance = estimate.variance
    other.most_variance = estimate.most_variance
    other.white_variance = estimate.white_variance
    for p, track in enumerate(other.tracks):
        if rows[track] >= 0:
            other.kept[p] = True
            for row in range(POSITION, PIVOT):
                other.points.table[row, p] = estimate.points.table[row, rows[track]]
    return other


@routine
def rows_of_kept(estimate: Estimate) -> Ints:
    """For each track of `seen`, its row in the estimate, or -1."""
    rows = zeros(estimate.seen.tracks, np.int64)
    rows[:] = -1
    for p, track in enumerate(estimate.tracks):
        if estimate.kept[p]:
            rows[track] = p
    return rows


@compact
def first_items(estimate: Estimate) -> Span:
    """For each track of `seen`, where its first view lies among the tiles' items. Each next is `LANES` further."""
    items = zeros(estimate.seen.tracks, np.int64)
    for p, track in enumerate(estimate.tracks):
        items[track] = LANES * estimate.tiles.starts[p // LANES] + p % LANES
    return items


@compact
def copy_of(estimate: Estimate) -> Estimate:
    """It shares only what no stage changes."""
    other = copy.copy(estimate)
    other.cameras = Cameras(copied(estimate.cameras.table))
    other.points = Points(copied(estimate.points.table), estimate.points.count)
    other.inliers = copied(estimate.inliers)
    other.kept = copied(estimate.kept)
    other.firm = copied(estimate.firm)
    other.information = copied(estimate.information)
    return other


@routine
def change_model(estimate: Estimate, pose: PoseModel) -> None:
    """Keep the poses. Without perspective, the lens takes its usual values, and the points are found anew."""
    estimate.unknowns = under(estimate.unknowns, pose)
    usual = estimate.unknowns.usual
    for camera in estimate.cameras.table:
        for field in range(POSE):
            if not has(estimate.unknowns.shared | 1 << CENTER_X | 1 << CENTER_Y, field):
                camera[field] = usual[field]
        if not (pose.at_infinity or has(pose.unknowns, SCALE)):
            scale = math.sqrt(squared_scale(camera))
            for field in range(POSE, PLACED):
                camera[field] /= 1.0 if (field - POSE) % 4 == 3 else scale
    if not pose.has_perspective:
        estimate.points.table[POSITION:PIVOT] = math.nan


@routine
def mirror(estimate: Estimate) -> None:
    """Become the depth-reversed twin. The points' charts and whitening are stale until they are triangulated."""
    for camera in estimate.cameras.table:
        mirror_camera(camera)
    depths = estimate.points.table[POSITION + 2]
    for p in range(len(depths)):
        depths[p] = -depths[p]


@inline
def start_cameras(table: Span, out: Span) -> None:
    """Put the fields that one lens's frames share into every lane of `out`, ready for `load_cameras`."""
    for field in range(LANES):
        out[field] = table[0, field]


@inline
def load_cameras(table: Span, frames: Span, has_one_lens: bool, out: Span) -> None:
    """The cameras of a row of the tiles, one to a lane."""
    if not has_one_lens:
        gather(as_lanes(table), frames, 0, out)
    for column in range(1, FIELDS // LANES):
        gather(as_lanes(table), frames, column, out[LANES * column :])
