"""One pass over the pictures: follow features as far as that goes, and choose the keyframes."""

from typing import NamedTuple

import numpy as np

from .extra import ExtraPoints
from .keyframes import Effort, Keyframes
from .picture import Picture
from .tracker import Sighting, Tracker

MOST_SKIPPED = 3  # frames that cannot be followed, as in a flash, after which the tracks may carry on
RETRY_EVERY = 3  # pictures, among photographs that could not be followed
KEYFRAME_SHARE = 0.35  # of a keyframe's features. With fewer left, the next one is due
KEYFRAME_TURNOVER = 3  # or with so many times more started, as where a car's bonnet keeps its own
# A picture beside a break has only its matches to hold it. The others need theirs only to close loops.
BESIDE_A_BREAK, WITHIN_A_RUN = Effort(300_000, 1_500), Effort(150_000, 700)


class _Held(NamedTuple):
    """The last picture that was followed. Whether it is a keyframe depends on the next."""

    frame: int
    picture: Picture
    is_first: bool  # of its run


class Following:
    """After `finish`, there is an item of `sightings` for each picture."""

    def __init__(self, most: int, keyframes: Keyframes, are_photographs: bool) -> None:
        self.tracker = Tracker(most, are_photographs)
        self.extra = ExtraPoints(most)
        self.sightings: list[Sighting] = []
        self._keyframes = keyframes
        self._are_photographs = are_photographs
        self._held: _Held | None = None
        self._skipped: list[Picture] = []
        self._starts = 0  # since a picture was last followed
        self._key_count, self._key_newest = 0, -1  # of the last keyframe's features: how many, and the highest id

    def add(self, picture: Picture) -> None:
        if self._held is None:
            self._start(picture)
        elif self.tracker.follow(picture):
            self._carry_on(picture)
        else:
            self._skipped.append(picture)
            if self._held.is_first or len(self._skipped) > MOST_SKIPPED:
                self._start_anew()

    def finish(self) -> None:
        while self._skipped:
            self._start_anew()
        if len(self._keyframes) > 1:  # the last frame may be the one that closes a loop
            self._key_newest = -1
        if self._held is not None:
            self._release(is_before_break=False)

    def _start(self, picture: Picture) -> None:
        """Where photographs keep failing to be followed, most are not tried."""
        is_idle = self._are_photographs and self._starts > RETRY_EVERY and self._starts % RETRY_EVERY > 0
        self.tracker.start(picture, is_idle)
        self._starts += 1
        self._hold(picture, is_first=True)

    def _carry_on(self, picture: Picture) -> None:
        self._release(is_before_break=bool(self._skipped))
        for skipped in self._skipped:
            self._keyframes.add(len(self.sightings), skipped, BESIDE_A_BREAK)
            self.sightings.append(Sighting.empty())
        self._skipped, self._starts = [], 0
        self._hold(picture, is_first=False)
        self.extra.update(len(self.sightings) - 1, picture, self.sightings[-1], self.tracker.started)

    def _start_anew(self) -> None:
        self._release(is_before_break=True)
        pictures, self._skipped, self._held = self._skipped, [], None
        for picture in pictures:
            self.add(picture)

    def _hold(self, picture: Picture, is_first: bool) -> None:
        self._held = _Held(len(self.sightings), picture, is_first)
        self.sightings.append(self.tracker.sighting())

    def _release(self, is_before_break: bool) -> None:
        """Make the held picture a keyframe, if it should be one."""
        assert self._held is not None
        frame, picture, is_first = self._held
        ids = self.sightings[frame].ids
        is_beside_break = is_before_break or (is_first and frame > 0)
        newest = int(ids.max(initial=-1))
        is_left_behind = np.count_nonzero(ids <= self._key_newest) <= KEYFRAME_SHARE * self._key_count
        if is_beside_break or is_left_behind or newest - self._key_newest > KEYFRAME_TURNOVER * self._key_count:
            self._keyframes.add(frame, picture, BESIDE_A_BREAK if is_beside_break else WITHIN_A_RUN)
            self._key_count, self._key_newest = len(ids), newest
