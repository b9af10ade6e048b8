"""A stream's first frames, kept until they fix the depth."""

import contextlib
from typing import NamedTuple

import numpy as np

from ..._kernels.minimal.homography import off_homography
from ..._kernels.runtime.jit import Array
from ..._kernels.runtime.routines import NothingFitsError
from ...camera.shutter import REACH
from ...judge.outliers import median
from ...judge.readout import better_readout, is_called_for
from ...judge.refusals import REFUSALS
from ...judge.still import motion_of
from ...linalg.records import DegenerateSceneError
from ...scene.estimate import Estimate
from ...scene.gauge import Gauged, in_gauge
from ...scene.observations import ByFrame, is_same
from ...scene.picture import Picture
from ...scene.thresholds import THRESHOLDS
from ...scene.tracks import Size
from ...start.keyframes import keyframes
from ...start.windows import MOTION, PARALLAX, WINDOW_FRAMES, frames_in, shared_pixels, windows_of
from ..readout import MOST_ROUNDS
from ..refined import Refinement
from ..request import Request, picture_around
from .frames import Frame, find, gathered
from .shutter import Recent, fit_readout_to
from .zoom import zoom_explains_center

KEPT_FRAMES, RECENT_FRAMES = 64, 96
LOOK_EVERY, LOOKED_AT = 8, 256  # frames; tracks
PATIENCE = 48  # frames, after which any clear parallax is worth a try
FIRST_WAIT, LONGEST_WAIT = 8, 128  # frames after a refusal; the wait doubles with each
SLIDING_WAIT = 512


class Start(NamedTuple):
    frames: list[Frame]  # of which the last is the present frame
    serials: Array  # of the estimate's tracks
    estimate: Estimate
    status: Array
    gauged: Gauged  # with the estimate's rows
    focal_uncertainty: float


class _Window(NamedTuple):
    pixels: Array  # (N, 2, 2): of some tracks in its first and its last frame
    parallax: float
    motion: float


