"""Hold a fit to what the caller asked for, a focal length or no perspective, and measure what that costs."""

import math

import numpy as np

from .._kernels.projection.camera import PERSPECTIVE
from ..bundle.adjust import adjust
from ..bundle.triangulate import triangulate
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from . import refusals
from .lens_choice import LensFit
from .selection import refine_roughly, select
from .shape import change_of_shape, is_mirrored

STEPS, TOLERANCE = 40, 1e-4


def hold_focal_length(estimate: Estimate) -> tuple[Estimate, float]:
    """From a fit in which the given focal length was free. Also gives the change of shape, if the tracks object to it.

    Raises if the tracks contradict it, or leave the mirror open.
    """
    if not estimate.unknowns.has_perspective:
        estimate.change_model("pinhole")
        refine_roughly(estimate)
    used, given = select(estimate).used, float(np.nanmedian(estimate.unknowns.lens.focal))
    found, error = float(np.median(estimate.cameras.perspective[estimate.cameras.placed])), 0.0
    if not estimate.unknowns.zooms:
        found, error, *_ = LensFit(estimate, ()).evidence(PERSPECTIVE)
    held, cost = _held(estimate, mirrored=False)
    evidence = math.inf
    if not estimate.unknowns.at_infinity and found < 2 * THRESHOLDS.perspective_score * error:
        twin, twin_cost = _held(estimate, mirrored=True)
        if _is_in_front(twin) and (not _is_in_front(held) or is_mirrored(twin, held, used)):
            evidence = abs(twin_cost - cost) / estimate.resolution if _is_in_front(held) else math.inf
            held = twin if twin_cost < cost or not _is_in_front(held) else held
    change = abs(found * given - 1) if estimate.unknowns.at_infinity else change_of_shape(held, estimate, used)
    change = change if abs(found - 1 / given) > THRESHOLDS.lens_score * error else 0.0
    if change > THRESHOLDS.contradiction:
        raise refusals.wrong_focal_length(
            given, 1 / found if found > THRESHOLDS.perspective_score * error else math.inf, change
        )
    if evidence < THRESHOLDS.mirror_evidence:
        raise refusals.weak_perspective()
    return held, change


def _is_in_front(estimate: Estimate) -> bool:
    return bool(np.median(estimate.points.position[estimate.kept, 3]) > 0)


def set_focal_length(estimate: Estimate) -> None:
    """To the given one, in every frame."""
    focal = np.broadcast_to(estimate.unknowns.lens.focal, len(estimate.seen.starts) - 1)
    estimate.cameras.perspective[:] = 1 / np.nan_to_num(focal, nan=np.nanmedian(focal))[estimate.frames]


def drop_perspective(estimate: Estimate, model: str) -> tuple[Estimate, float]:
    """A pinhole fit under a `model` without perspective, and the change of shape. Raises if that is too large."""
    used, flat = select(estimate).used, estimate.copy()
    flat.change_model(model)
    triangulate(flat)
    adjust(flat, STEPS // 4, 100 * TOLERANCE)
    if not (change := change_of_shape(flat, estimate, used)) <= THRESHOLDS.depth_uncertainty:
        raise refusals.ignores_perspective(model, change)
    return flat, change


def _held(estimate: Estimate, mirrored: bool) -> tuple[Estimate, float]:
    held = estimate.copy()
    if mirrored:
        held.mirror()
    held.unknowns = held.unknowns.given(PERSPECTIVE)
    set_focal_length(held)
    held.points.position[:] = np.nan
    triangulate(held)
    return held, adjust(held, STEPS, TOLERANCE).cost
