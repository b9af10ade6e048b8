"""The stages that solve one rigid body: sample, start, choose, adjust, judge.

Each is compiled, and says whether its outcome is *plain*. A batch calls them one after the other, and passes on a clip
that is not. `refined.py` calls the same ones, and deals with each doubt between them.
"""

import copy
import math

import numpy as np

from .._kernels.dense.random import Random
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import give_up, routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Ints, struct
from ..bundle.tally import Residuals, residual_sums
from ..camera.cameras import placed_frames
from ..camera.fields import ASPECT, CENTER, K1, PERSPECTIVE, PLACED, field_set, has
from ..camera.lenses import MODEL_NAMES
from ..judge.bootstrap import FEW_TRACKS, Bends, bends_of, under_noise
from ..judge.constraints import agrees_with_focal_length, set_focal_length, take_focal_length
from ..judge.lens_choice import choose_lens
from ..judge.links import Links, links_of
from ..judge.noise import noise_from, noise_of
from ..judge.selection import LOSS_WIDTH, Selection, refine, refine_roughly, select
from ..judge.still import Motion, fit_the_scene, moving, thawed
from ..judge.uncertainty import Uncertainty, drop_loose_points, uncertainty
from ..scene.estimate import Estimate, copy_of
from ..scene.observations import ByFrame, is_same
from ..scene.report import SolveReport
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, with_lens_model
from ..start.choice import deep_start, is_plainly_deep
from ..start.growth import add_frames, grow
from ..start.keyframes import keyframes, thinned
from ..start.regrowth import is_wide_pan
from ..start.rivals import is_in_doubt, is_on_rails
from ..start.windows import Windows, homography_share, windows_of

SMALL = 20_000  # observations, up to which all the frames cost little more than the keyframes
QUOTA = 140  # tracks of each keyframe that the start of a larger problem uses
ENOUGH_KEYFRAMES, ENOUGH_OBSERVATIONS = 30, 800  # to choose the lens on
TOLERANCE = 1e-4
UNUSUAL_FIELDS = field_set(ASPECT, *CENTER)
FISHEYE_CODE = MODEL_NAMES.index("fisheye")
MOST_GAIN = 3.0  # in the focal length's precision over a start's. More is feigned by points that fit a pause's noise
HOPELESS = 3.0  # times the limit: an uncertainty of the keyframes that all the frames could not bring under it


@struct
class Body:
    """What its `motion` suspects stays out of `seen`, until the cameras explain it."""

    motion: Motion
    seen: ByFrame
    order: Ints  # of the frames


@struct
class Sample:
    """What a start rests on."""

    seen: ByFrame
    keys: Ints
    windows: Windows

    @property
    def may_pan(self) -> bool:
        return homography_share(self.windows, THRESHOLDS.pan_parallax) == 1


@struct
class Choice:
    """A start with its camera model and its lens."""

    estimate: Estimate
    body: Body  # with the frozen observations that it explains
    whole: Estimate  # on all of that, with cameras that are only resected
    bends: Bends
    is_plain: bool = False

    @property
    def is_in_vain(self) -> bool:
        """Whether refining all the frames is bound to be."""
        is_hopeful = math.sqrt(self.bends.shape) < HOPELESS * THRESHOLDS.depth_uncertainty
        return not is_hopeful or is_on_rails(self.estimate, self.bends)


@struct
class Adjusted:
    estimate: Estimate
    selection: Selection
    report: SolveReport
    links: Links


@struct
class Judged:
    residuals: Residuals
    errors: Uncertainty


@routine
def sample_of(body: Body, unknowns: Unknowns) -> Sample:
    seen, keys = body.seen, body.order
    if unknowns.pose.is_metric:
        keys = keyframes(seen, body.order, unknowns.picture.width)
        seen = on_keyframes(seen, keys)
    return Sample(seen, keys, windows_of(seen, keys))


@routine
def on_keyframes(seen: ByFrame, keys: Ints) -> ByFrame:
    return thinned(seen, keys, QUOTA if len(seen.track) > SMALL else SMALL)


