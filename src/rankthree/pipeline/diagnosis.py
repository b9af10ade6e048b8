"""The verdict on a refined estimate and, for a scene that fails, the search for the cause."""

import math
from dataclasses import dataclass

import numpy as np

from .._kernels.dense.random import Random
from .._kernels.runtime.routines import NothingFitsError
from ..camera.fields import ASPECT, PERSPECTIVE, has
from ..judge import refusals
from ..judge.bootstrap import bends_of
from ..judge.lens_choice import choose_lens, evidence, fit_lens
from ..judge.links import links_of
from ..judge.noise import noise_of
from ..judge.selection import select
from ..judge.uncertainty import Uncertainty, depth_uncertainty, uncertainty
from ..judge.verdict import is_distorted, lacks_focal_length, misses_tracks
from ..linalg.records import DegenerateSceneError
from ..scene.estimate import Estimate
from ..scene.report import SolveReport
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, with_given
from ..start import affine, two_view
from ..start.choice import first_estimate, is_plainly_deep, relief
from ..start.windows import frames_in
from .camera_model import Doubts
from .request import WITHOUT_PERSPECTIVE, Request
from .stages import HOPELESS, Choice, Sample


@dataclass(frozen=True)
class Diagnosis:
    sample: Sample
    unknowns: Unknowns
    request: Request
    random: Random

    def pan(self) -> Estimate | None:
        """A moving camera can fit a pan nearly as well, with a false lens and false depths, so look first."""
        may_pan = self.request.camera not in ("tripod", "affine") and self.sample.may_pan
        return self._as_pan(THRESHOLDS.equal_fit) if may_pan else None

    def check_start(self, choice: Choice, doubts: Doubts) -> None:
        """Raise now if the refinement is bound to be in vain. A piece between weak links may still be good."""
        estimate = choice.estimate
        is_in_vain = choice.is_in_vain or not doubts.ambiguity.depth < HOPELESS * THRESHOLDS.depth_uncertainty
        if is_in_vain and not links_of(estimate).is_weak.any():
            errors = uncertainty(estimate, noise_of(estimate, estimate.kept), choice.bends)
            select(choice.whole)  # only all the frames show what persists, which may be the cause
            errors.noise = noise_of(choice.whole, choice.whole.kept)
            self.check(estimate, errors.at_least(doubts.ambiguity), doubts.cost_of_request)

    def check(self, estimate: Estimate, errors: Uncertainty, cost_of_request: float) -> None:
        """Raise unless the estimate can be trusted."""
        unknowns = estimate.unknowns
        if unknowns.at_infinity:
            return self._check_tripod(estimate, errors)
        if is_distorted(estimate, errors) and not cost_of_request:
            raise refusals.distorted(errors.noise.distortion, self.request.camera)
        if misses_tracks(estimate, errors) and not cost_of_request:
            rms = math.sqrt(estimate.variance)
            raise refusals.far_above_noise(rms, rms * math.sqrt(max(1 - errors.noise.slow, 0.0)))
        lacks_focal = unknowns.has_perspective and self.request.lens.focal is None
        is_unfocused = lacks_focal_length(estimate, errors) or (
            lacks_focal and self.request.camera in WITHOUT_PERSPECTIVE
        )
        if errors.depth <= THRESHOLDS.depth_uncertainty and not is_unfocused:
            if self.request.camera == "pinhole" and not unknowns.has_perspective:
                raise refusals.weak_perspective()
            return None
        if cost_of_request:
            raise refusals.ignores_perspective(self.request.camera, errors.depth)
        shows_depth = errors.depth <= THRESHOLDS.depth_uncertainty  # flat ground from above is nearly a pan
        pan = self._as_pan(THRESHOLDS.equal_fit if shows_depth else THRESHOLDS.tripod_misfit, estimate.variance)
        # With an aspect and a zoom, a pan can mimic a plane that tilts.
        if pan and not has(pan.unknowns.shared & ~unknowns.shared, ASPECT):
            raise refusals.turns_on_the_spot()
        if (
            unknowns.picture.is_normalized
            and has(unknowns.unspecified, ASPECT)
            and self._would_pass_with(estimate, ASPECT)
        ):
            raise refusals.normalized_coordinates()
        shows_relief = lacks_focal and relief(estimate) > THRESHOLDS.weak_relief / (10 if shows_depth else 1)
        if shows_relief and self._would_pass_with(estimate, PERSPECTIVE):
            raise refusals.needs_focal_length(_why_unfocused(unknowns, errors))
        factors = self._clearest_factors()
        if factors and refusals.is_degenerate(factors) and not is_plainly_deep(estimate):
            raise refusals.explain(factors, self.request.camera)
        if shows_depth:
            raise refusals.needs_focal_length("the perspective is too weak")
        raise refusals.too_uncertain(errors.depth, estimate.in_view, errors.noise, self.request.camera)

    def check_convergence(self, report: SolveReport) -> None:
        """A refinement that creeps on is usually in a valley that the tracks leave open."""
        if report.converged:
            return
        factors = self._clearest_factors()
        if factors and refusals.is_degenerate(factors):
            raise refusals.explain(factors, self.request.camera)
        raise refusals.does_not_settle(report)

    def no_start(self) -> DegenerateSceneError:
        if self.request.camera not in ("tripod", "affine") and self._as_pan():
            return refusals.turns_on_the_spot()
        if self.unknowns.at_infinity and (noise := self._moving_variance()) < math.inf:
            return refusals.moves_off_the_tripod(THRESHOLDS.plain_miss * self.unknowns.picture.width, math.sqrt(noise))
        factors = self._clearest_factors()
        return refusals.explain(factors, self.request.camera) if factors else refusals.share_too_few_tracks()

    def _check_tripod(self, estimate: Estimate, errors: Uncertainty) -> None:
        noise = max(self._moving_variance(), (THRESHOLDS.least_noise * self.unknowns.picture.width) ** 2)
        if estimate.variance > THRESHOLDS.tripod_misfit * noise:
            raise refusals.moves_off_the_tripod(math.sqrt(estimate.variance), math.sqrt(noise))
        if self.request.lens.focal is None and not (
            errors.bends.turns and errors.bends.focal <= THRESHOLDS.focal_uncertainty**2
        ):
            raise refusals.needs_focal_length("the camera turns too little")

    def _moving_variance(self) -> float:
        """Of the noise, under a camera that may move."""
        for row in self.sample.windows.frames:
            seed = two_view.seeds_of(self.sample.seen, frames_in(row), self.unknowns.under("pinhole"), self.random)[0]
            if seed.exists:
                return seed.estimate.variance
        return math.inf

    def _as_pan(self, misfit: float = THRESHOLDS.tripod_misfit, known: float = math.inf) -> Estimate | None:
        """A tripod's fit, if it has at most `misfit` times a moving camera's variance and does not just stand still.

        `known` is the variance of a moving camera's fit, if there is one already.
        """
        noise = max(min(self._moving_variance(), known), (THRESHOLDS.least_noise * self.unknowns.picture.width) ** 2)
        # One window rules most shots out, and sooner. Its lens is not settled yet, so it is allowed more.
        for frames in [*map(frames_in, self.sample.windows.frames[:1]), self.sample.keys]:
            estimate = first_estimate(
                self.sample.seen, frames, self.unknowns.under("tripod"), self.random, self.sample.windows
            )
            if estimate is None or estimate.cameras.placed.mean() < 0.9 or estimate.variance > 4 * misfit * noise:
                return None
        assert estimate is not None
        try:
            choose_lens(estimate)
        except NothingFitsError:
            return None
        if estimate.variance > misfit * noise:
            return None
        found = None if estimate.unknowns.zooms else evidence(fit_lens(estimate), PERSPECTIVE)
        is_focused = (
            found is None
            or self.request.lens.focal is not None
            or found.error < THRESHOLDS.focal_uncertainty * found.value
        )
        turns = np.ptp(estimate.cameras.rotations[estimate.cameras.placed, 2], axis=0).max() > 0.005
        return estimate if is_focused and turns else None

    def _would_pass_with(self, estimate: Estimate, field: int) -> bool:
        """Whether the depth would be known well enough, were this number of the lens given."""
        estimate = estimate.copy()
        estimate.unknowns = with_given(estimate.unknowns, field)
        try:
            select(estimate)
            bends = bends_of(estimate, estimate, self.random)
        except NothingFitsError:
            return False
        return depth_uncertainty(estimate, noise_of(estimate, estimate.kept), bends) <= THRESHOLDS.depth_uncertainty

    def _clearest_factors(self) -> refusals.AffineFactors | None:
        window = affine.best_window(self.sample.seen, self.sample.keys, self.unknowns, self.random.generator())
        return window and window.factors


def _why_unfocused(unknowns: Unknowns, errors: Uncertainty) -> str:
    if unknowns.is_stabilised:
        return "the picture shifts from frame to frame, as under a stabiliser, or else the scene deforms"
    return "the camera turns too little" if errors.bends.turns else "the camera moves without turning"
