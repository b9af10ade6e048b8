"""A stream's frames: as they come in, as they are kept, and as they are reported."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..._kernels.runtime.jit import Array
from ..._kernels.status import TrackStatus
from ...scene.labels import as_labels
from ...scene.lens import Lens
from ...scene.observations import ByFrame
from ...storage.inputs import real_array

MEMORY_FRAMES = 32  # a track that has been unseen for between this and twice this is forgotten
LARGEST_COORDINATE = 1e30
SLOT_BITS = 28


class StreamState(StrEnum):
    """Whether a `Stream` knows where its camera is.

    Attributes:
        STARTING: The frames so far do not fix the depth or the lens.
        TRACKING: The frame has a pose, in the same axes as those before it.
        BROKEN: The frame does not follow from the last, and begins a new start.

    Examples:
        >>> import rankthree as r3
        >>> r3.Stream().update([7], [[320, 240]]).state is r3.StreamState.STARTING
        True
    """

    STARTING = "STARTING"
    TRACKING = "TRACKING"
    BROKEN = "BROKEN"


@dataclass(frozen=True, eq=False)
class StreamFrame:
    """What a `Stream` knows after one frame. Unless it is `TRACKING`, the arrays are NaN and there is no lens.

    Attributes:
        state: Whether the frame has a pose.
        rotation: (3, 3), world to camera.
        camera: (3, 4), from a point to its pixel, before distortion.
        points: (N, 3), in the order of the call's `track_ids`. NaN where a point is not known.
        track_status: (N,) the `TrackStatus` of each.
        center: (3,) the camera's position, or `None` without perspective.
        lens: The lens as it is now known, or `None` without perspective.

    Examples:
        >>> import rankthree as r3
        >>> now = r3.Stream().update(["a", "b"], [[320, 240], [100, 50]])
        >>> now.points.shape, now.center, now.lens
        ((2, 3), None, None)
    """

    state: StreamState
    rotation: Array
    camera: Array
    points: Array
    track_status: Array
    center: Array | None = None
    lens: Lens | None = None


class Frame(NamedTuple):
    number: int
    serials: Array  # of its tracks; none is ever used again
    xy: Array
    shifts: Array | None = None  # by a rolling shutter with a readout of 1, where they have been found

    @property
    def slots(self) -> Array:
        return self.serials & (1 << SLOT_BITS) - 1

    def only(self, rows: Array) -> "Frame":
        shifts = None if self.shifts is None else self.shifts[rows]
        return Frame(self.number, self.serials[rows], self.xy.take(rows, axis=0), shifts)

    def corrected(self, readout: float) -> "Frame":
        return self._replace(xy=self.xy - readout * self.shifts) if readout and self.shifts is not None else self

    def sorted(self) -> "Frame":
        return self.only(self.serials.argsort(kind="stable"))


class Slots:
    """A place in the arrays for each track of late. Places are used again, so they do not grow with the stream."""

    def __init__(self) -> None:
        self._of: dict[Any, int] = {}
        self._free: list[int] = []
        self.serials, self._last_seen = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._previous = np.zeros(0, np.int64), np.zeros(0, np.int64)  # the last frame's labels and slots

    def assign(self, labels: Array, number: int) -> Array:
        """The tracks' serial numbers: the frame in which each got its slot, and then the slot."""
        if number % MEMORY_FRAMES == 0:
            is_stale = self._last_seen[list(self._of.values())] < number - MEMORY_FRAMES
            self._free += map(self._of.pop, list(itertools.compress(self._of, is_stale.tolist())))
        slots = self._slots_of(labels)
        if (new := np.flatnonzero(slots < 0)).size:
            if len(new) > len(self._free):
                self._grow(len(new) + len(self.serials) // 2)
            slots[new] = taken = [self._free.pop() for _ in new]
            self._of.update(zip(labels[new].tolist(), taken, strict=True))
            self.serials[taken] = number << SLOT_BITS | slots[new]
        self._last_seen[slots], self._previous = number, (labels.copy(), slots)
        return self.serials[slots]

    def _slots_of(self, labels: Array) -> Array:
        """-1 for a new track. Trackers mostly list their labels in order, and a search then beats the dictionary."""
        before, slots = self._previous
        if len(before) and before.dtype == labels.dtype and _ascends(before):
            slots = np.append(slots, -1)[find(before, labels)]
        else:
            slots = np.full(len(labels), -1)
        rest = np.flatnonzero(slots < 0)
        slots[rest] = np.fromiter(map(self._of.get, labels[rest].tolist(), itertools.repeat(-1)), np.int64, len(rest))
        return slots

    def _grow(self, count: int) -> None:
        self._free += range(len(self.serials), len(self.serials) + count)
        self.serials, self._last_seen = (np.pad(array, (0, count)) for array in (self.serials, self._last_seen))


def gathered(frames: Sequence[Frame]) -> tuple[ByFrame, Array]:
    """Sorted frames as the batch stages read them, and the serial number of each track there."""
    serials, track = np.unique(np.concatenate([frame.serials for frame in frames]), return_inverse=True)
    starts, xy = np.cumsum([0, *(len(frame.xy) for frame in frames)]), np.concatenate([frame.xy for frame in frames])
    return ByFrame(starts, track.astype(np.int32), xy, len(serials), len(xy)), serials


def find(serials: Array, wanted: Array) -> Array:
    """The place of each of `wanted` in the sorted `serials`, or -1."""
    places = serials.searchsorted(wanted)
    return np.where(serials.take(places, mode="clip") == wanted, places, -1)


def _ascends(labels: Array) -> bool:
    return labels.dtype.kind in "iu" and bool((labels[1:] > labels[:-1]).all())


def checked(track_ids: ArrayLike, xy: ArrayLike) -> tuple[Array, Array, Array]:
    """The labels and a copy of the pixels of the points that are seen, and which those are."""
    ids, pixels = as_labels(track_ids, "track_ids"), real_array(xy, "xy").astype(np.float64, order="C")
    if pixels.shape != (len(ids), 2) and (pixels.size or len(ids)):
        raise ValueError(f"xy must have shape ({len(ids)}, 2), a row for each of track_ids, not {pixels.shape}")
    pixels, seen = pixels.reshape(-1, 2), np.ones(len(ids), bool)
    if not _ascends(ids) and len(set(ids.tolist())) < len(ids):
        distinct, counts = np.unique(ids, return_counts=True)
        raise ValueError(f"track {distinct[counts.argmax()]} is observed twice in this frame")
    if np.abs(pixels).max(initial=0) < LARGEST_COORDINATE:
        return ids, pixels, seen
    if (wild := (np.abs(pixels) >= LARGEST_COORDINATE).any(axis=1)).any():
        raise ValueError(f"track {ids[wild.argmax()]} is at {pixels[wild.argmax()]}; coordinates must be finite pixels")
    seen = np.isfinite(pixels.sum(axis=1))
    return ids[seen], pixels[seen], seen


def without_pose(state: StreamState, count: int) -> StreamFrame:
    points, status = np.full((count, 3), np.nan), np.full(count, TrackStatus.TOO_FEW_VIEWS, np.int8)
    return StreamFrame(state, np.full((3, 3), np.nan), np.full((3, 4), np.nan), points, status)


def with_unseen(found: StreamFrame, seen: Array) -> StreamFrame:
    """With a row for each of the caller's tracks."""
    if len(found.points) == len(seen):
        return found
    out = without_pose(found.state, len(seen))
    out.points[seen], out.track_status[seen] = found.points, found.track_status
    return StreamFrame(
        found.state, found.rotation, found.camera, out.points, out.track_status, found.center, found.lens
    )
