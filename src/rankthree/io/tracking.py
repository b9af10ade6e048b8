"""Feature tracks from footage, by pyramidal Lucas–Kanade with a forward-backward check."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from ..scene.report import Progress
from ..scene.tracks import Tracks
from ..storage.inputs import whole_number
from .frames import frames

FEATURES = 800
WINDOW = 15  # pixels. Larger windows straddle depths, and drift more as the scene turns
ROUND_TRIP = 0.5  # pixels by which a feature may miss its start when tracked back
QUALITY = 0.01  # of the best corner
REFILL = 0.95  # new features are sought once under this share of the last search's count is left
SEARCH_EVERY = 10  # frames, at the least, for what comes into view


def track_video(path: str | os.PathLike[str], *, features: int = FEATURES, progress: Progress | None = None) -> Tracks:
    """Track corners through a video, by pyramidal Lucas–Kanade. It needs the `video` extra.

    Only two pictures are in memory at a time.

    Args:
        path: A video file, a TIFF stack, or a folder of images, which are taken in natural order.
        features: The most corners to follow at a time.
        progress: Called after each frame with the stage's name and the share that is done.

    Returns:
        Tracks whose frames are labelled by number, or by file name. Each track has the colour of the
        pixel where it starts.

    Raises:
        ValueError: If the footage is damaged, its frames differ in size, or nothing in it can be followed.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> _ = synthetic.cube_video("cube.avi", frames=5, turn=3)
        >>> r3.track_video("cube.avi", features=100).frame_ids
        array([0, 1, 2, 3, 4])
    """
    if whole_number(features, "features") < 1:
        raise ValueError(f"features must be at least 1, not {features}")
    tracker, ids, positions = _Tracker(features), [], []
    labels: list[int | str] = []
    for frame in frames(Path(path)):
        if labels and frame.picture.shape[:2] != tracker.gray.shape:
            height, width = frame.picture.shape[:2]
            raise ValueError(f"frame {frame.label} of {path} is {width}×{height}, unlike those before it")
        tracker.update(frame.picture)
        labels.append(frame.label)
        ids.append(tracker.ids)
        positions.append(tracker.xy)
        if progress:
            progress("tracking", frame.progress)

    track, xy = np.concatenate(ids), np.concatenate(positions)
    lasting = np.bincount(track) >= 2
    if not lasting.any():
        raise ValueError(f"no feature of {path} could be followed: it needs two frames or more, with some texture")
    rows = lasting[track]
    frame_numbers = np.repeat(np.arange(len(ids)), list(map(len, ids)))[rows]
    tracks = Tracks.from_observations(frame_numbers, (lasting.cumsum() - 1)[track[rows]], xy[rows])
    colors = np.concatenate(tracker.colors)[lasting]
    return dataclasses.replace(
        tracks, frame_ids=np.array(labels)[tracks.frame_ids], colors=colors, size=tracker.gray.shape[::-1]
    )


class _Tracker:
    def __init__(self, most: int) -> None:
        self.cv2, self.most = require("cv2"), most
        self.stop = self.cv2.TERM_CRITERIA_COUNT | self.cv2.TERM_CRITERIA_EPS, 30, 0.005
        self.gray: Array = np.empty((0, 0), np.uint8)
        self.ids: Array = np.empty(0, np.int32)
        self.xy: Array = np.empty((0, 2), np.float32)
        self.colors: list[Array] = []
        self.started = self.after_search = self.since_search = 0

    def update(self, picture: Array) -> None:
        previous, self.gray = self.gray, self.cv2.cvtColor(picture, self.cv2.COLOR_BGR2GRAY)
        if len(self.xy):
            self._follow(previous)
        self.since_search += 1
        is_due = len(self.xy) <= REFILL * self.after_search or self.since_search >= SEARCH_EVERY
        if is_due and len(self.xy) < self.most:
            self._add_features(picture)

    def _follow(self, previous: Array) -> None:
        there, found = self._flow(previous, self.gray, self.xy)
        back, found_back = self._flow(self.gray, previous, there)
        kept = found & found_back & (np.hypot(*(back - self.xy).T) < ROUND_TRIP) & self._is_inside(there)
        self.ids, self.xy = self.ids[kept], there[kept]

    def _flow(self, source: Array, target: Array, xy: Array) -> tuple[Array, Array]:
        # OpenCV stops the pyramid by itself, at the last level that is larger than the window.
        moved, found, _ = self.cv2.calcOpticalFlowPyrLK(
            source, target, xy, None, winSize=(WINDOW, WINDOW), maxLevel=6, criteria=self.stop
        )
        return moved.reshape(-1, 2), found.ravel() == 1

    def _is_inside(self, xy: Array) -> Array:
        return ((xy >= WINDOW // 2) & (xy < np.array(self.gray.shape[::-1]) - 1 - WINDOW // 2)).all(axis=1)

    def _add_features(self, picture: Array) -> None:
        cv2, gray = self.cv2, self.gray
        spacing = max(round((gray.size / self.most) ** 0.5 / 3), 4)
        free = np.full_like(gray, 255)
        for center in self.xy.round().astype(int).tolist():
            cv2.circle(free, center, spacing, 0, cv2.FILLED)
        # OpenCV judges quality against the best corner under the mask, which in the end is noise.
        strength = cv2.cornerMinEigenVal(gray, 3)
        free[strength < QUALITY * strength.max()] = 0
        corners = cv2.goodFeaturesToTrack(gray, self.most - len(self.xy), 1e-6, spacing, mask=free)
        if corners is not None and min(gray.shape) > WINDOW:
            corners = cv2.cornerSubPix(gray, corners, (3, 3), (-1, -1), self.stop).reshape(-1, 2)
            corners = corners[self._is_inside(corners)]
            column, row = corners.round().astype(int).T
            self.colors.append(picture[row, column, ::-1])
            self.ids = np.append(self.ids, np.arange(self.started, self.started + len(corners), dtype=np.int32))
            self.xy, self.started = np.concatenate([self.xy, corners]), self.started + len(corners)
        self.after_search, self.since_search = len(self.xy), 0
