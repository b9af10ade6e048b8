"""The parts of some footage, each a model of its own: one for each rigid body in each unbroken run of frames."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..judge.refusals import REFUSALS, outside_the_picture
from ..judge.still import contradicts_size, motion_of
from ..linalg.records import DegenerateSceneError
from ..scene.labels import describe_runs, runs_of
from ..scene.model import LEAST_PIECE, PIECE, Solution
from ..scene.picture import lies_outside
from ..scene.report import Progress
from ..scene.tracks import Tracks
from ..start.pauses import joined_frames
from .bodies import bodies_of
from .refined import Refinement
from .request import Request, by_frame, picture_around
from .solution import mark_still, refined_solution


class _Part(NamedTuple):
    frames: slice
    tracks: int
    outcome: Solution | Exception | None  # none if it was not asked for
    refinement: Refinement | None = None

    @property
    def is_solved(self) -> bool:
        return isinstance(self.outcome, Solution)


@dataclass
class _Footage:
    tracks: Tracks
    request: Request
    report: Progress
    every: bool
    parts: list[_Part] = field(default_factory=list)

    def __post_init__(self) -> None:
        seen = by_frame(self.tracks)
        self.picture = picture_around(seen.xy, self.tracks.size, self.tracks.focal_guess)
        if self.tracks.size and contradicts_size(seen, self.picture):
            raise outside_the_picture(float(np.mean(lies_outside(self.picture, *seen.xy.T))), self.tracks.size)
        self.motion = motion_of(seen, self.picture, self.request.robust)

    def solve(self, frames: slice) -> list[_Part]:
        """Add the parts in a run of frames, and give them, the largest first."""
        motion = self.motion.in_frames(frames)
        bodies = bodies_of(motion, self.picture, self.request.on_frames(frames), self.report, self.every)
        is_seen = np.bincount(motion.seen.track, minlength=motion.seen.tracks) > 1
        for body in bodies.moving:
            if body.refinement is None:
                self.parts.append(_Part(self._frames_seeing(body.tracks, frames), int(body.tracks.sum()), None))
                continue
            outcome: Solution | Exception
            try:
                outcome = _among_all_frames(refined_solution(body.result()), frames, len(self.tracks.frame_ids))
            except REFUSALS as error:
                still = np.count_nonzero(bodies.still & is_seen)
                outcome = type(error)(f"{error} {still:,} tracks that lie still were left out.") if still else error
            else:
                status = outcome.track_status
                status[is_seen & ~body.tracks] = TrackStatus.OUTLIER
                mark_still(status, bodies.still, motion.still)
            self.parts.append(_Part(frames, int(body.tracks.sum()), outcome, body.refinement))
        return self.parts[-len(bodies.moving) :]

    def _frames_seeing(self, tracks: Array, run: slice) -> slice:
        first, last = self.motion.first[tracks].min(), self.motion.last[tracks].max()
        return slice(max(first, run.start), min(last + 1, run.stop))

    def unbroken_runs(self) -> list[slice]:
        """The longest first."""
        is_joined = joined_frames(self.motion, self.picture.width, self.request.camera == "tripod")
        runs = [slice(a, b + 1) for a, b in runs_of(is_joined).tolist() if b + 1 - a >= LEAST_PIECE]
        return sorted(runs, key=lambda run: run.start - run.stop) or [slice(0, len(self.tracks.frame_ids))]

    def add_piece(self, frames: slice) -> None:
        """One that is not solved."""
        is_inside = (self.motion.last > frames.start) & (self.motion.first < frames.stop - 1)
        self.parts.append(_Part(frames, int(np.sum(is_inside & ~self.motion.still)), None))

    def frames_of(self, part: _Part) -> Array:
        """As a mask."""
        if isinstance(part.outcome, Solution):
            return np.isfinite(part.outcome.frame_rms)
        frames = np.zeros(len(self.tracks.frame_ids), bool)
        frames[part.frames] = True
        return frames

    def name(self, part: _Part, beside: _Part) -> str:
        """Only what is seen at the same time can be told to be another body."""
        frames = self.frames_of(part)
        is_piece = 2 * np.sum(frames & self.frames_of(beside)) < frames.sum()
        name = (
            f"{PIECE * bool(is_piece)}{part.tracks:,} tracks in frames {describe_runs(frames, self.tracks.frame_ids)}"
        )
        return f"{name}, left out because {part.outcome}" if isinstance(part.outcome, Exception) else name

    def solution(self, part: _Part) -> Solution:
        """With the other parts named in its `others`."""
        if isinstance(part.outcome, Solution):
            others = tuple(self.name(other, part) for other in self.parts if other is not part)
            return part.outcome._replace(others=others)
        error = part.outcome
        assert error is not None and part.refinement is not None  # noqa: PT018
        if any(other.is_solved for other in self.parts):
            error = type(error)(f"{error} A smaller rigid body can be solved: use factorize_all (--all).")
        if isinstance(error, DegenerateSceneError) and (fit := part.refinement.best_fit()) and fit.selection.used.any():
            error.model = _among_all_frames(refined_solution(fit), part.frames, len(self.tracks.frame_ids))
        raise error


def largest_part(tracks: Tracks, request: Request, report: Progress) -> Solution:
    """The largest body of the longest run of frames in which that can be solved."""
    footage, chosen = _Footage(tracks, request, report, every=False), None
    for run in footage.unbroken_runs():
        if chosen:
            footage.add_piece(run)
        else:
            largest = footage.solve(run)[0]
            chosen = largest if largest.is_solved else None
    if chosen:
        for run in _left_over(footage, chosen.frames, footage.parts):
            footage.add_piece(run)
    return footage.solution(chosen or footage.parts[0])


def every_part(tracks: Tracks, request: Request, report: Progress) -> list[Solution]:
    """The largest first. Frames that no body places, as beyond a long pause, are a run of their own."""
    footage = _Footage(tracks, request, report, every=True)
    runs = footage.unbroken_runs()
    while runs:
        run = runs.pop(0)
        runs += _left_over(footage, run, footage.solve(run))
    parts = sorted((part for part in footage.parts if part.is_solved), key=lambda part: -part.tracks)
    return [footage.solution(part) for part in parts or footage.parts[:1]]


def _left_over(footage: _Footage, run: slice, parts: list[_Part]) -> list[slice]:
    """The stretches of a run that none of the parts places, if any is solved."""
    placed = [footage.frames_of(part)[run] for part in parts if part.is_solved]
    rest = runs_of(~np.any(placed, axis=0)) + run.start if placed else []
    return [slice(start, stop) for start, stop in rest if stop - start >= LEAST_PIECE]


def _among_all_frames(found: Solution, run: slice, frames: int) -> Solution:
    def padded(values: Array, filling: float = np.nan) -> Array:
        out = np.full((frames, *values.shape[1:]), filling)
        out[run] = values
        return out

    names = "cameras", "rotations", "scales", "frame_rms", "rotation_uncertainty"
    by_frame = {name: getattr(found, name) for name in names}
    found = found._replace(**{name: padded(values) for name, values in by_frame.items() if values is not None})  # type: ignore[arg-type]
    if found.lens is not None and np.ndim(found.lens.focal):
        lens, *more = (replace(lens, focal=padded(lens.focal)) for lens in (found.lens, *found.more_lenses))
        found = found._replace(lens=lens, more_lenses=tuple(more))
    if found.lens_of_frame is not None:
        found = found._replace(lens_of_frame=padded(found.lens_of_frame, 0))
    return found._replace(rejected=found.rejected + np.array([run.start, 0]))
