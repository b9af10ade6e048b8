"""`Stream`: the camera and the points, one frame at a time (after Morita and Kanade, 1997)."""

import itertools
import math
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.affine.beliefs import ROWS, Rules
from .._kernels.affine.follow import LEAST_VARIANCE, Findings, Units, follow
from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..scene.labels import as_labels
from ..scene.thresholds import THRESHOLDS
from ..storage.inputs import real_array
from .reconstruction import Reconstruction
from .stream_start import Frame, Opening

MEMORY_FRAMES = 32  # a track that has been unseen for between this and twice this is forgotten
GRACE_FRAMES = 8  # after a break, within which the old model may still be taken up again
LARGEST_COORDINATE = 1e30

# The standard deviation, in the scene's size, at which a point counts as known. No refinement follows to undo
# the errors that looser ones share: at 0.25 they turn the camera by a degree after a pause.
LOOSEST_POINT = 0.05


class StreamState(StrEnum):
    STARTING = "STARTING"  # depth is not fixed yet
    TRACKING = "TRACKING"
    BROKEN = "BROKEN"  # this frame does not follow from the last, and begins a new start


@dataclass(frozen=True, eq=False)
class StreamFrame:
    """`points` and `track_status` follow the call's `track_ids`. What is not known yet is NaN."""

    state: StreamState
    rotation: Array  # (3, 3), world to camera
    camera: Array  # (3, 4)
    points: Array
    track_status: Array


class Stream:
    """Scaled orthographic cameras for a live feed, in constant time and memory for each frame.

    World axes and unit are those of the first frame that the start rests on, and last until a break.
    """

    def __init__(self, *, seed: int | None = 0) -> None:
        self._seed, self._number = seed, 0
        self._slots = _Slots()
        self._opening: Opening | None = Opening(seed)
        self._following: _Following | None = None

    def update(self, track_ids: ArrayLike, xy: ArrayLike) -> StreamFrame:
        """Take the next frame: N distinct labels and their pixels, (N, 2). NaN means unseen.

        A bad frame raises an error, and leaves the stream as it was.
        """
        labels, pixels, seen = _checked(track_ids, xy)
        self._number += 1
        frame = Frame(self._number, self._slots.assign(labels, self._number), pixels)
        if self._following and (found := self._following.follow(frame, self._slots.beliefs)):
            self._opening = None
            return _report(StreamState.TRACKING, found, seen)
        if self._opening is None:
            self._opening, state = Opening(self._seed), StreamState.BROKEN
        else:
            state = StreamState.STARTING
        self._opening.add(frame, self._slots.born)
        if self._opening.count > GRACE_FRAMES:
            self._following = None
        if start := self._opening.solve(self._slots.born):
            self._following = _Following(start[0])
            if found := self._following.replay(*start, self._slots.beliefs):
                self._opening = None
                return _report(StreamState.TRACKING, found, seen)
        return _report(state, None, seen)


class _Slots:
    """A place in the arrays for each track of late. Places are used again, so they do not grow with the stream."""

    def __init__(self) -> None:
        self._of: dict[Any, int] = {}
        self._free: list[int] = []
        self.beliefs, self.born, self._last_seen = np.zeros((0, ROWS, 3)), np.zeros(0, int), np.zeros(0, int)

    def assign(self, labels: list[Any], number: int) -> Array:
        if number % MEMORY_FRAMES == 0:
            is_stale = self._last_seen[list(self._of.values())] < number - MEMORY_FRAMES
            self._free += map(self._of.pop, list(itertools.compress(self._of, is_stale.tolist())))
        slots = np.fromiter(map(self._of.get, labels, itertools.repeat(-1)), np.int64, len(labels))
        if (new := np.flatnonzero(slots < 0)).size:
            if len(new) > len(self._free):
                self._grow(len(new) + len(self.born) // 2)
            taken = [self._free.pop() for _ in new]
            self._of.update(zip((labels[row] for row in new.tolist()), taken, strict=True))
            slots[new], self.beliefs[taken], self.born[taken] = taken, 0.0, number
        self._last_seen[slots] = number
        return slots

    def _grow(self, count: int) -> None:
        self._free += range(len(self.born), len(self.born) + count)
        self.beliefs = np.concatenate([self.beliefs, np.zeros((count, ROWS, 3))])
        self.born, self._last_seen = (np.pad(array, (0, count)) for array in (self.born, self._last_seen))


class _Following:
    """A stream whose depth is fixed."""

    def __init__(self, model: Reconstruction) -> None:
        x, y = model.cameras[0, :2, 3].tolist()
        self._units = Units(x, y, size=math.sqrt(np.nanmean(np.square(model.points))))
        self._variance = max((model.rms / self._units.size) ** 2, LEAST_VARIANCE)

    def replay(self, model: Reconstruction, frames: list[Frame], beliefs: Array) -> Findings | None:
        """Learn every track of the opening `frames`, under the cameras that were found for them."""
        beliefs[:], found = 0.0, None
        for frame, camera in zip(frames, model.cameras, strict=True):
            found = self.follow(frame, beliefs, camera.copy())
        return found

    def follow(self, frame: Frame, beliefs: Array, given: Array | None = None) -> Findings | None:
        """None if the frame cannot be placed."""
        count, camera = len(frame.slots), np.zeros((3, 4)) if given is None else given
        found = Findings(camera, np.empty((3, 3)), np.empty((count, 3)), np.empty(count, np.int8))
        rules = Rules(self._variance, LOOSEST_POINT**2, THRESHOLDS.jitter_share, True, True)
        variance = follow(frame.slots, frame.xy, beliefs, self._units, rules, given is not None, found)
        if math.isnan(variance):
            return None
        self._variance = variance
        return found


def _checked(track_ids: ArrayLike, xy: ArrayLike) -> tuple[list[Any], Array, Array]:
    """The labels and a copy of the pixels of the points that are seen, and which those are."""
    ids, pixels = as_labels(track_ids, "track_ids"), real_array(xy, "xy").astype(np.float64, order="C")
    if pixels.shape != (len(ids), 2) and (pixels.size or len(ids)):
        raise ValueError(f"xy must have shape ({len(ids)}, 2), a row for each of track_ids, not {pixels.shape}")
    labels, pixels, seen = ids.tolist(), pixels.reshape(-1, 2), np.ones(len(ids), bool)
    if len(set(labels)) < len(labels):
        distinct, counts = np.unique(ids, return_counts=True)
        raise ValueError(f"track {distinct[counts.argmax()]} is observed twice in this frame")
    if np.abs(pixels).max(initial=0) < LARGEST_COORDINATE:
        return labels, pixels, seen
    if (wild := (np.abs(pixels) >= LARGEST_COORDINATE).any(axis=1)).any():
        raise ValueError(f"track {ids[wild.argmax()]} is at {pixels[wild.argmax()]}; coordinates must be finite pixels")
    seen = np.isfinite(pixels.sum(axis=1))
    return ids[seen].tolist(), pixels[seen], seen


def _report(state: StreamState, found: Findings | None, seen: Array) -> StreamFrame:
    if found and len(found.points) == len(seen):
        return StreamFrame(state, found.rotation, found.camera, found.points, found.status)
    points, status = np.full((len(seen), 3), np.nan), np.full(len(seen), TrackStatus.TOO_FEW_VIEWS, np.int8)
    if found is None:
        return StreamFrame(state, np.full((3, 3), np.nan), np.full((3, 4), np.nan), points, status)
    points[seen], status[seen] = found.points, found.status
    return StreamFrame(state, found.rotation, found.camera, points, status)
