"""`Estimate`: cameras and points for some of the frames, as the stages of a reconstruction improve them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._kernels.bundle.packets import ByFrame, Packets, count_packets, fill_packets
from .._kernels.bundle.points import RIDGE, Points
from .._kernels.projection.camera import POSE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros
from .._kernels.runtime.simd import LANES
from .cameras import MIRROR, Cameras, by_frame
from .thresholds import THRESHOLDS
from .unknowns import CENTER, Unknowns


@dataclass
class Estimate:
    """Rows by frame follow `frames`, and rows by track follow `tracks`. Both are numbers in `seen`."""

    seen: ByFrame
    frames: Array
    tracks: Array
    packets: Packets
    unknowns: Unknowns
    cameras: Cameras
    points: Points
    inliers: Array  # 1 or 0 for each lane of each packet
    squares: Array  # likewise, the squared residual
    kept: Array  # which tracks count in the fit
    firm: Array  # which of those have parallax enough to be reported
    variance: float = math.inf  # of the noise in a typical track
    information: Array | None = (
        None  # (groups, n, n) vectors: the upper triangle of each frame's JᵀJ, when last adjusted
    )

    most_variance: float = math.inf  # finite for one body among others, lest it take in more and more of their tracks

    @classmethod
    def of(cls, seen: ByFrame, frames: Array, unknowns: Unknowns, cameras: Cameras) -> "Estimate":
        """With no point known yet."""
        tracks, starts = count_packets(seen, frames)
        count, size, cursors = len(tracks), int(starts[-1]), np.empty(seen.tracks, np.int64)
        packets = Packets(starts, np.empty(size, np.int32), aligned_zeros((size, 2 * LANES), np.float64))
        cursors[tracks] = starts[:-1] - 1
        fill_packets(seen, frames, cursors, packets)
        rows = np.full((count, 4), np.nan), np.zeros((count, 7)), np.zeros((count, 3, 3)), *np.zeros((3, count))
        inliers, squares = (aligned_zeros((size * LANES,), np.float64) for _ in range(2))
        return cls(
            seen,
            frames,
            tracks,
            packets,
            unknowns,
            cameras,
            Points(*rows),
            inliers,
            squares,
            *np.zeros((2, count), bool),
        )

    def on_frames(self, frames: Array, cameras: Cameras, seen: ByFrame | None = None) -> "Estimate":
        """Another choice of frames, or of observations, which takes over the points and the noise."""
        other = Estimate.of(seen or self.seen, frames, self.unknowns, cameras)
        rows = self.rows_of_kept()[other.tracks]
        other.kept, other.variance, other.most_variance = rows >= 0, self.variance, self.most_variance
        other.points.position[other.kept] = self.points.position[rows[other.kept]]
        return other

    def copy(self) -> "Estimate":
        arrays = {name: getattr(self, name).copy() for name in ("cameras", "inliers", "squares", "kept")}
        return replace(self, points=Points(*(part.copy() for part in self.points)), **arrays)

    def rows_of_kept(self) -> Array:
        """For each track of `seen`, its row here, or -1."""
        rows = np.full(self.seen.tracks, -1)
        rows[self.tracks[self.kept]] = np.flatnonzero(self.kept)
        return rows

    @property
    def freedom(self) -> Array:
        """The degrees of freedom that each track's residuals have."""
        return self.freedom_of(slice(None))

    def freedom_of(self, rows: Array | slice) -> Array:
        return 2 * self.points.inliers[rows] - (2 if self.unknowns.at_infinity else 3)

    @property
    def ridge(self) -> float:
        """What damps a point's steps. Without perspective any depth may be real, so it is then next to nothing."""
        strength = float(self.cameras.perspective[len(self.frames) // 2]) * self.unknowns.picture.width
        return RIDGE * min(strength**2 + 1e-5, 1.0)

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
        gauge = {"tripod": 3, "orthographic": 6, "affine": 12}.get(self.unknowns.model, 7)
        return len(self.unknowns.own) * int(self.cameras.placed.sum()) + len(self.unknowns.shared) - gauge

    @property
    def redundancy(self) -> float:
        """The degrees of freedom of all the residuals."""
        return self.freedom[self.kept].sum() - self.camera_unknowns

    @property
    def in_view(self) -> float:
        """The inliers of an average frame."""
        return self.points.inliers[self.kept].sum() / self.cameras.placed.sum()

    def frame_information(self) -> Array:
        """(F, own, own): each frame's JᵀJ with the points held, as of the last adjustment, and never singular."""
        assert self.information is not None
        count = len(self.unknowns.own)
        upper = by_frame(self.information)[: len(self.frames), :count, :count]
        return upper + upper.mT - (1 - 1e-9) * upper * np.eye(count) + 1e-100 * np.eye(count)

    def prior(self, unknowns: Unknowns) -> tuple[Array, Array]:
        """For each shared unknown, the weight of the belief about it, and its distance from its usual value."""
        fields, variance = list(unknowns.shared), self.variance if math.isfinite(self.variance) else 1.0
        return variance / np.square(unknowns.leeway[fields]), self.cameras.table[0, fields] - unknowns.usual[fields]

    @property
    def observations(self) -> int:
        return int(np.diff(self.seen.starts)[self.frames].sum())

    def change_model(self, model: str) -> None:
        """Keep the poses. Without perspective, the lens takes its usual values, and the points are found anew."""
        self.unknowns = self.unknowns.under(model)
        held = [field for field in range(POSE) if field not in self.unknowns.shared and field not in CENTER]
        self.cameras.lenses[:, held] = self.unknowns.usual[held]
        if not self.unknowns.has_perspective:
            self.points.position[:] = np.nan
        if model == "orthographic":
            self.cameras.poses[..., :3] = self.cameras.rotations

    def mirror(self) -> None:
        """Become the depth-reversed twin. The points' charts and whitening are stale until they are triangulated."""
        self.cameras.mirror()
        self.points.position[:, :3] *= MIRROR
