"""Observations in the two orders that the solver reads, in coordinates of about unit size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._kernels.bundle.views import ByTrack, deal_out
from .._kernels.runtime.jit import Array
from ..linalg.transform import transform
from ..scene.tracks import Observations


@dataclass(frozen=True)
class Sightings:
    """Sorted by frame. `to_pixels`, 3×3, leads back from `xy`, and scales distances by about `unit`."""

    frame_starts: Array
    track: Array
    xy: Array
    tracks: int
    to_pixels: Array
    unit: float

    @classmethod
    def of(cls, seen: Observations, frames: int, tracks: int, intrinsics: Array | None) -> "Sightings":
        some = seen.xy[:: len(seen.xy) // 10_000 + 1].astype(np.float64)
        low, center, high = np.percentile(some, [16, 50, 84], axis=0)  # one wild value must not set the unit
        unit = float((high - low).mean() / 2) or 1.0
        to_pixels = np.diag([unit, unit, 1.0])
        if intrinsics is None:
            to_pixels[:2, 2] = center
        else:
            to_pixels = intrinsics @ np.diag([unit / focal_length(intrinsics)] * 2 + [1.0])
        xy = transform(np.linalg.inv(to_pixels), seen.xy.astype(np.float64, copy=False))
        return cls(
            np.searchsorted(seen.frame, np.arange(frames + 1)), seen.track.astype(np.int32), xy, tracks, to_pixels, unit
        )

    @property
    def frames(self) -> int:
        return len(self.frame_starts) - 1

    @cached_property
    def views(self) -> Array:
        """How often each track is seen."""
        return np.bincount(self.track, minlength=self.tracks)

    def in_frame(self, frame: int) -> slice:
        return slice(self.frame_starts[frame], self.frame_starts[frame + 1])

    def by_track(self) -> tuple[Array, ByTrack]:
        """The tracks that are seen twice or more, in order of appearance, and their observations."""
        frame = np.repeat(np.arange(self.frames, dtype=np.int32), np.diff(self.frame_starts))
        first = np.empty(self.tracks, np.int32)
        first[self.track[::-1]] = frame[::-1]
        kept = np.flatnonzero(self.views >= 2)
        kept = kept[np.argsort(first[kept], kind="stable")]
        starts = np.append(0, self.views[kept].cumsum())
        places = np.full(self.tracks, -1)
        places[kept] = starts[:-1]
        out = ByTrack(starts, np.empty(starts[-1], np.int32), np.empty((starts[-1], 2)), False)
        deal_out(frame, self.track, self.xy, places, out)
        return kept, out


def subset(tracks: ByTrack, chosen: Array) -> ByTrack:
    if chosen.all():
        return tracks
    lengths = np.diff(tracks.starts)
    rows = np.repeat(chosen, lengths)
    return ByTrack(
        np.append(0, lengths[chosen].cumsum()), tracks.frame[rows], tracks.xy.compress(rows, axis=0), tracks.perspective
    )


def focal_length(intrinsics: Array) -> float:
    return float(np.sqrt(intrinsics[0, 0] * intrinsics[1, 1]))
