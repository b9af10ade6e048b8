"""Pictures of several sizes and cameras. The solver gets them in one format, and its result is taken back."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..judge.refusals import outside_the_picture
from ..scene.lens import Lens
from ..scene.model import Solution, by_use
from ..scene.picture import MARGIN
from ..scene.thresholds import THRESHOLDS
from ..scene.tracks import Observations, Tracks
from .request import Request


class Formats(NamedTuple):
    """A frame's pixels times its factor, plus its shift, lie about the middle of one square picture."""

    factors: Array  # (F,)
    shifts: Array  # (F, 2)
    lens_of_frame: Array
    side: int
    focal_guess: float | None

    def tracks(self, given: Tracks) -> Tracks:
        frame, track, xy = given.observations()
        moved = Observations(frame, track, xy * self.factors[frame, None] + self.shifts[frame])
        size, guess = (self.side, self.side), self.focal_guess
        return replace(given, _data=moved, size=size, focal_guess=guess, camera_of_frame=None)

    def request(self, given: Request) -> Request:
        center = None if given.lens.center is None else np.add(given.lens.center, self.shifts[0])
        lens = replace(given.lens, center=center, readout=given.lens.readout or 0.0)
        return given._replace(lens=lens, lens_of_frame=self.lens_of_frame)

    def solution(self, found: Solution, tracks: Tracks) -> Solution:
        """In the frames' own pixels."""
        back = np.tile(np.eye(3), (len(self.factors), 1, 1))
        back[:, :2, 2] = -self.shifts
        back[:, :2] /= self.factors[:, None, None]
        frame, track, _ = tracks.observations()
        frame_rms, counts = found.frame_rms / self.factors, np.bincount(frame, minlength=len(back))
        is_placed = np.isfinite(frame_rms)
        by_track = (np.bincount(track, values, len(found.points)) for values in (self.factors[frame], None))
        found = found._replace(
            cameras=back @ found.cameras,
            scales=None if found.scales is None else found.scales / self.factors,
            rms=float(np.sqrt(np.average(np.square(frame_rms[is_placed]), weights=counts[is_placed]))),
            frame_rms=frame_rms,
            track_rms=found.track_rms / np.divide(*by_track),
        )
        return found if found.lens is None else self._with_own_lenses(found, is_placed)

    def _with_own_lenses(self, found: Solution, is_placed: Array) -> Solution:
        solved = found.lens, *found.more_lenses
        of_frame = np.zeros(len(is_placed), int) if found.lens_of_frame is None else found.lens_of_frame
        firsts, lens_of_frame = by_use(np.column_stack([of_frame, self.lens_of_frame]), is_placed)
        lenses = [self._own_lens(solved[of_frame[frame]], frame) for frame in firsts]
        return found._replace(lens=lenses[0], more_lenses=tuple(lenses[1:]), lens_of_frame=lens_of_frame)

    def _own_lens(self, lens: Lens, frame: int) -> Lens:
        factor = self.factors[frame]
        return replace(lens, focal=lens.focal / factor, center=(lens.center - self.shifts[frame]) / factor)


def formats_of(tracks: Tracks, lens: Lens) -> Formats | None:
    """None if all the frames share one size and one camera."""
    count, is_mixed = len(tracks.frame_ids), np.ndim(tracks.size) == 2
    if tracks.size is None or not (is_mixed or np.ndim(tracks.focal_guess) or tracks.camera_of_frame is not None):
        return None
    if is_mixed and lens.center is not None:
        raise ValueError("one center cannot be given for pictures of several sizes; leave it out")
    sizes = np.broadcast_to(tracks.size, (count, 2))
    _check_inside(tracks, sizes)
    guesses = np.broadcast_to(np.nan if tracks.focal_guess is None else tracks.focal_guess, count)
    cameras = np.zeros(count) if tracks.camera_of_frame is None else tracks.camera_of_frame
    lens_of_frame = by_use(np.column_stack([sizes, cameras, np.nan_to_num(guesses)]), np.ones(count, bool))[1]
    # Pictures are scaled to one focal length, which is taken to be in the usual proportion where EXIF has none.
    sides, has_guess = sizes.max(axis=1), np.isfinite(guesses)
    focals = np.where(has_guess, guesses, sides * (np.median((guesses / sides)[has_guess]) if has_guess.any() else 1))
    focal = float(np.median(focals))
    factors = focal / focals if lens.focal is None and lens.center is None else np.ones(count)
    side = int(np.ceil((factors * sides).max()))
    shifts = (side - 1) / 2 - factors[:, None] * (sizes - 1) / 2
    return Formats(factors, shifts, lens_of_frame, side, focal if has_guess.any() else None)


def _check_inside(tracks: Tracks, sizes: Array) -> None:
    frame, _, xy = tracks.observations()
    reach = (0.5 + MARGIN) * sizes[frame]
    is_outside = (np.abs(xy - (sizes[frame] - 1) / 2) > reach).any(axis=1)
    if is_outside.mean() > THRESHOLDS.outside_picture:
        raise outside_the_picture(is_outside.mean(), sizes[np.bincount(frame, is_outside).argmax()].tolist())
