"""The sliding window: recent keyframes, refined one stage at a time so that no update has to wait for it all."""

import math
from dataclasses import replace

import numpy as np

from ..._kernels.runtime.jit import Array
from ..._kernels.runtime.routines import NothingFitsError
from ..._kernels.status import TrackStatus
from ...bundle.adjust import LIGHT_DAMPING, adjust
from ...camera.cameras import Cameras
from ...camera.fields import CENTER, K1, field_set, listed
from ...camera.shutter import REACH
from ...judge.lens_choice import fit_lens
from ...judge.private_fields import shows_zoom
from ...judge.selection import FIRST_SLACK, LOSS_WIDTH, ROUGH_TOLERANCE, select
from ...scene.estimate import Estimate, estimate_of, rows_of_kept
from ...scene.observations import ByFrame, with_tracks
from ...scene.thresholds import THRESHOLDS
from ...scene.unknowns import Unknowns, freeing
from .frames import Frame, find, gathered
from .opening import Start
from .shutter import Recent
from .world import World
from .zoom import zoom_explains_center

KEYFRAMES = 16
LENS_EVERY = 4  # keyframes
STEADY = 4  # the newest keyframes, which a refinement leaves where they were reported


class SlidingWindow:
    """Between refinements, `estimate` is of `frames`, and `serials` names its tracks."""

    def __init__(self, start: Start, recent: Recent | None) -> None:
        self._recent, self.readout = recent, start.estimate.unknowns.prior.readout
        self.frames, self.serials, self.status = start.frames, start.serials, start.status
        self.estimate = replace(start.estimate, unknowns=_with_free_lens(start.estimate.unknowns))
        self._stages: list[str] = []  # names, so that a stream can be pickled in the midst of them
        self._next: tuple[list[Frame], Cameras] | None = None
        self._first_variance, self._first_perspective = start.estimate.resolution, start.estimate.cameras.perspective[0]
        self._most_focal_change = max(THRESHOLDS.contradiction, THRESHOLDS.lens_score * start.focal_uncertainty)
        self.world, self._count = World.of(start), 0
        self._first = start.frames[start.estimate.cameras.placed.argmax()].number

    @property
    def is_busy(self) -> bool:
        return bool(self._stages)

    def add(self, frame: Frame, camera: Array) -> None:
        """Begin a refinement with one more keyframe."""
        rows = self._rows_to_keep()
        cameras = Cameras(np.vstack([self.estimate.cameras.table[rows], camera]))
        self._next, self._count = ([*(self.frames[row] for row in rows), frame], cameras), self._count + 1
        self._stages = ["_gather", "_triangulate", "_adjust"]
        if self.readout:
            self._stages[:0] = ["_wait"] * (REACH - 1)
        if self.estimate.unknowns.shared and self._count % (LENS_EVERY // 2) == 0:
            self._stages.append("_check_for_zoom" if self._count % LENS_EVERY else "_learn_lens")

    def advance(self) -> None:
        """Do one stage. Raises `NothingFitsError` if the window has lost its scene."""
        getattr(self, self._stages.pop(0))()

    def _rows_to_keep(self) -> Array:
        """A keyframe that adds no parallax goes first, so that a pause cannot push the depth out of the window."""
        rows = np.flatnonzero(self.estimate.cameras.placed)
        if len(rows) >= KEYFRAMES and _baseline(self.estimate, rows[-2:]) < THRESHOLDS.keyframe_baseline:
            rows = rows[:-1]
        return rows[1 - KEYFRAMES :]

    def corrected(self, frame: Frame) -> Frame:
        """For any rolling shutter, as well as the frames so far allow."""
        if not (self.readout and self._recent):
            return frame
        return frame._replace(shifts=self._recent.shifts(frame)).corrected(self.readout)

    def _wait(self) -> None:
        """For the frames that tell the newest keyframe's velocities."""

    def _gather(self) -> None:
        assert self._next is not None
        (self.frames, cameras), old, self._next = self._next, self.estimate, None
        self.frames[-1] = self.corrected(self.frames[-1])
        seen, serials = gathered(self.frames)
        seen = _worth_refining(seen)
        self.estimate = new = estimate_of(seen, np.arange(len(cameras)), old.unknowns, cameras)
        rows = np.append(rows_of_kept(old), -1)[find(self.serials, serials)[new.tracks]]
        self.serials, new.kept, new.variance = serials, rows >= 0, old.variance
        new.points.position[new.kept] = old.points.position[rows[new.kept]]

    def _triangulate(self) -> None:
        """A few keyframes cannot tell a glitch from a jump, so a track that misses one is dropped, unless most do."""
        estimate = self.estimate
        self.status = select(estimate, slack=FIRST_SLACK).status
        missed = estimate.kept & (estimate.points.inliers < estimate.points.views)
        if 2 * missed.sum() < estimate.kept.sum():
            estimate.kept, self.status[missed] = estimate.kept & ~missed, TrackStatus.OUTLIER

    def _adjust(self) -> None:
        """One step is enough, as each keyframe stays for many."""
        estimate, placed = self.estimate, np.flatnonzero(self.estimate.cameras.placed)
        before = estimate.cameras[placed[-STEADY:]]
        adjust(estimate, 1, ROUGH_TOLERANCE, loss_width=LOSS_WIDTH, damping=LIGHT_DAMPING)
        if estimate.unknowns.has_perspective and not estimate.cameras.perspective[0] > 0:
            raise NothingFitsError
        self.world = self.world.carried(before, estimate.cameras[placed[-STEADY:]])
        if self.frames[placed[0]].number == self._first:
            self.world = self.world.corrected(estimate.cameras.rotations[placed[0]])

    def _learn_lens(self) -> None:
        """Add the newest keyframes' share of what the window says of the lens to the prior, which outlasts them."""
        estimate, unknowns = self.estimate, self.estimate.unknowns
        fields, share = listed(unknowns.shared), LENS_EVERY / KEYFRAMES
        variances = estimate.resolution * fit_lens(estimate).covariance.diagonal()
        usual, deviation = unknowns.prior.mean.copy(), unknowns.prior.deviation.copy()
        before, now = (1 - share) / deviation[fields] ** 2, share / np.minimum(variances, deviation[fields] ** 2)
        usual[fields] = (before * usual[fields] + now * estimate.cameras.table[0, fields]) / (before + now)
        deviation[fields] = (before + now) ** -0.5
        if np.isfinite(usual).all() and np.isfinite(deviation).all():
            estimate.unknowns = unknowns.with_prior(mean=usual, deviation=deviation)

    def _check_for_zoom(self) -> None:
        estimate = self.estimate
        if not estimate.unknowns.may_zoom:
            return
        has_moved = abs(estimate.cameras.perspective[0] / self._first_perspective - 1) > self._most_focal_change
        fits_worse = estimate.variance > THRESHOLDS.zoom_suspicion * self._first_variance
        # Only a young window, whose prior has not yet settled on its principal point, can question it.
        is_young = self._count < 2 * LENS_EVERY
        if has_moved or (fits_worse and shows_zoom(estimate)) or (is_young and zoom_explains_center(estimate)):
            raise NothingFitsError


def _worth_refining(seen: ByFrame) -> ByFrame:
    """Without the tracks that ended after two keyframes or one. They are many, and say little of the cameras."""
    views = np.bincount(seen.track)
    views[seen.track[seen.starts[-2] :]] += 1
    return with_tracks(seen, views > 2)


def _with_free_lens(unknowns: Unknowns) -> Unknowns:
    """What the start was too short to show, a long stream may."""
    if not unknowns.has_perspective:
        return unknowns
    return freeing(unknowns, unknowns.unspecified & field_set(K1, *([] if unknowns.picture.is_known else CENTER)))


def _baseline(estimate: Estimate, rows: Array) -> float:
    """The distance between two cameras over that of the scene or, on a tripod, the angle between them."""
    cameras = estimate.cameras[rows]
    nearness = 0.0 if estimate.unknowns.at_infinity else cameras.perspective[0] * cameras.scales.mean()
    reach = cameras.rotations[:, 2] * (cameras.scales.mean() / cameras.scales if nearness else np.ones(2))[:, None]
    return math.dist(*(nearness * cameras.look_at - reach))