@routine
def with_best_lens_model(sample: Sample, start: Estimate, random: Random) -> Estimate:
    """A start whose distortion is strong is made again through a fisheye, which is kept if it fits clearly better."""
    unknowns, camera = start.unknowns, start.cameras.table[0]
    at_the_side = camera[K1] * (camera[PERSPECTIVE] * unknowns.picture.width / 2) ** 2
    if unknowns.at_infinity or not (unknowns.prior.may_be_fisheye and abs(at_the_side) > THRESHOLDS.strong_distortion):
        return start
    rival = deep_start(sample.seen, sample.keys, sample.windows, with_lens_model(unknowns, FISHEYE_CODE), random)
    is_whole = rival.is_plain and rival.grown.cameras.count_placed >= start.cameras.count_placed
    return rival.grown if is_whole and rival.grown.variance < THRESHOLDS.fisheye_fit * start.variance else start


@routine
def complete_start(body: Body, start: Estimate) -> tuple[Body, Estimate]:
    """On the frames that the lens is to be chosen on, and with the still tracks if it explains them."""
    motion = body.motion
    if count_true(motion.still) and fit_the_scene(motion, start):
        motion = copy.copy(motion)
        motion.still = zeros(len(motion.still), np.bool_)
        body = Body(motion, moving(motion), body.order)
    stride = _stride(body.seen, start)
    if stride == body.seen.frames:
        return body, start
    frames = _with_frames_between(body, start.frames, stride)
    estimate = on_all_frames(start, body.seen if stride == 1 else on_keyframes(body.seen, frames), frames)
    refine_roughly(estimate)
    return body, estimate


