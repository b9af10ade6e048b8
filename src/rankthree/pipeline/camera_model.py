"""Settle the camera model and the lens of a start, and hold them to what the caller asked for."""

import math
from typing import NamedTuple

import numpy as np

from ..quality import constraints
from ..quality.bootstrap import Bends, bends_of
from ..quality.lens_choice import choose_lens
from ..quality.selection import select
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..start.choice import relief
from ..start.rivals import best_of_rivals, is_in_doubt
from .request import WITHOUT_PERSPECTIVE, Request


class Settled(NamedTuple):
    estimate: Estimate
    bends: Bends
    ambiguity: float  # the error of shape that other fits, which are nearly as good, imply
    cost_of_request: float  # the error of shape from a model that ignores the perspective


def settle_camera_model(estimate: Estimate, request: Request, is_flat: bool, rng: np.random.Generator) -> Settled:
    choose_lens(estimate)
    first, bends, ambiguity, cost = estimate, bends_of(estimate, rng), 0.0, 0.0
    if is_in_doubt(estimate, bends, is_flat):
        estimate, ambiguity = best_of_rivals(estimate, is_flat, rng)
        if estimate is not first and estimate.unknowns.has_perspective:
            choose_lens(estimate)
    if estimate is not first:
        first, bends = estimate, _bends(estimate, rng)
    if request.lens.focal is not None:
        estimate, ambiguity = constraints.hold_focal_length(estimate)
    elif _has_stray_perspective(estimate, bends):
        estimate = constraints.drop_perspective(estimate, request.first_model)[0]
    elif request.camera in WITHOUT_PERSPECTIVE and estimate.unknowns.has_perspective and bends.turns:
        estimate, cost = constraints.drop_perspective(estimate, request.camera)
    if estimate is not first:
        bends = _bends(estimate, rng)
    return Settled(estimate, bends, math.inf if math.isnan(ambiguity) else ambiguity, cost)


def _bends(estimate: Estimate, rng: np.random.Generator) -> Bends:
    select(estimate)
    return bends_of(estimate, rng)


def _has_stray_perspective(estimate: Estimate, bends: Bends) -> bool:
    """A precise tracker's bias can feign a little, which the errors that tracks share then put in doubt again."""
    is_open = bends.turns and bends.focal > THRESHOLDS.open_focal**2
    return estimate.unknowns.model == "pinhole" and is_open and relief(estimate) < THRESHOLDS.weak_relief / 10
