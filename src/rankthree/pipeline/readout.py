"""Choose the lens of footage that may have a rolling shutter: its readout, and the rest on the corrected tracks."""

from dataclasses import replace

from .._kernels.dense.random import Random
from ..bundle.shutter import without_shutter
from ..judge.readout import is_called_for
from ..judge.selection import refine_roughly
from ..judge.still import moving
from ..scene.estimate import Estimate, on_frames
from ..scene.lens import LONGEST_READOUT
from ..scene.observations import is_same
from . import stages
from .stages import Body, Choice, Sample

MOST_ROUNDS, GIVEN_ROUNDS = 4, 2  # each has better cameras to tell the velocities from


def choose_with_readout(
    body: Body, sample: Sample, start: Estimate, given: float | None, random: Random
) -> tuple[Choice, bool]:
    """Also tells whether the scene may be flat. The choice's body has the corrected observations."""
    corrected, readout = body, 0.0
    for count in range(MOST_ROUNDS + 1):
        # What uncorrected tracks make of the lens is not kept.
        is_flat = stages.may_be_flat(sample, start)
        choice = stages.choose(corrected, start.copy(), is_flat, random)
        if given and count < GIVEN_ROUNDS and choice.estimate.unknowns.has_perspective:
            wanted = given
        elif count < MOST_ROUNDS and is_called_for(choice.estimate, choice.bends.readout):
            wanted = min(max(readout + choice.bends.readout.change, -LONGEST_READOUT), LONGEST_READOUT)
        else:
            break
        readout = wanted
        motion = replace(body.motion, seen=without_shutter(body.motion.seen, choice.whole, readout))
        corrected = Body(motion, moving(motion), body.order)
        seen = corrected.seen if is_same(start.seen, body.seen) else stages.on_keyframes(corrected.seen, start.frames)
        start = on_frames(start, seen, start.frames, start.cameras)
        start.unknowns = start.unknowns.with_prior(readout=readout)
        refine_roughly(start)
    return choice, is_flat