@compact
def _stride(seen: ByFrame, start: Estimate) -> int:
    """How far apart those frames may be. The keyframes serve if they hold together, and tell enough of the lens."""
    unknowns, placed = start.unknowns, start.cameras.count_placed
    if not (unknowns.pose.is_metric and (2 * placed > len(start.frames) or placed >= ENOUGH_KEYFRAMES)):
        return 1
    if len(seen.track) > SMALL:
        return seen.frames
    if not (unknowns.picture.is_known and unknowns.has_perspective):
        return 1
    return seen.frames if is_plainly_deep(start) else max(len(seen.track) // ENOUGH_OBSERVATIONS, 1)


@compact
def _with_frames_between(body: Body, keys: Span, stride: int) -> Span:
    is_key, frames, count, skipped = zeros(body.seen.frames, np.bool_), copied(body.order), 0, 0
    for frame in keys:
        is_key[frame] = True
    for frame in body.order:
        skipped += 1
        if is_key[frame] or skipped == stride:
            frames[count] = frame
            count += 1
            skipped = 0
    return frames[:count]


@routine
def may_be_flat(sample: Sample, start: Estimate) -> bool:
    """Whether a homography explains nearly every window, so that the start may be the wrong one of several.

    Distortion or a little parallax can hide that. The wrong start then leaves residuals that persist, though in a wide
    pan they may be faint.
    """
    if homography_share(sample.windows, THRESHOLDS.flat_parallax) > 0.75 or is_wide_pan(start):
        return True
    return homography_share(sample.windows, THRESHOLDS.pan_parallax) > 0.5 and noise_of(start, start.kept).slow > 0.5


@routine
def choose(body: Body, start: Estimate, is_flat: bool, random: Random) -> Choice:
    """The lens. It is plain if no rival fit is called for, and the tracks show any given focal length.

    Between keyframes, an error that persists looks like noise. So if they admit what few lenses have, all the frames
    tell the start its white variance, and the choice is made again.
    """
    choice = _with_lens_chosen(body, copy_of(start), is_flat, random)
    unknowns, is_sample = choice.estimate.unknowns, len(start.frames) < len(choice.whole.frames)
    if not (is_sample and (unknowns.shared & UNUSUAL_FIELDS or unknowns.private)):
        return choice
    select(choice.whole)
    start.white_variance = choice.whole.variance * (1 - noise_of(choice.whole, choice.whole.kept).slow)
    return _with_lens_chosen(body, copy_of(start), is_flat, random)


@routine
def _with_lens_chosen(body: Body, estimate: Estimate, is_flat: bool, random: Random) -> Choice:
    choose_lens(estimate)
    if not estimate.unknowns.has_given_focal:
        choice = choice_of(body, estimate, random)
        choice.is_plain = not is_in_doubt(estimate, choice.bends, is_flat)
        return choice
    is_plain = not is_in_doubt(estimate, bends_of(estimate, estimate, random), is_flat)
    is_plain = is_plain and agrees_with_focal_length(estimate)
    if is_plain:
        take_focal_length(estimate)
        select(estimate)
    choice = choice_of(body, estimate, random)
    choice.is_plain = is_plain
    return choice


@routine
def choice_of(body: Body, estimate: Estimate, random: Random) -> Choice:
    body, whole = with_all_views(body, estimate)
    return Choice(estimate, body, whole, bends_of(estimate, whole, random))


@routine
def with_all_views(body: Body, start: Estimate) -> tuple[Body, Estimate]:
    """Of every frame, and with the frozen ones that the start explains."""
    if count_true(body.motion.frozen) > count_true(body.motion.refuted):
        motion = thawed(body.motion, start)
        if count_true(motion.frozen) < count_true(body.motion.frozen):
            body = Body(motion, moving(motion), body.order)
    return body, on_all_frames(start, body.seen, body.order)


@routine
def on_all_frames(start: Estimate, seen: ByFrame, order: Ints) -> Estimate:
    if is_same(start.seen, seen) and len(start.frames) == len(order):
        return start
    estimate, unknowns = add_frames(start, seen, order), start.unknowns
    if estimate.cameras.count_placed < len(order) and unknowns.has_perspective:
        grow(estimate)
    if has(unknowns.given, PERSPECTIVE):
        set_focal_length(estimate)
    return estimate


@routine
def adjust_all(estimate: Estimate, slow: float, robust: bool) -> Adjusted:
    """`slow` is the share of the noise that persists. Drifting tracks differ widely, and the worse count less."""
    count, loss_width = len(estimate.seen.track), math.inf
    if robust and slow > 0 and count >= FEW_TRACKS * len(estimate.frames):
        loss_width = LOSS_WIDTH / slow
    # Few tracks leave bends that cost little, so a small problem goes on to a third of a standard error.
    tolerance = min(TOLERANCE, 0.05 / count) if count <= SMALL else TOLERANCE
    selection, report = refine(estimate, tolerance, robust, loss_width)
    return Adjusted(estimate, selection, report, links_of(estimate))


@routine
def covers(start: Estimate, whole: Estimate) -> bool:
    """Whether the start's bends stand for the whole: nearly all of its frames are placed in both or in neither."""
    is_placed, differing = zeros(whole.seen.frames, np.bool_), 0
    for place in placed_frames(whole.cameras):
        is_placed[whole.frames[place]] = True
    for place, frame in enumerate(start.frames):
        differing += is_placed[frame] != (start.cameras.table[place, PLACED] > 0)
    return differing <= len(start.frames) // 20


@routine
def judge(adjusted: Adjusted, bends: Bends, robust: bool, random: Random) -> Judged:
    """The start's `bends` are found anew if they may decide the verdict, or cheaply sharpen it."""
    estimate, selection, scale_error = adjusted.estimate, adjusted.selection, adjusted.links.error
    if count_true(estimate.firm) < THRESHOLDS.frame_points:
        give_up()
    residuals = residual_sums(estimate, selection.used)
    noise = noise_from(estimate, selection.used, residuals)
    has_trend = bends.trend > 0  # which an error that persists between keyframes can feign
    bends = under_noise(bends, noise, estimate)
    limit = THRESHOLDS.depth_uncertainty / (3 if estimate.tiles.observations <= SMALL else 1.25)
    if max(bends.shape, bends.turn) > limit**2 or not bends.turns:
        anew = bends_of(estimate, estimate, random)
        if has_trend or not (bends.turns and MOST_GAIN**2 * anew.focal < bends.focal):
            bends = anew
    errors = uncertainty(estimate, noise, bends, scale_error)
    is_loose = robust and errors.depth > THRESHOLDS.depth_uncertainty
    if is_loose and drop_loose_points(estimate, selection.status, errors, scale_error):
        return Judged(residual_sums(estimate, selection.used), uncertainty(estimate, noise, bends, scale_error))
    return Judged(residuals, errors)