class Opening:
    def __init__(self, request: Request, size: Size | None, recent: Recent | None) -> None:
        self.count, self._request, self._size = 0, request.with_global_shutter(), size
        self._recent, self._readout = recent, request.lens.readout
        self._kept: list[Frame] = []
        self.has_changing_lens = False  # by the attempt that this frame has brought
        self._next_try, self._wait, self._is_usable = 0, FIRST_WAIT, False

    def add(self, frame: Frame) -> None:
        self.count += 1
        self.has_changing_lens = False
        self._is_usable = len(frame.xy) >= THRESHOLDS.frame_points
        if self._is_usable:
            self._kept.append(frame.sorted())
        if len(self._kept) > REACH:
            self._find_shifts(-1 - REACH)
        if len(self._kept) > KEPT_FRAMES:  # older frames are kept ever further apart
            numbers = np.array([kept.number for kept in self._kept])
            crowding = (numbers[2:] - numbers[:-2]) / (frame.number - numbers[1:-1] + KEPT_FRAMES)
            del self._kept[1 + crowding.argmin()]

    def _find_shifts(self, place: int) -> None:
        if self._recent and self._kept[place].number >= self._kept[-1].number - REACH:
            self._kept[place] = self._kept[place]._replace(shifts=self._recent.shifts(self._kept[place]))

    def solve(self) -> Start | None:
        """A model of a stretch that ends now, if that fixes the depth and the lens."""
        if self.count % LOOK_EVERY or self.count < self._next_try or not self._is_usable or len(self._kept) < 3:
            return None
        with np.errstate(all="ignore"):
            picture = picture_around(np.concatenate([self._kept[0].xy, self._kept[-1].xy]), self._size)
            if not self._is_promising(picture):
                return None
            self._next_try, self._wait = self.count + self._wait, min(2 * self._wait, LONGEST_WAIT)
            with contextlib.suppress(DegenerateSceneError, NothingFitsError, np.linalg.LinAlgError):
                return self._attempt(picture)
        return None

    def _is_promising(self, picture: Picture) -> bool:
        """A cheap test that spares hopeless frames the attempt, which takes as long as hundreds of updates do."""
        if (window := self._last_window()) is None:
            return False
        signal = window.motion if self._request.camera == "tripod" else window.parallax
        least = THRESHOLDS.start_parallax[self.count >= PATIENCE] * picture.width
        if not signal > least:
            return False
        noise = THRESHOLDS.parallax_over_noise * _noise(self._kept[-3:])
        needs_turn = self._request.lens.focal is None and self._request.camera != "tripod"
        # A distant turntable that also slides along looks the same, and so is still tried now and then.
        if (
            needs_turn
            and self.count % SLIDING_WAIT
            and _only_slides(window.pixels / picture.width, noise / picture.width)
        ):
            return False
        return signal > noise

    def _last_window(self) -> _Window | None:
        """From now back to as far as enough tracks reach. Earlier frames are let go, unless they are recent."""
        back = np.unique(np.geomspace(1, len(self._kept), WINDOW_FRAMES).round().astype(int))
        frames = [self._kept[-count] for count in back]
        some = frames[0].serials[:: len(frames[0].serials) // LOOKED_AT + 1]
        seen = gathered([frame.only(np.flatnonzero(find(some, frame.serials) >= 0)) for frame in frames])[0]
        windows = windows_of(seen, np.arange(len(frames)))
        best = frames_in(windows.frames[0]) if windows.count else np.zeros(0, np.int64)
        reach = min(best[-1] + 1, len(frames) - 1) if windows.count else 0
        oldest = min(frames[reach].number, frames[0].number - RECENT_FRAMES)
        self._kept = [frame for frame in self._kept if frame.number >= oldest]
        if not windows.count:
            return None
        return _Window(shared_pixels(seen, best[0], best[-1]), windows.figures[0, PARALLAX], windows.figures[0, MOTION])

    def _attempt(self, picture: Picture) -> Start | None:
        for place in range(-REACH, 0):
            self._find_shifts(place)
        keys = keyframes(gathered(self._kept)[0], np.arange(len(self._kept)), picture.width)
        frames = [self._kept[key] for key in keys]
        stuck = _stuck_tracks(frames)
        frames, serials, refinement = self._refined([_without(stuck, frame) for frame in frames], picture)
        estimate, selection, _, errors, _ = refinement.result()
        assert errors is not None
        bend = max(errors.bends.shape, errors.bends.turn) ** 0.5
        if estimate.unknowns.has_perspective and bend > THRESHOLDS.stream_start:
            return None
        if not (np.diff(estimate.frames) > 0).all():  # the frames seemed to be in another order
            return None
        if estimate.unknowns.private or zoom_explains_center(estimate):
            self.has_changing_lens = True
            return None
        if not estimate.cameras.placed[-1]:
            return None
        gauged = _gauged(estimate, selection.used)
        return Start(frames, serials, estimate, selection.status, gauged, errors.bends.focal**0.5)

    def _refined(self, raw: list[Frame], picture: Picture) -> tuple[list[Frame], Array, Refinement]:
        """The frames, corrected for the readout that fits best; their tracks' serial numbers; and that fit."""
        readout, shifts = (
            self._readout or 0.0,
            [0 * frame.xy if frame.shifts is None else frame.shifts for frame in raw],
        )
        for _ in range(MOST_ROUNDS):
            frames = [frame.corrected(readout) for frame in raw]
            seen, serials = gathered(frames)
            motion = motion_of(seen, picture, robust=False)  # stuck tracks have been left out already
            refinement = Refinement(motion, picture, self._request, lambda *_: None)
            with contextlib.suppress(*REFUSALS):
                refinement.result()
            if (estimate := refinement.estimate) is None or not estimate.unknowns.has_perspective:
                break
            estimate.unknowns = estimate.unknowns.with_prior(readout=readout)
            if self._readout is not None or not is_same(estimate.seen, seen):
                break
            if not is_called_for(estimate, found := fit_readout_to(estimate, np.concatenate(shifts))):
                break
            readout = better_readout(estimate, found)
        return frames, serials, refinement


def _gauged(estimate: Estimate, used: Array) -> Gauged:
    seen, first = estimate.seen, estimate.cameras.placed.argmax()
    in_first = np.isin(estimate.tracks, seen.track[seen.starts[first] : seen.starts[first + 1]])
    points = np.where(used[:, None], estimate.points.position, np.nan)
    return in_gauge(estimate.cameras, estimate.unknowns, points, in_first)


def _noise(frames: list[Frame]) -> float:
    """The parallax that noise alone gives: that of the middle of three frames against the mean of the others."""
    before, middle, after = frames
    a, b = find(before.serials, middle.serials), find(after.serials, middle.serials)
    if (in_all := (a >= 0) & (b >= 0)).sum() <= THRESHOLDS.frame_points:
        return np.inf
    pixels = np.stack([middle.xy[in_all], (before.xy[a[in_all]] + after.xy[b[in_all]]) / 2], axis=1)
    return off_homography(pixels)


def _only_slides(pixels: Array, tolerance: float) -> bool:
    """Whether pairs of pixels, (N, 2, 2), all flow one way along lines through one epipole, as without any turn."""
    first, second = np.concatenate([pixels, np.ones((len(pixels), 2, 1))], axis=2).transpose(1, 0, 2)
    lines = np.cross(first, second)
    epipole = np.linalg.eigh(lines.T @ lines)[1][:, 0]
    towards = epipole[:2] - epipole[2] * pixels[:, 0]
    misses = np.abs(lines @ epipole) / np.linalg.norm(towards, axis=1)
    one_way = np.sign(((pixels[:, 1] - pixels[:, 0]) * towards).sum(axis=1)).mean()
    return median(misses) < tolerance / 2 and abs(one_way) > THRESHOLDS.one_way_flow


def _stuck_tracks(frames: list[Frame]) -> Array:
    """Over a short turn, dirt on the lens nearly fits as a point, and stretches the depth."""
    seen, serials = gathered(frames)
    times = np.repeat([float(frame.number) for frame in frames], np.diff(seen.starts))
    speeds = np.hypot(*(_spread(seen, values) for values in seen.xy.T)) / _spread(seen, times)
    moving = speeds[np.isfinite(speeds)]
    return serials[speeds < THRESHOLDS.stuck_speed * (np.percentile(moving, 75) if moving.size else 0.0)]


def _without(serials: Array, frame: Frame) -> Frame:
    return frame.only(np.flatnonzero(find(serials, frame.serials) < 0)) if len(serials) else frame


def _spread(seen: ByFrame, values: Array) -> Array:
    """For each track, the root of the sum of squares of its `values` about their mean."""
    means = np.bincount(seen.track, values) / np.bincount(seen.track)
    return np.sqrt(np.bincount(seen.track, np.square(values - means[seen.track])))
