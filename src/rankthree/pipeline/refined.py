"""The route for gaps, bad tracks and perspective: the compiled stages, and what is done where one is in doubt."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.dense.random import Random
from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import NothingFitsError
from .._kernels.status import TrackStatus
from ..affine.restarts import best_of_restarts
from ..bundle.adjust import cost_of
from ..bundle.tally import Residuals, residual_sums
from ..camera.poses import SCALED
from ..judge import refusals
from ..judge.bootstrap import Bends, bends_of
from ..judge.constraints import drop_perspective
from ..judge.noise import persistent_cost
from ..judge.private_fields import ZOOM, is_worth_freeing, may_hide_zoom
from ..judge.readout import is_called_for
from ..judge.selection import Selection, refine, select
from ..judge.still import Motion, moving
from ..judge.uncertainty import Errors, Uncertainty
from ..judge.verdict import lacks_focal_length
from ..scene.estimate import Estimate, change_model
from ..scene.labels import runs_of
from ..scene.observations import is_same
from ..scene.picture import Picture
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..start.choice import first_estimate, is_plainly_deep, relief
from ..start.hinges import without_hinges
from ..start.keyframes import frame_order
from ..start.regrowth import regrown
from . import stages
from .camera_model import Doubts, settle_camera_model
from .diagnosis import Diagnosis
from .lenses import with_lenses
from .loops import start_along_the_order
from .readout import choose_with_readout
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
        self.report, self.random, seen = report, Random.seeded(request.seed), moving(motion)
        self.body = Body(motion, seen, frame_order(seen, picture.width, self.random))
        is_ordered = bool((np.diff(self.body.order) > 0).all())
        self.request = request if is_ordered else request.with_global_shutter()
        self.unknowns = self.request.unknowns(picture)
        self.sample = stages.sample_of(self.body, self.unknowns)
        self.estimate: Estimate | None = None
        self._diagnosis = Diagnosis(self.sample, self.unknowns, request, self.random)
        self._outcome: Refined | Exception | None = None

    @property
    def is_solved(self) -> bool:
        return isinstance(self._outcome, Refined)

    def result(self) -> Refined:
        if self._outcome is None:
            try:
                self._outcome = self._run()
            except refusals.REFUSALS as error:
                self._outcome = error
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def keep_only(self, tracks: Array) -> None:
        """Report no point for the others of a mask. They are too few to move the cameras."""
        estimate, selection, _, errors, motion = self.result()
        selection.status[selection.used & ~tracks[estimate.tracks]] = TrackStatus.OUTLIER
        self._outcome = Refined(estimate, selection, residual_sums(estimate, selection.used), errors, motion)

    def best_fit(self) -> Refined | None:
        """After a refusal, that last fit on all the frames, with no claim to any precision."""
        if self.estimate is None:
            return None
        try:
            estimate = stages.on_all_frames(self.estimate, self.body.seen, self.body.order).copy()
            if not estimate.cameras.perspective.any() and estimate.unknowns.has_perspective:
                change_model(estimate, SCALED)  # an endless lens is none
            selection = select(estimate, robust=False)
        except NothingFitsError:
            return None
        is_ahead = estimate.unknowns.at_infinity | (estimate.points.position[:, 3] > 0)
        selection.status[selection.used & ~is_ahead] = TrackStatus.NO_PARALLAX
        return Refined(estimate, selection, residual_sums(estimate, selection.used), None, self.body.motion)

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
            if self.request.expects_perspective and may_hide_zoom(start) and (zoom := self._as_a_zoom(start)):
                return zoom
            choice, doubts = self._choose(start)
            adjusted, bends = self._adjust(choice)
            return self._judge(adjusted, bends, doubts)
        except NothingFitsError:
            self.estimate = None
            raise self._diagnosis.no_start() from None

    def _start(self) -> Estimate:
        self.report("first cameras", 0.1)
        may_loop = self.request.robust and self.unknowns.pose.is_metric
        estimate: Estimate | None
        if may_loop and (found := start_along_the_order(self.body, self.sample, self.unknowns, self.random)):
            self.body, self.sample, estimate = found
        else:
            estimate = first_estimate(
                self.sample.seen, self.sample.keys, self.unknowns, self.random, self.sample.windows
            )
            estimate = estimate and regrown(estimate, self.random)
        sample, seen = self.sample, self.body.seen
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
        self.body, estimate = stages.complete_start(self.body, estimate)
        return estimate

    def _as_a_zoom(self, start: Estimate) -> Refined | None:
        """The result with a focal length for each frame from the seed on, if that explains what the start does not."""
        request = self.request._replace(lens=replace(self.request.lens, zoom=True))
        rival = Refinement(self.body.motion, self.unknowns.picture, request, self.report)
        try:
            zoom = rival.result()
        except refusals.REFUSALS:
            return None
        gain = cost_of(start) * (1 - zoom.estimate.variance / start.variance)
        drift_left = persistent_cost(zoom.estimate)
        if not (is_plainly_deep(zoom.estimate) and is_worth_freeing(start, ZOOM, gain, drift_left)):
            return None
        self.body, self.estimate = rival.body, rival.estimate
        return zoom

    def _choose(self, start: Estimate) -> tuple[Choice, Doubts]:
        self.report("choosing the lens", 0.3)
        self.estimate, raw, request = start, self.body, self.request
        for _ in range(2):  # a rival that wins may call for another readout
            choice, is_flat = choose_with_readout(
                raw, self.body, self.sample, self.estimate, request.lens.readout, self.random
            )
            self.body, self.estimate = choice.body, choice.estimate
            settled, doubts = settle_camera_model(choice, request, is_flat, self.random)
            has_changed, choice = settled is not choice, settled
            self.body, self.estimate = choice.body, choice.estimate
            if (
                not has_changed
                or self.estimate.unknowns.given
                or not is_called_for(self.estimate, choice.bends.readout)
            ):
                break
        self._diagnosis.check_start(choice, doubts)
        return choice, doubts

    def _adjust(self, choice: Choice) -> tuple[Adjusted, Bends]:
        self.report("refining", 0.5)
        estimate, robust = choice.whole, self.request.robust
        if self.request.lens_of_frame is not None:
            estimate = with_lenses(estimate, self.request.lens_of_frame)
        adjusted = stages.adjust_all(estimate, choice.bends.slow, robust)
        if (piece := _held_together(adjusted)) is not None:
            adjusted = stages.adjust_all(piece, choice.bends.slow, robust)
        is_as_chosen = estimate is choice.whole and stages.covers(choice.estimate, adjusted.estimate)
        self.estimate = estimate = adjusted.estimate
        return adjusted, choice.bends if is_as_chosen else bends_of(estimate, estimate, self.random)

    def _judge(self, adjusted: Adjusted, bends: Bends, doubts: Doubts) -> Refined:
        self.report("judging the result", 0.8)
        estimate, selection = adjusted.estimate, adjusted.selection
        judged = stages.judge(adjusted, bends, self.request.robust, self.random)
        errors = judged.errors.at_least(doubts.errors)
        if _has_stray_perspective(estimate, errors):
            return self._without_perspective(estimate, errors)
        self._diagnosis.check(estimate, errors, doubts.cost_of_request)
        self._diagnosis.check_convergence(adjusted.report)
        return Refined(estimate, selection, judged.residuals, errors, self.body.motion)

    def _without_perspective(self, estimate: Estimate, errors: Uncertainty) -> Refined:
        flat, change = drop_perspective(estimate, self.request.first_model)
        adjusted = stages.adjust_all(flat, errors.noise.slow, self.request.robust)
        self.estimate = flat = adjusted.estimate
        return self._judge(adjusted, bends_of(flat, flat, self.random), Doubts(Errors(depth=change)))

    def _finish_affine(self, start: Estimate) -> Refined:
        self.body, start = stages.with_all_views(self.body, start)
        noise = math.sqrt(start.variance)
        select(start, self.request.robust)
        estimate = best_of_restarts(start, noise, self.random.generator(), self.report)
        selection, outcome = refine(estimate, AFFINE_TOLERANCE, self.request.robust)
        refusals.check_convergence(outcome)
        return Refined(estimate, selection, residual_sums(estimate, selection.used), None, self.body.motion)


def _has_stray_perspective(estimate: Estimate, errors: Uncertainty) -> bool:
    """Whether it is too weak to tell a focal length, and to matter. A precise tracker's bias can feign as much."""
    if estimate.unknowns.at_infinity or estimate.unknowns.zooms:
        return False
    is_open = lacks_focal_length(estimate, errors) and errors.bends.turns
    return is_open and relief(estimate) < THRESHOLDS.weak_relief / 3


def _held_together(adjusted: Adjusted) -> Estimate | None:
    """The largest piece between weak links, which are cut in their middles. None if the whole holds."""
    if not adjusted.estimate.unknowns.has_perspective:
        return without_hinges(adjusted.estimate)
    if not adjusted.links.is_weak.any():
        return None
    piece = adjusted.estimate.copy()
    piece_of = runs_of(adjusted.links.is_weak).mean(axis=1).searchsorted(np.arange(len(piece.frames)))
    sizes = np.bincount(piece_of, piece.cameras.placed & ~adjusted.links.is_weak)
    piece.cameras.mark(piece_of != sizes.argmax(), False)
    return piece
