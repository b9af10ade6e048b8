"""The route for gaps, bad tracks and perspective: start on keyframes, choose the lens, refine all frames, and judge."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.bundle.robust import START_SLACK
from .._kernels.projection.camera import PERSPECTIVE
from .._kernels.runtime.jit import Array
from ..affine.restarts import best_of_restarts
from ..bundle.tally import Residuals, residual_sums
from ..quality import constraints, refusals
from ..quality.bootstrap import bends_of
from ..quality.noise import noise_of
from ..quality.selection import NothingFitsError, Selection, refine, refine_roughly, select
from ..quality.still import Motion, fit_the_scene, thawed
from ..quality.uncertainty import Uncertainty, uncertainty
from ..scene.estimate import Estimate
from ..scene.report import Progress
from ..scene.subsets import with_rows
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Picture
from ..start.choice import first_estimate
from ..start.growth import add_frames, grow
from ..start.hinges import without_hinges
from ..start.keyframes import frame_order, keyframes, thinned
from ..start.windows import homography_share, windows_of
from .camera_model import Settled, settle_camera_model
from .diagnosis import Diagnosis
from .request import Request

SMALL = 20_000  # observations, up to which the lens and the uncertainty come from all the frames
QUOTA = 140  # tracks of each keyframe that the start of a larger problem uses
TOLERANCE, AFFINE_TOLERANCE = 1e-4, 1e-9  # affine fits creep along flat valleys


class Refined(NamedTuple):
    estimate: Estimate
    selection: Selection
    residuals: Residuals
    errors: Uncertainty | None  # none for affine cameras
    frozen: ByFrame  # observations that were left out beforehand


class Refinement:
    """After `result`, be it a refusal, `estimate` is the last fit that there was.

    What the `motion` suspects stays out of the start. It joins `seen` if the cameras explain it, and else remains a
    suspicion of `self.motion`.
    """

    def __init__(self, motion: Motion, picture: Picture, request: Request, report: Progress) -> None:
        self.request, self.report, self.rng = request, report, np.random.default_rng(request.seed)
        self.unknowns, self.motion, self.seen = request.unknowns(picture), motion, motion.moving()
        self.order = self.keys = frame_order(self.seen, picture.width, self.rng)
        if request.camera != "affine":
            self.keys = self.order[keyframes(self.seen, self.order, picture.width)]
        self.estimate: Estimate | None = None
        self._outcome: Refined | Exception | None = None

    def result(self) -> Refined:
        if self._outcome is None:
            try:
                self._outcome = self._run()
            except refusals.REFUSALS as error:
                self._outcome = error
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _run(self) -> Refined:
        sample = self.seen
        if not len(sample.track):
            raise refusals.share_too_few_tracks()
        if self.request.camera != "affine":
            sample = thinned(sample, self.keys, QUOTA if len(sample.track) > SMALL else SMALL)
        windows = windows_of(sample, self.keys, self.unknowns)
        diagnosis = Diagnosis(sample, self.keys, windows, self.unknowns, self.request, self.rng)
        if (pan := diagnosis.pan()) is not None:
            self.estimate = pan
            raise refusals.turns_on_the_spot()
        try:
            self.report("first cameras", 0.1)
            start = self._start(first_estimate(sample, self.keys, self.unknowns, self.rng, windows))
            if self.request.camera == "affine":
                return self._finish_affine(self._on_all_frames(start))
            return self._finish(start, diagnosis, homography_share(windows, THRESHOLDS.flat_parallax) > 0.5)
        except NothingFitsError:
            self.estimate = None
            raise diagnosis.no_start() from None

    def _start(self, estimate: Estimate | None) -> Estimate:
        """The `estimate` on the keyframes, unless the problem is small or they do not hold together."""
        is_small, is_whole = len(self.seen.track) <= SMALL, estimate is not None and estimate.cameras.placed.all()
        # Cameras without perspective grow only through an affine start, which guards their mirror.
        lacks_frames = estimate and not estimate.unknowns.has_perspective and estimate.seen is not self.seen
        if not is_whole and (lacks_frames if estimate else is_small):
            estimate = first_estimate(self.seen, self.order, self.unknowns, self.rng) or estimate
        if estimate is None:
            raise NothingFitsError
        if self.motion.still.any() and fit_the_scene(self.motion, estimate):
            self.motion = self.motion._replace(still=self.motion.still & False)
            self.seen = self.motion.moving()
        if not is_whole or is_small or self.request.camera == "affine":
            estimate = on_all_frames(estimate, self.seen, self.order, self.rng)
            refine_roughly(estimate)
        return estimate

    def _finish(self, start: Estimate, diagnosis: Diagnosis, is_flat: bool) -> Refined:
        self.estimate = start
        self.report("choosing the lens", 0.3)
        settled = settle_camera_model(start, self.request, is_flat, self.rng)
        self.estimate = settled.estimate
        diagnosis.check_start(settled)
        self.report("refining", 0.5)
        self.estimate = estimate = self._on_all_frames(settled.estimate)
        selection, outcome = refine(estimate, self._tolerance, self.request.robust)
        if not estimate.unknowns.has_perspective and (joined := without_hinges(estimate, self.rng)):
            self.estimate = estimate = joined
            selection, outcome = refine(estimate, self._tolerance, self.request.robust)
            settled = settled._replace(bends=bends_of(estimate, self.rng))
        self.report("judging the result", 0.8)
        residuals = residual_sums(estimate, selection.used)
        errors = _uncertainty(estimate, selection, residuals, settled, self.rng)
        diagnosis.check(estimate, errors, settled.cost_of_request)
        diagnosis.check_convergence(outcome)
        return Refined(estimate, selection, residuals, errors, self._frozen())

    @property
    def _tolerance(self) -> float:
        """Few tracks leave bends that cost little, so a small problem goes on to a third of a standard error."""
        count = len(self.seen.track)
        return min(TOLERANCE, 0.05 / count) if count <= SMALL else TOLERANCE

    def _finish_affine(self, start: Estimate) -> Refined:
        noise = math.sqrt(start.variance)
        select(start, self.request.robust)
        estimate = best_of_restarts(start, noise, self.rng, self.report)
        selection, outcome = refine(estimate, AFFINE_TOLERANCE, self.request.robust)
        refusals.check_convergence(outcome)
        return Refined(estimate, selection, residual_sums(estimate, selection.used), None, self._frozen())

    def _on_all_frames(self, start: Estimate) -> Estimate:
        if self.motion.frozen.any():
            self.motion = thawed(self.motion, start)
            self.seen = self.motion.moving()
        return on_all_frames(start, self.seen, self.order, self.rng)

    def _frozen(self) -> ByFrame:
        return with_rows(self.motion.seen, self.motion.frozen)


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
