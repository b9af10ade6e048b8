"""One unbroken run of frames: leave out what lies still, and tell its rigid bodies apart."""

import contextlib
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..judge.refusals import REFUSALS
from ..judge.still import Motion
from ..scene.picture import Picture
from ..scene.report import Progress
from ..scene.unknowns import Unknowns
from ..start.bodies import may_have_bodies, separate_bodies
from .refined import Refinement
from .request import Request

MOST_SPLITS = 2  # what a search takes for one body is searched again


class Found(NamedTuple):
    tracks: Array  # a mask
    refinement: Refinement


class Bodies(NamedTuple):
    moving: list[Found]  # the largest first
    still: Array  # which tracks belong to none, since they do not move


def bodies_of(
    motion: Motion, picture: Picture, request: Request, report: Progress, splits: int = MOST_SPLITS
) -> Bodies:
    """All the tracks are fitted as one first. What that leaves unexplained is where other bodies are sought."""
    whole, masks = Refinement(motion, picture, request, report), []
    with contextlib.suppress(*REFUSALS):
        whole.result()
    seen = whole.body.seen
    can_split = splits and request.robust and request.camera not in ("tripod", "affine") and len(seen.track)
    if can_split and (whole.estimate is None or may_have_bodies(whole.estimate)):
        report("telling bodies apart", 0.85)
        unknowns = Unknowns.of("scaled", request.lens, picture)
        masks = separate_bodies(seen, whole.body.order, whole.sample.keys, whole.estimate, unknowns, whole.random)
    bodies = [
        body
        for mask in masks
        for body in bodies_of(motion.of_body(mask), picture, request, report, splits - 1).moving
        if body.tracks.any()
    ]
    alone = Found(np.bincount(seen.track, minlength=seen.tracks) > 1, whole)
    return Bodies(sorted(bodies, key=lambda body: -body.tracks.sum()) or [alone], whole.body.motion.still)
