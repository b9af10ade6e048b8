"""Follow any camera: resect each frame among the points of a sliding window of keyframes."""

import copy
import math
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.heap import zeros
from ..._kernels.runtime.jit import Array
from ..._kernels.runtime.routines import NothingFitsError, routine
from ..._kernels.runtime.structs import Floats, Floats2, Ints, Mask
from ..._kernels.status import TrackStatus
from ...bundle.resect import Scene, resect, scene_of
from ...camera.projection import project
from ...judge.points import point_errors
from ...linalg.records import DegenerateSceneError
from ...scene.estimate import Estimate
from ...scene.gauge import lens_of
from ...scene.lens import Lens
from ...scene.observations import ByFrame
from ...scene.points import POSITION, get4
from ...scene.thresholds import THRESHOLDS
from .frames import Frame, StreamFrame, StreamState, find
from .opening import Start
from .shutter import Recent
from .window import SlidingWindow
from .world import World
from .zoom import has_zoomed

MOST_POINTS = 512  # that a pose rests on

KEYFRAME_GAP, OVERLAP = 12, 0.75  # a keyframe is due after so many frames, or at this share of the last one's tracks


class _Map(NamedTuple):
    """The last refinement's points, by track in the window, and then a row for any other track."""

    serials: Array
    missed: Array  # which were far off when last seen
    scene: Scene  # with the keyframes' observations
    reported: Array  # (P + 1, 3)
    status: Array
    lens: Lens | None
    world: World


class WindowedFollower:
    def __init__(self, start: Start, recent: Recent | None) -> None:
        self._window = SlidingWindow(start, recent)
        self._camera, self._is_lost = start.estimate.cameras[np.array([-1])], False
        self._set_keyframe(start.frames[-1])
        with np.errstate(all="ignore"):
            self._publish()

    def follow(self, frame: Frame) -> StreamFrame | None:
        """None if the frame cannot be placed."""
        with np.errstate(all="ignore"):
            known = self._map
            self._refine()
            raw, frame = frame, self._window.corrected(frame)
            found = self._place(frame)
            if found and self._map is not known and self._has_zoomed(frame, found):
                self._is_lost = True
                return None
            if found is None or self._is_keyframe(frame):
                if self._window.is_busy:  # the stream has outrun its window
                    while self._window.is_busy and not self._is_lost:
                        self._refine()
                    found = self._place(frame)
                if found:
                    self._set_keyframe(raw)
                    self._window.add(self._keyframe, self._camera.table[0])
        return found

    def _place(self, frame: Frame) -> StreamFrame | None:
        known, camera = self._map, self._camera.copy()
        # Pixels that all coincide would fit a camera that is infinitely far away.
        if self._is_lost or np.square(frame.xy - frame.xy[:1]).max(initial=0) < known.scene.cut:
            return None
        tracks, count = find(known.serials, frame.serials), len(frame.xy)
        is_off = np.zeros(count, bool)
        if not _resect_frame(known.scene, frame.xy, tracks, known.missed, camera.table[0], is_off):
            return None
        points, status = known.reported.take(tracks, axis=0), known.status[tracks]
        points[is_off], status[is_off] = np.nan, TrackStatus.OUTLIER.value
        least = max(THRESHOLDS.frame_points, min(THRESHOLDS.stream_points, count // 8))
        if np.count_nonzero(status == TrackStatus.USED.value) < least:
            return None
        rotation, matrix, center = known.world.pose(camera.table[0])
        self._camera, known.missed[tracks] = camera, is_off
        return StreamFrame(StreamState.TRACKING, rotation, matrix, points, status, center, known.lens)

    def _has_zoomed(self, frame: Frame, found: StreamFrame) -> bool:
        """Asked right after a refinement, which has mended what a poor lens or poor points would feign."""
        unknowns, known = self._window.estimate.unknowns, self._map
        if not unknowns.may_zoom:
            return False
        rows = np.where(
            found.track_status == TrackStatus.USED, known.scene.rows[find(known.serials, frame.serials)], -1
        )
        return has_zoomed(known.scene, frame.xy, rows, self._camera.table[0])

    def _refine(self) -> None:
        if not self._window.is_busy or self._is_lost:
            return
        try:
            self._window.advance()
        except (NothingFitsError, DegenerateSceneError, np.linalg.LinAlgError):
            self._is_lost = True
        else:
            if not self._window.is_busy:
                self._publish()

    def _publish(self) -> None:
        """Take over what the window has found."""
        window, estimate = self._window, self._window.estimate
        cameras, count = estimate.cameras, estimate.seen.tracks + 1
        used = window.status == TrackStatus.USED
        reported, status = np.full((count, 3), np.nan), np.full(count, TrackStatus.TOO_FEW_VIEWS, np.int8)
        reported[estimate.tracks[used]] = window.world.points(estimate.points.position[used])
        status[estimate.tracks] = window.status
        lens = lens_of(cameras, 0, estimate.unknowns.prior, False) if estimate.unknowns.has_perspective else None
        rows, usable = np.full(count, -1), used | _has_baseline(estimate)
        rows[estimate.tracks[usable]] = np.flatnonzero(usable)
        scene = scene_of(estimate, estimate.seen, rows, MOST_POINTS)
        self._map = _Map(window.serials, np.zeros(count, bool), scene, reported, status, lens, window.world)
        self._camera.lenses[:] = cameras.lenses[0]

    def _set_keyframe(self, frame: Frame) -> None:
        self._keyframe, self._shared_at_first = frame.sorted(), 0

    def _is_keyframe(self, frame: Frame) -> bool:
        if frame.number == self._keyframe.number:
            return False
        shared = int(np.count_nonzero(find(self._keyframe.serials, frame.serials) >= 0))
        self._shared_at_first = self._shared_at_first or shared  # some tracks may only flicker
        return shared <= OVERLAP * self._shared_at_first or frame.number - self._keyframe.number >= KEYFRAME_GAP


@routine
def _resect_frame(known: Scene, xy: Floats2, tracks: Ints, missed: Mask, camera: Floats, is_off: Mask) -> bool:
    """In place. `tracks` are the observations' among the known ones, or -1. `is_off` gets those that lie far off."""
    scene, starts, own = copy.copy(known), zeros(2, np.int64), zeros(len(xy), np.int32)
    scene.rows = zeros(len(xy), np.int64)
    for k, track in enumerate(tracks):
        own[k] = k
        # Tracks that have jumped add up between refinements, and together they would pull the pose.
        scene.rows[k] = known.rows[track] if track >= 0 and not missed[track] else -1
    starts[1] = len(xy)
    scene.seen = ByFrame(starts, own, xy, len(xy), len(xy))
    if not resect(scene, 0, camera, camera):
        return False
    for k, track in enumerate(tracks):
        if track >= 0 and known.rows[track] >= 0:
            u, v = project(camera, get4(known.points, POSITION, known.rows[track])).pixel
            is_off[k] = (xy[k, 0] - u) ** 2 + (xy[k, 1] - v) ** 2 > known.cut
    return True


def _has_baseline(estimate: Estimate) -> Array:
    """Far points steady the rotation. One that was seen only in a pause may merely seem far, and would hold it back."""
    in_nearness = np.abs(point_errors(estimate).relative * estimate.points.position[:, 3])
    return estimate.kept & (in_nearness * math.sqrt(estimate.variance) < THRESHOLDS.stream_nearness)
