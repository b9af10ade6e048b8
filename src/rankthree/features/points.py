"""Observations of numbered tracks, as the stages pass them on."""

from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array


class Points(NamedTuple):
    """A row for each observation. Tracks are numbered from 0, and some numbers may be unused."""

    frame: Array
    track: Array
    xy: Array
    colors: Array  # for each track

    @classmethod
    def empty(cls) -> "Points":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros((0, 3), np.uint8))

    def only(self, rows: Array) -> "Points":
        return Points(self.frame[rows], self.track[rows], self.xy[rows], self.colors)

    def followed_by(self, other: "Points") -> "Points":
        """The other's tracks get the numbers after these."""
        other = other._replace(track=other.track + len(self.colors))
        return Points(*map(np.concatenate, zip(self, other, strict=True)))

    def lasting(self, least: int) -> "Points":
        """The tracks that are seen so often or more, numbered anew."""
        is_lasting = np.bincount(self.track, minlength=len(self.colors)) >= least
        frame, track, xy, colors = self.only(is_lasting[self.track])
        return Points(frame, (is_lasting.cumsum() - 1)[track], xy, colors[is_lasting])
