"""The route for gaps, bad tracks and perspective: start on keyframes, choose the lens, refine all frames, and judge."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.projection.camera import PERSPECTIVE
from .._kernels.runtime.jit import Array
from ..affine.restarts import best_of_restarts
from ..bundle.tally import Residuals, residual_sums
from ..quality import constraints, refusals
from ..quality.bootstrap import bends_of
from ..quality.noise import noise_of
from ..quality.selection import START_SLACK, NothingFitsError, Selection, refine, refine_roughly, select
from ..quality.uncertainty import Uncertainty, uncertainty
from ..scene.estimate import Estimate
from ..scene.model import Solution
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Picture, Unknowns
from ..start.choice import first_estimate
from ..start.growth import add_frames, grow
from ..start.keyframes import frame_order, keyframes, thinned
from ..start.windows import are_homographies, windows_of
from .camera_model import Settled, settle_camera_model
from .diagnosis import Diagnosis
from .request import Request
from .solution import Tally, solution_of

SMALL = 20_000  # observations, up to which the lens and the uncertainty come from all the frames
QUOTA = 140  # tracks of each keyframe that the start of a larger problem uses
TOLERANCE, AFFINE_TOLERANCE = 1e-4, 1e-9  # affine fits creep along flat valleys


class Refined(NamedTuple):
    estimate: Estimate
    selection: Selection
    residuals: Residuals
    errors: Uncertainty | None  # none for affine cameras


def solve_by_refinement(seen: ByFrame, picture: Picture, request: Request, report: Progress) -> Solution:
    estimate, selection, residuals, errors = refine_tracks(seen, picture, request, report)
    return solution_of(estimate, selection.status, Tally.of(estimate, selection.used, residuals), errors)


def refine_tracks(seen: ByFrame, picture: Picture, request: Request, report: Progress) -> Refined:
    rng, unknowns = np.random.default_rng(request.seed), request.unknowns(picture)
    order = frame_order(seen, picture.width, rng)
    keys = order if request.camera == "affine" else order[keyframes(seen, order, picture.width)]
    sample = seen if request.camera == "affine" else thinned(seen, keys, QUOTA if len(seen.track) > SMALL else SMALL)
    windows = windows_of(sample, keys, unknowns)
    diagnosis = Diagnosis(sample, keys, windows, unknowns, request, rng)
    diagnosis.check_for_pan()
    try:
        report("first cameras", 0.1)
        start = _start(first_estimate(sample, keys, unknowns, rng, windows), seen, order, unknowns, rng)
        if request.camera == "affine":
            return _finish_affine(start, request, rng, report)
        report("choosing the lens", 0.3)
        settled = settle_camera_model(start, request, are_homographies(windows, THRESHOLDS.flat_parallax), rng)
        diagnosis.check_start(settled)
        report("refining", 0.5)
        estimate = on_all_frames(settled.estimate, seen, order, rng)
        selection, outcome = refine(estimate, TOLERANCE, request.robust)
        report("judging the result", 0.85)
        residuals = residual_sums(estimate, selection.used)
        errors = _uncertainty(estimate, selection, residuals, settled, rng)
        diagnosis.check(estimate, errors, settled.cost_of_request)
    except NothingFitsError:
        raise diagnosis.no_start() from None
    diagnosis.check_convergence(outcome)
    return Refined(estimate, selection, residuals, errors)


def _start(
    estimate: Estimate | None, seen: ByFrame, order: Array, unknowns: Unknowns, rng: np.random.Generator
) -> Estimate:
    """The `estimate` on the keyframes, unless the problem is small or they do not hold together."""
    is_small, is_whole = len(seen.track) <= SMALL, estimate is not None and estimate.cameras.placed.all()
    # Cameras without perspective grow only through an affine start, which guards their mirror.
    if not is_whole and (not estimate.unknowns.has_perspective and estimate.seen is not seen if estimate else is_small):
        estimate = first_estimate(seen, order, unknowns, rng) or estimate
    if estimate is None:
        raise NothingFitsError
    if not is_whole or is_small:
        estimate = on_all_frames(estimate, seen, order, rng)
        refine_roughly(estimate)
    return estimate


def on_all_frames(start: Estimate, seen: ByFrame, order: Array, rng: np.random.Generator) -> Estimate:
    if start.seen is seen:
        return start
    estimate = add_frames(start, seen, order, rng)
    if not estimate.cameras.placed.all() and estimate.unknowns.has_perspective:
        grow(estimate, select(estimate, slack=START_SLACK), rng)
    if (
        estimate.unknowns.lens.focal is not None
        and not estimate.unknowns.among(PERSPECTIVE)
        and not estimate.unknowns.zooms
    ):
        constraints.set_focal_length(estimate)
    return estimate


def _finish_affine(start: Estimate, request: Request, rng: np.random.Generator, report: Progress) -> Refined:
    noise = math.sqrt(start.variance)
    select(start, request.robust)
    estimate = best_of_restarts(start, noise, rng, report)
    selection, outcome = refine(estimate, AFFINE_TOLERANCE, request.robust)
    refusals.check_convergence(outcome)
    return Refined(estimate, selection, residual_sums(estimate, selection.used), None)


def _uncertainty(
    estimate: Estimate, selection: Selection, residuals: Residuals, settled: Settled, rng: np.random.Generator
) -> Uncertainty:
    """The start's bends serve, unless the outcome might hang on them."""
    if estimate.firm.sum() < THRESHOLDS.frame_points:
        raise NothingFitsError
    bends = settled.bends
    if max(bends.shape, bends.turn) > (THRESHOLDS.depth_uncertainty / 3) ** 2 or not bends.turns:
        bends = bends_of(estimate, rng)
    found = uncertainty(estimate, noise_of(estimate, selection.used, residuals), bends)
    return found._replace(depth=max(found.depth, settled.ambiguity, settled.cost_of_request))
