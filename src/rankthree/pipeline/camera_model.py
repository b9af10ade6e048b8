"""Settle the camera model and the lens of a start that is in doubt, and hold them to what the caller asked for."""

from typing import NamedTuple

from .._kernels.dense.random import Random
from ..judge import constraints
from ..judge.bootstrap import Bends, bends_of
from ..judge.lens_choice import choose_lens
from ..judge.selection import select
from ..judge.uncertainty import Errors
from ..scene.estimate import Estimate
from ..start.rivals import best_of_rivals, is_in_doubt
from .request import WITHOUT_PERSPECTIVE, Request
from .stages import Choice, choice_of


class Doubts(NamedTuple):
    """What no linearisation sees."""

    ambiguity: Errors = Errors()  # from other fits that are nearly as good
    cost_of_request: float = 0.0  # the error of shape from a model that ignores the perspective

    @property
    def errors(self) -> Errors:
        return self.ambiguity._replace(depth=max(self.ambiguity.depth, self.cost_of_request))


def settle_camera_model(choice: Choice, request: Request, is_flat: bool, random: Random) -> tuple[Choice, Doubts]:
    if choice.is_plain and request.camera not in WITHOUT_PERSPECTIVE:
        return choice, Doubts()
    estimate, bends, ambiguity, cost = choice.estimate, choice.bends, Errors(), 0.0
    if is_in_doubt(estimate, bends, is_flat):
        estimate, ambiguity = best_of_rivals(estimate, bends, is_flat, random)
    if estimate is not choice.estimate and estimate.unknowns.has_perspective:
        choose_lens(estimate)
        bends = _bends(estimate, random)
    if estimate.unknowns.has_given_focal:
        estimate, change = constraints.hold_focal_length(estimate)
        ambiguity = ambiguity._replace(depth=max(ambiguity.depth, change))
    elif request.camera in WITHOUT_PERSPECTIVE and estimate.unknowns.has_perspective and bends.turns:
        estimate, cost = constraints.drop_perspective(estimate, request.camera)
    if estimate is not choice.estimate:
        select(estimate)
        choice = choice_of(choice.body, estimate, random)
    return choice, Doubts(ambiguity, cost)


def _bends(estimate: Estimate, random: Random) -> Bends:
    select(estimate)
    return bends_of(estimate, estimate, random)
