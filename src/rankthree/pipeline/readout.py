"""Choose the lens of footage that may have a rolling shutter: its readout, and the rest on the corrected tracks."""

from dataclasses import replace

from .._kernels.dense.random import Random
from ..bundle.shutter import without_shutter
from ..judge.readout import better_readout, is_called_for
from ..judge.selection import refine_roughly
from ..judge.still import moving
from ..scene.estimate import Estimate, on_frames
from ..scene.observations import is_same
from . import stages
from .stages import Body, Choice, Sample

MOST_ROUNDS, GIVEN_ROUNDS = 4, 2  # each has better cameras to tell the velocities from


def choose_with_readout(
    raw: Body, body: Body, sample: Sample, start: Estimate, given: float | None, random: Random
) -> tuple[Choice, bool]:
    """Also tells whether the scene may be flat. `body`, and the choice's, are `raw` as corrected for their readouts."""
    for count in range(MOST_ROUNDS + 1):
        # What wrongly corrected tracks make of the lens is not kept.
        is_flat = stages.may_be_flat(sample, start)
        choice = stages.choose(body, start, is_flat, random)
        if given and count < GIVEN_ROUNDS and choice.estimate.unknowns.has_perspective:
            readout = given
        else:
            asked = choice
            if count == 0 and choice.estimate.unknowns.is_stabilised:
                # A centre for each frame can take up a readout, which is the simpler model. So ask a fit without one.
                asked = stages.choice_of(body, start.copy(), random)
            if count == MOST_ROUNDS or not is_called_for(asked.estimate, asked.bends.readout):
                break
            readout = better_readout(asked.estimate, asked.bends.readout)
        is_on_all = is_same(start.seen, body.seen)
        motion = replace(raw.motion, seen=without_shutter(raw.motion.seen, choice.whole, readout))
        body = Body(motion, moving(motion), raw.order)
        seen = body.seen if is_on_all else stages.on_keyframes(body.seen, start.frames)
        start = on_frames(start, seen, start.frames, start.cameras)
        start.unknowns = start.unknowns.with_prior(readout=readout)
        refine_roughly(start)
    return choice, is_flat
