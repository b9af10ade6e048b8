"""Follow scaled orthographic cameras with an information matrix for each track (after Morita and Kanade, 1997)."""

import math

import numpy as np

from ..._kernels.affine.beliefs import ROWS, Rules
from ..._kernels.affine.follow import LEAST_VARIANCE, Findings, Units, follow
from ..._kernels.runtime.jit import Array
from ...scene.thresholds import THRESHOLDS
from .frames import Frame, StreamFrame, StreamState
from .opening import Start


class FilteredFollower:
    """It revisits nothing, and so is several times cheaper than a window."""

    def __init__(self, start: Start) -> None:
        x, y = start.gauged.cameras[start.estimate.cameras.placed.argmax(), :2, 3].tolist()
        self._units = Units(x, y, size=math.sqrt(np.nanmean(np.square(start.gauged.points))))
        self._variance = max(start.estimate.variance / self._units.size**2, LEAST_VARIANCE)
        self._beliefs, self._owners = np.zeros((0, ROWS, 3)), np.zeros(0, np.int64)  # by slot

    def replay(self, start: Start, last: Frame) -> StreamFrame | None:
        """Learn every track of the start's frames, under the cameras that were found for them."""
        found, frames = None, [*start.frames[:-1], last]  # the last in the caller's order, with all its tracks
        for row in np.flatnonzero(start.estimate.cameras.placed):
            found = self.follow(frames[row], start.gauged.cameras[row].copy())
        return found

    def follow(self, frame: Frame, given: Array | None = None) -> StreamFrame | None:
        """None if the frame cannot be placed."""
        slots, camera = self._claim(frame), np.zeros((3, 4)) if given is None else given
        found = Findings(camera, np.empty((3, 3)), np.empty((len(slots), 3)), np.empty(len(slots), np.int8))
        rules = Rules(self._variance, THRESHOLDS.filtered_point**2, THRESHOLDS.jitter_share, True, True)
        variance = follow(slots, frame.xy, self._beliefs, self._units, rules, given is not None, found)
        if math.isnan(variance):
            return None
        self._variance = variance
        return StreamFrame(StreamState.TRACKING, found.rotation, found.camera, found.points, found.status)

    def _claim(self, frame: Frame) -> Array:
        """The frame's slots, cleared of what earlier tracks have left in them."""
        slots = frame.slots
        if (lack := slots.max(initial=0) + 1 - len(self._owners)) > 0:
            self._beliefs = np.concatenate([self._beliefs, np.zeros((lack, ROWS, 3))])
            self._owners = np.pad(self._owners, (0, lack))
        self._beliefs[slots[self._owners[slots] != frame.serials]] = 0.0
        self._owners[slots] = frame.serials
        return slots
