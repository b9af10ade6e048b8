"""The start of frames whose tracks come back: first along their order, and then with the returns that agree."""

from dataclasses import replace

import numpy as np

from .._kernels.dense.random import Random
from .._kernels.runtime.jit import Array
from ..judge.still import moving
from ..scene.estimate import Estimate
from ..scene.labels import runs_of
from ..scene.model import LEAST_PIECE
from ..scene.observations import with_rows
from ..scene.unknowns import Unknowns
from ..start.choice import first_estimate, from_seed
from ..start.growth import add_frames
from ..start.loops import Visits, closed, false_returns, is_contradicted, visits_of
from ..start.regrowth import regrown
from .stages import Body, Sample, on_keyframes


def start_along_the_order(
    body: Body, sample: Sample, unknowns: Unknowns, random: Random
) -> tuple[Body, Sample, Estimate] | None:
    """The body and the sample lack the false returns. None if hardly a track comes back, or there is no such start."""
    if (visits := visits_of(body.seen, body.order)) is None:
        return None
    along = first_estimate(on_keyframes(visits.seen, sample.keys), sample.keys, unknowns, random)
    if along is None or not along.unknowns.has_perspective:
        return None
    along = regrown(along, random)
    is_false = false_returns(body.seen, visits, add_frames(along, visits.seen, body.order))
    start = closed(on_keyframes(with_rows(body.seen, ~is_false), sample.keys), along)
    if not start.cameras.placed.all():
        start, is_apart = _joined_by_returns(start, body, visits)
        in_apart = is_apart.repeat(np.diff(body.seen.starts))
        is_in_start = np.bincount(body.seen.track[~in_apart], minlength=body.seen.tracks) > 0
        is_false |= in_apart & is_in_start[body.seen.track] & visits.returns[body.seen.track]
        start = closed(on_keyframes(with_rows(body.seen, ~is_false), sample.keys), start)
    motion = body.motion.without(is_false)
    return Body(motion, moving(motion), body.order), replace(sample, seen=start.seen), start


def _joined_by_returns(start: Estimate, body: Body, visits: Visits) -> tuple[Estimate, Array]:
    """Beyond a cut, only returns can join frames on. Also gives the frames, by number, that they may not."""
    seen, places = body.seen, body.order.argsort()[start.frames]
    joined, is_apart = from_seed(start, start.frames) or start, np.zeros(seen.frames, bool)
    for first, stop in runs_of(~start.cameras.placed):
        is_new = np.zeros(len(start.frames), bool)
        is_new[first:stop] = True
        is_joined = 2 * joined.cameras.placed[is_new].sum() >= min(stop - first, 2 * LEAST_PIECE)
        if not is_joined or is_contradicted(visits.seen, joined, is_new) or is_contradicted(seen, joined, is_new):
            is_apart[body.order[places[first] : places[stop - 1] + 1]] = True
    if is_apart[start.frames[~start.cameras.placed]].all():
        return start, is_apart
    joined.cameras.mark(is_apart[joined.frames], False)
    return joined, is_apart
