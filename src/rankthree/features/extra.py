"""More points for slow footage, whose features last so long that few are ever started."""

import math

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking.align import Templates
from .corners import spread_corners
from .motion import places_of, with_neighbours
from .picture import Picture, similarities
from .points import Points
from .templates import aligned, take_sharp_templates
from .tracker import Sighting

STRIDE = 8  # frames from one look at them to the next
WANTED, WANTED_PER_FRAME = 7, 0.01  # tracks in all, for each feature that the tracker follows at a time
LEAST_LOOKS, LEAST_LIFE = 3, 0.6  # for a point to count. The second is a share of a followed track's
RENEWAL = 0.4  # of a batch. With fewer left, a new one takes its place
LEAST_CONTRAST = 1.6  # grey levels a pixel
SCALE, MOST_MISFIT = 1.4, 2.0  # of a template, in pixels and in its own


class ExtraPoints:
    """They are measured only every few frames, where the followed features around them say that they have gone."""

    def __init__(self, features: int) -> None:
        self._features = features
        self._templates = Templates.empty(0)  # of the present batch
        self._rows = np.zeros(0, np.int64)  # those that live
        self._warps = np.zeros((0, 2, 3))
        self._guide = Sighting.empty()
        self._followed = self._first_id = 0
        self._looks = self._lasted = 0  # at the present batch; and how many points of all batches count
        self._seen = [Points.empty()]  # each with the colours of the batch that it starts, if any

    def update(self, frame: int, picture: Picture, guide: Sighting, started: int) -> None:
        """For each frame that was followed, with the tracker's features in it and the count of all so far."""
        self._followed += 1
        if self._followed % STRIDE != 1:
            return
        _, before, after = np.intersect1d(self._guide.ids, guide.ids, assume_unique=True, return_indices=True)
        self._follow(picture, self._guide.xy[before], guide.xy[after])
        colors = self._seen[0].colors
        if len(self._rows) <= RENEWAL * len(self._templates.patches):
            survival = len(before) / max(len(self._guide.ids), 1)
            lacking = self._features * (WANTED + WANTED_PER_FRAME * frame) - started - self._lasted
            if (count := int(lacking * survival**2)) > max(len(self._rows), self._features / 2):
                colors = self._start_batch(picture, guide.xy, count)
        self._guide = guide
        self._looks += 1
        if self._looks == LEAST_LOOKS:
            self._lasted += len(self._rows)
        frames = np.full(len(self._rows), frame)
        self._seen.append(Points(frames, self._first_id + self._rows, self._warps[:, :, 2].copy(), colors))

    def points(self, life: float) -> Points:
        """Those that are about as well fixed as followed tracks with that `life`, in frames."""
        least = max(LEAST_LOOKS, math.ceil(LEAST_LIFE * life / STRIDE) + 1)
        return Points(*map(np.concatenate, zip(*self._seen, strict=True))).lasting(least)

    def _follow(self, picture: Picture, sources: Array, targets: Array) -> None:
        is_found = np.zeros(len(self._rows), bool)
        if len(sources):
            guesses = with_neighbours(
                self._warps, places_of(self._warps[:, :, 2]), places_of(sources), targets - sources
            )
            scales = np.full(len(guesses), SCALE)
            self._warps, misfits = aligned(picture.pyramid, guesses, self._templates, self._rows, scales)
            is_found = (misfits < MOST_MISFIT) & picture.contains(self._warps[:, :, 2])
            is_found[is_found] = picture.allows(self._warps[is_found, :, 2])
        self._rows, self._warps = self._rows[is_found], self._warps[is_found]

    def _start_batch(self, picture: Picture, taken: Array, count: int) -> Array:
        """Gives their colours."""
        warps = similarities(spread_corners(picture, taken, 2 * WANTED * self._features)[:count], SCALE)
        self._looks = 0
        self._first_id += len(self._templates.patches)
        self._templates = Templates.empty(len(warps))
        is_sharp = take_sharp_templates(picture, warps, self._templates, np.arange(len(warps)), LEAST_CONTRAST)
        self._rows, self._warps = np.flatnonzero(is_sharp), warps[is_sharp]
        return picture.colors(warps[:, :, 2])
