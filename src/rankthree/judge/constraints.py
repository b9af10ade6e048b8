"""Hold a fit to what the caller asked for, a focal length or no perspective, and measure what that costs."""

import math

import numpy as np

from .._kernels.runtime.routines import routine
from ..bundle.adjust import adjust, cost_of
from ..bundle.triangulate import triangulate
from ..camera.fields import PERSPECTIVE, has
from ..camera.poses import PINHOLE, POSE_MODELS
from ..scene.estimate import Estimate, change_model, mirror
from ..scene.points import POSITION
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import with_given
from . import refusals
from .lens_choice import evidence, fit_lens, hold_at
from .selection import refine_roughly, select
from .shape import change_of_shape, is_mirrored

STEPS, TOLERANCE = 40, 1e-4


@routine
def agrees_with_focal_length(estimate: Estimate) -> bool:
    """Whether a pinhole fit shows the given one, and so plainly that its mirror image need not be tried."""
    if not estimate.unknowns.has_perspective or estimate.unknowns.zooms:
        return False
    found = evidence(fit_lens(estimate), PERSPECTIVE)
    agrees = abs(found.value - estimate.unknowns.prior.mean[PERSPECTIVE]) <= THRESHOLDS.lens_score * found.error
    return agrees and found.value >= 2 * THRESHOLDS.perspective_score * found.error


@routine
def take_focal_length(estimate: Estimate, is_twin: bool = False) -> float:
    """Hold the given one from now on, and adjust. Gives the cost."""
    if has(estimate.unknowns.shared, PERSPECTIVE) and not is_twin:  # or the fit would lead back from the mirror image
        hold_at(estimate, fit_lens(estimate), PERSPECTIVE, estimate.unknowns.prior.mean[PERSPECTIVE])
    estimate.unknowns = with_given(estimate.unknowns, PERSPECTIVE)
    set_focal_length(estimate)
    estimate.points.table[POSITION] = math.nan
    triangulate(estimate)
    return adjust(estimate, STEPS, TOLERANCE).cost


@routine
def set_focal_length(estimate: Estimate) -> None:
    """To the given one, in every frame."""
    prior = estimate.unknowns.prior
    for place, frame in enumerate(estimate.frames):
        focal = prior.focals[frame if len(prior.focals) > 1 else 0]
        estimate.cameras.table[place, PERSPECTIVE] = 1 / focal if focal == focal else prior.mean[PERSPECTIVE]


def hold_focal_length(estimate: Estimate) -> tuple[Estimate, float]:
    """From a fit in which the given focal length was free. Also gives the change of shape, if the tracks object to it.

    Raises if the tracks contradict it, or leave the mirror open.
    """
    if not estimate.unknowns.has_perspective:
        change_model(estimate, PINHOLE)
        refine_roughly(estimate)
    used, given = select(estimate).used, 1 / estimate.unknowns.prior.mean[PERSPECTIVE]
    found, error = float(np.median(estimate.cameras.perspective[estimate.cameras.placed])), 0.0
    if not estimate.unknowns.zooms:
        found, error, *_ = evidence(fit_lens(estimate), PERSPECTIVE)
    held, cost = _held(estimate, mirrored=False)
    margin = math.inf
    if not estimate.unknowns.at_infinity and found < 2 * THRESHOLDS.perspective_score * error:
        twin, twin_cost = _held(estimate, mirrored=True)
        if _is_in_front(twin) and (not _is_in_front(held) or is_mirrored(twin, held, used)):
            margin = abs(twin_cost - cost) / estimate.resolution if _is_in_front(held) else math.inf
            held = twin if twin_cost < cost or not _is_in_front(held) else held
    change = abs(found * given - 1) if estimate.unknowns.at_infinity else change_of_shape(held, estimate, used)
    # Noise in a camera that hardly turns makes the standard error look small, so the cost must object too.
    costs_more = not cost - cost_of(estimate) < THRESHOLDS.lens_score**2 * estimate.resolution
    if not (costs_more and abs(found - 1 / given) > THRESHOLDS.lens_score * error):
        change = 0.0
    if change > THRESHOLDS.contradiction:
        raise refusals.wrong_focal_length(
            given, 1 / found if found > THRESHOLDS.perspective_score * error else math.inf, change
        )
    if margin < THRESHOLDS.mirror_evidence:
        raise refusals.weak_perspective()
    return held, change


def _is_in_front(estimate: Estimate) -> bool:
    return bool(np.median(estimate.points.position[estimate.kept, 3]) > 0)


def drop_perspective(estimate: Estimate, model: str) -> tuple[Estimate, float]:
    """A pinhole fit under a `model` without perspective, and the change of shape. Raises if that is too large."""
    used, flat = select(estimate).used, estimate.copy()
    change_model(flat, POSE_MODELS[model])
    triangulate(flat)
    adjust(flat, STEPS // 4, 100 * TOLERANCE)
    if not (change := change_of_shape(flat, estimate, used)) <= THRESHOLDS.depth_uncertainty:
        raise refusals.ignores_perspective(model, change)
    return flat, change


def _held(estimate: Estimate, mirrored: bool) -> tuple[Estimate, float]:
    held = estimate.copy()
    if mirrored:
        mirror(held)
    return held, take_focal_length(held, mirrored)
