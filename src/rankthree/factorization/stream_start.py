"""A stream's first frames, kept until they fix the depth."""

import contextlib
from typing import NamedTuple

import numpy as np

from .._kernels.jit import Array
from .pipeline import factorize
from .reconstruction import Reconstruction

KEPT_FRAMES = 64
WINDOW_FRAMES = 32, 6  # that a track must be in; the second serves where tracks flicker
ENOUGH_TRACKS, LEAST_TRACKS = 60, 8

# A start is final, so it waits to be sure, unless the view has changed much or it has been long.
SURE, ACCEPTABLE = 0.002, 0.05  # depth uncertainties
WIDE_TURN, PATIENCE = 25.0, 56  # degrees; frames


class Frame(NamedTuple):
    number: int
    slots: Array
    xy: Array


class Opening:
    def __init__(self, seed: int | None) -> None:
        self.seed, self.count = seed, 0
        self.frames: list[Frame] = []

    def add(self, frame: Frame) -> None:
        self.count += 1
        self.frames.append(frame)
        if len(self.frames) > KEPT_FRAMES:  # older frames are kept ever further apart
            numbers = np.array([kept.number for kept in self.frames])
            crowding = (numbers[2:] - numbers[:-2]) / (frame.number - numbers[1:-1] + KEPT_FRAMES)
            del self.frames[1 + crowding.argmin()]

    def solve(self, born: Array) -> tuple[Reconstruction, list[Frame]] | None:
        """A model of the longest stretch up to now that enough tracks last through, and its frames.

        `born` is the frame in which each slot got its present track.
        """
        if self.count % (4 if self.count <= KEPT_FRAMES else 16):
            return None
        windows = [self._window(most, born) for most in WINDOW_FRAMES]
        self.frames = [frame for frame in self.frames if frame.number >= min(kept[0].number for kept, _ in windows)]
        spans = [kept[-1].number - kept[0].number for kept, _ in windows]
        frames, xy = windows[2 * spans[0] < spans[1]]
        with contextlib.suppress(ValueError):  # depth is not fixed yet
            model = factorize(xy, seed=self.seed)
            can_wait = self.count < PATIENCE and (model.turn_degrees or 0) < WIDE_TURN
            if (model.depth_uncertainty or 0) <= (SURE if can_wait else ACCEPTABLE):
                return model, frames
        return None

    def _window(self, most: int, born: Array) -> tuple[list[Frame], Array]:
        """Up to `most` frames that end with the last, and the tracks that are in them all."""
        places = np.unique(np.linspace(0, len(self.frames) - 1, most).round().astype(int))
        lasting = self.frames[-1].slots
        needed = max(min(ENOUGH_TRACKS, len(lasting) // 4), LEAST_TRACKS)
        kept: list[Frame] = []
        rows: list[tuple[Array, Array]] = []
        for number, slots, xy in (self.frames[place] for place in places[::-1]):
            row_of = np.full(len(born), -1)
            row_of[slots] = np.arange(len(slots))
            still = lasting[(row_of[lasting] >= 0) & (born[lasting] <= number)]
            if kept and len(still) < needed:
                break
            own = born[slots] <= number  # the other slots have since gone to new tracks
            lasting, kept, rows = still, [Frame(number, slots[own], xy[own]), *kept], [(xy, row_of), *rows]
        return kept, np.array([xy.take(row_of[lasting], axis=0) for xy, row_of in rows])
