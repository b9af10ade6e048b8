"""The route for gaps, bad tracks and perspective: the compiled stages, and what is done where one is in doubt."""

import math
from dataclasses import replace
from typing import NamedTuple

from .._kernels.dense.random import Random
from .._kernels.runtime.routines import NothingFitsError
from ..affine.restarts import best_of_restarts
from ..bundle.tally import Residuals, residual_sums
from ..judge import refusals
from ..judge.bootstrap import bends_of
from ..judge.selection import Selection, refine, select
from ..judge.still import Motion, moving
from ..judge.uncertainty import Uncertainty
from ..scene.estimate import Estimate
from ..scene.observations import is_same
from ..scene.picture import Picture
from ..scene.report import Progress
from ..start.choice import first_estimate
from ..start.hinges import without_hinges
from ..start.keyframes import frame_order
from . import stages
from .camera_model import settle_camera_model
from .diagnosis import Diagnosis
from .request import Request
from .stages import Adjusted, Body, Choice

AFFINE_TOLERANCE = 1e-9  # affine fits creep along flat valleys


class Refined(NamedTuple):
    estimate: Estimate
    selection: Selection
    residuals: Residuals
    errors: Uncertainty | None  # none for affine cameras
    motion: Motion  # with the suspicions that remain


class Refinement:
    """After `result`, be it a refusal, `estimate` is the last fit that there was."""

    def __init__(self, motion: Motion, picture: Picture, request: Request, report: Progress) -> None:
        self.request, self.report, self.random = request, report, Random.seeded(request.seed)
        self.unknowns, seen = request.unknowns(picture), moving(motion)
        self.body = Body(motion, seen, frame_order(seen, picture.width, self.random))
        self.sample = stages.sample_of(self.body, self.unknowns)
        self.estimate: Estimate | None = None
        self._diagnosis = Diagnosis(self.sample, self.unknowns, request, self.random)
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
        if not len(self.body.seen.track):
            raise refusals.share_too_few_tracks()
        if (pan := self._diagnosis.pan()) is not None:
            self.estimate = pan
            raise refusals.turns_on_the_spot()
        try:
            start = self._start()
            if not self.unknowns.pose.is_metric:
                return self._finish_affine(start)
            choice = self._choose(start)
            choice, adjusted = self._adjust(choice)
            return self._judge(choice, adjusted)
        except NothingFitsError:
            self.estimate = None
            raise self._diagnosis.no_start() from None

    def _start(self) -> Estimate:
        self.report("first cameras", 0.1)
        sample, seen = self.sample, self.body.seen
        estimate = first_estimate(sample.seen, sample.keys, self.unknowns, self.random, sample.windows)
        if estimate is not None:
            estimate = stages.with_best_lens_model(sample, estimate, self.random)
        is_whole = estimate is not None and bool(estimate.cameras.placed.all())
        if estimate is None:
            tries_all_frames = len(seen.track) <= stages.SMALL
        else:  # cameras without perspective grow only through an affine start, which guards their mirror
            tries_all_frames = not (is_whole or estimate.unknowns.has_perspective or is_same(estimate.seen, seen))
        if tries_all_frames:
            estimate = first_estimate(seen, self.body.order, self.unknowns, self.random) or estimate
        if estimate is None:
            raise NothingFitsError
        self.body, estimate = stages.complete_start(self.body, estimate, is_whole)
        return estimate

    def _choose(self, start: Estimate) -> Choice:
        self.report("choosing the lens", 0.3)
        self.estimate = start
        is_flat = stages.may_be_flat(self.sample, start)
        choice = stages.choose(start, is_flat, self.random)
        choice = settle_camera_model(choice, self.request, is_flat, self.random)
        self.estimate = choice.estimate
        self._diagnosis.check_start(choice)
        return choice

    def _adjust(self, choice: Choice) -> tuple[Choice, Adjusted]:
        self.report("refining", 0.5)
        adjusted = stages.adjust_all(self.body, choice.estimate, self.request.robust)
        if not adjusted.estimate.unknowns.has_perspective and (joined := without_hinges(adjusted.estimate)):
            adjusted = stages.adjust_all(adjusted.body, joined, self.request.robust)
            choice = replace(choice, bends=bends_of(adjusted.estimate, self.random))
        self.body, self.estimate = adjusted.body, adjusted.estimate
        return choice, adjusted

    def _judge(self, choice: Choice, adjusted: Adjusted) -> Refined:
        self.report("judging the result", 0.8)
        estimate, selection = adjusted.estimate, adjusted.selection
        judged = stages.judge(estimate, selection, choice.bends, self.random)
        errors = judged.errors.at_least(choice.ambiguity, choice.cost_of_request)
        self._diagnosis.check(estimate, errors, choice.cost_of_request)
        self._diagnosis.check_convergence(adjusted.report)
        return Refined(estimate, selection, judged.residuals, errors, self.body.motion)

    def _finish_affine(self, start: Estimate) -> Refined:
        self.body, start = stages.with_all_views(self.body, start)
        noise = math.sqrt(start.variance)
        select(start, self.request.robust)
        estimate = best_of_restarts(start, noise, self.random.generator(), self.report)
        selection, outcome = refine(estimate, AFFINE_TOLERANCE, self.request.robust)
        refusals.check_convergence(outcome)
        return Refined(estimate, selection, residual_sums(estimate, selection.used), None, self.body.motion)
