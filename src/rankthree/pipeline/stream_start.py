"""A stream's first frames, kept until they fix the depth."""

import contextlib
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..affine.complete import affine_factors
from ..quality.refusals import check_size
from ..scene.tracks import Tracks
from .factorize import factorize
from .reconstruction import Reconstruction

KEPT_FRAMES, RECENT_FRAMES = 64, 96
STUCK = 0.08  # of the travel of the livelier tracks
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
        self._kept: list[tuple[Frame, Array]] = []  # each with numbers for its tracks that are never used again

    def add(self, frame: Frame, born: Array) -> None:
        """`born` is the frame in which each slot got its present track."""
        self.count += 1
        self._kept.append((frame, _serial_numbers(frame.slots, born)))
        if len(self._kept) > KEPT_FRAMES:  # older frames are kept ever further apart
            numbers = np.array([kept.number for kept, _ in self._kept])
            crowding = (numbers[2:] - numbers[:-2]) / (frame.number - numbers[1:-1] + KEPT_FRAMES)
            del self._kept[1 + crowding.argmin()]

    def solve(self, born: Array) -> tuple[Reconstruction, list[Frame]] | None:
        """A model of a stretch that ends now, if that fixes the depth, and its frames' tracks that still live."""
        if self.count % (4 if self.count <= KEPT_FRAMES else 16):
            return None
        windows = [self._window(most) for most in WINDOW_FRAMES]
        now, starts = self._kept[-1][0].number, [kept[0][0].number for kept, _ in windows]
        self._kept = [kept for kept in self._kept if kept[0].number >= min(*starts, now - RECENT_FRAMES)]
        kept, xy = windows[2 * (now - starts[0]) < now - starts[1]]
        model = self._attempt(_without_stuck_tracks(xy))
        if model is None and self.count % KEPT_FRAMES == 0 and now - min(starts) < RECENT_FRAMES and _has_depth(xy):
            kept = [kept for kept in self._kept if kept[0].number >= now - RECENT_FRAMES and len(kept[1])]
            model = self._attempt(_with_gaps(kept))
        return None if model is None else (model, [_still_alive(frame, serials, born) for frame, serials in kept])

    def _attempt(self, tracks: Tracks | Array) -> Reconstruction | None:
        with contextlib.suppress(ValueError):  # depth is not fixed yet
            model = factorize(tracks, camera="scaled", seed=self.seed)
            can_wait = self.count < PATIENCE and (model.turn_degrees or 0) < WIDE_TURN
            if (model.depth_uncertainty or 0) <= (SURE if can_wait else ACCEPTABLE):
                return model
        return None

    def _window(self, most: int) -> tuple[list[tuple[Frame, Array]], Array]:
        """Up to `most` frames that end with the last, and the tracks that are in them all."""
        places = np.unique(np.linspace(0, len(self._kept) - 1, most).round().astype(int))
        last, serials = self._kept[-1]
        needed = max(min(ENOUGH_TRACKS, len(serials) // 4), LEAST_TRACKS)
        lasting, kept, rows = np.ones(len(serials), bool), [self._kept[-1]], [last.xy]
        for frame, own in (self._kept[place] for place in places[-2::-1] if len(self._kept[place][1])):
            row_of = np.zeros(max(last.slots.max(initial=0), frame.slots.max()) + 1, int)
            row_of[frame.slots] = np.arange(len(own))
            still = lasting & (own[row_of[last.slots]] == serials)
            if still.sum() < needed:
                break
            lasting, kept, rows = still, [(frame, own), *kept], [frame.xy.take(row_of[last.slots], axis=0), *rows]
        return kept, np.array(rows).compress(lasting, axis=1)


def _serial_numbers(slots: Array, born: Array) -> Array:
    return born[slots] << 28 | slots


def _still_alive(frame: Frame, serials: Array, born: Array) -> Frame:
    alive = _serial_numbers(frame.slots, born) == serials
    return Frame(frame.number, frame.slots[alive], frame.xy[alive])


def _without_stuck_tracks(xy: Array) -> Array:
    """Over a short turn, dirt on the lens nearly fits as a point, and stretches the depth."""
    travel = np.linalg.norm(xy.std(axis=0), axis=1)
    return xy.compress(travel >= STUCK * np.percentile(travel, 75), axis=1) if travel.size else xy


def _has_depth(xy: Array) -> bool:
    """A cheap test that spares a still or flat scene the slow attempt."""
    with np.errstate(all="ignore"), contextlib.suppress(ArithmeticError, ValueError):
        check_size(len(xy), xy.shape[1], "affine")
        return affine_factors(xy, "scaled", np.random.default_rng(0), lambda *_: None)[1].dimensions() == 3
    return False


def _with_gaps(kept: list[tuple[Frame, Array]]) -> Tracks:
    """For tracks so short or so patchy that no window of complete ones will do."""
    numbers = np.repeat([frame.number for frame, _ in kept], [len(serials) for _, serials in kept])
    xy = np.concatenate([frame.xy for frame, _ in kept])
    return Tracks.from_observations(numbers, np.concatenate([serials for _, serials in kept]), xy)
