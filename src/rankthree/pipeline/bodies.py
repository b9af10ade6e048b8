"""One unbroken run of frames: leave out what lies still, and tell its rigid bodies apart."""

import contextlib
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..judge.refusals import REFUSALS
from ..judge.still import Motion
from ..scene.picture import Picture
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns
from ..start.bodies import may_have_bodies, separate_bodies
from .refined import Refined, Refinement
from .request import Request

MOST_SPLITS = 2  # what a search takes for one body is searched again


class Found(NamedTuple):
    tracks: Array  # a mask
    refinement: Refinement | None  # none for a lesser body that was not asked for

    @property
    def is_solved(self) -> bool:
        return self.refinement is not None and self.refinement.is_solved

    def result(self) -> Refined:
        """Raises if its depth is not fixed."""
        assert self.refinement is not None
        return self.refinement.result()


class Bodies(NamedTuple):
    moving: list[Found]  # the largest first
    still: Array  # which tracks belong to none, since they do not move


def bodies_of(
    motion: Motion, picture: Picture, request: Request, report: Progress, every: bool = False, splits: int = MOST_SPLITS
) -> Bodies:
    """All the tracks are fitted as one first. What that leaves unexplained is where other bodies are sought.

    Unless `every` one is asked for, those that are smaller than one that is solved are only found.
    """
    whole, masks = Refinement(motion, picture, request, report), []
    is_used = np.zeros(motion.seen.tracks, bool)
    with contextlib.suppress(*REFUSALS):
        refined = whole.result()
        is_used[refined.estimate.tracks] = refined.selection.used
    seen = whole.body.seen
    can_split = splits and request.robust and request.camera not in ("tripod", "affine") and len(seen.track)
    if can_split and (whole.estimate is None or may_have_bodies(whole.estimate)):
        report("telling bodies apart", 0.85)
        unknowns = Unknowns.of("scaled", request.lens, picture)
        masks = separate_bodies(seen, whole.body.order, whole.sample.keys, whole.estimate, unknowns, whole.random)
    bodies: list[Found] = []
    views = is_used * np.bincount(seen.track, minlength=seen.tracks)
    if own := [mask for mask in masks if views[mask].sum() > (1 - THRESHOLDS.least_body) * views.sum()]:
        # The whole fit was no blend: it had dropped the others already.
        whole.keep_only(own[0])
        bodies, masks = [Found(own[0], whole)], [mask for mask in masks if mask is not own[0]]
    for mask in sorted(masks, key=lambda mask: -mask.sum()):
        if not every and any(body.is_solved and body.tracks.sum() >= mask.sum() for body in bodies):
            bodies.append(Found(mask, None))
        else:
            bodies += bodies_of(motion.of_body(mask), picture, request, report, every, splits - 1).moving
    bodies = [body for body in bodies if body.tracks.any()]
    alone = Found(np.bincount(seen.track, minlength=seen.tracks) > 1, whole)
    return Bodies(sorted(bodies, key=lambda body: -body.tracks.sum()) or [alone], whole.body.motion.still)
