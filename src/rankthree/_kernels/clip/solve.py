"""The loop over short clips with perspective, and each one's stages.

A clip is answered here only if it is plain: one rigid body in depth, one lens whose focal length is clear, and every
frame well placed. Any other is left unsolved, for the refinement that can correct it or explain a refusal.
"""

import math

from ..bundle.noise import Noise
from ..bundle.robust import FIRST_SLACK, SETTLED
from ..dense.space import inverse, trace
from ..projection.camera import PERSPECTIVE
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, section, span, spans_at
from .adjust import adjust_roughly, polish, prepare, weigh_tracks
from .doubts import has_weak_frame, may_hold_a_body
from .job import Doubt, Given, Plan, Results, load, put_cameras, put_tracks
from .lens import Beliefs, choose_lens, free_for_a_start, is_lens_plain
from .points import locate
from .selection import noise_of, select
from .start import place_ends, resect_all
from .state import KEYFRAMES, WEIGHT, first_slots
from .stuck import remove_freezes
from .system import for_slots
from .uncertainty import FIRM, bends_of, judge_parallax, own_errors, shape_of
from .workspace import Workspace

MAX_ROUNDS = 4
SAFETY = 3.0  # how many times the depth's uncertainty must be under its limit


@block_kernel
def solve_clips(
    block: int, blocks: int, plan: Plan, given: Given, widths: Array, memory: Workspace, out: Results, doubts: Array
) -> None:
    """`widths` are those of the pictures."""
    first, last = share(len(doubts), block, blocks)
    for k in range(first, last):
        doubts[k] = _solve(plan, spans_at(given, k), widths[k], spans_at(memory, block), spans_at(out, k))


@step
def _solve(plan: Plan, given: Given, width: float, space: Workspace, out: Results) -> int:
    if not (load(given.xy, span(plan.slots), space.clip) and _start(plan, given.beliefs, width, space)):
        return Doubt.START.value
    variance = _refine(plan, given, width, space, out.by_frame)
    if not variance > 0:
        return Doubt.FIT.value
    doubt = _judge(plan, given.beliefs, width, variance, space, out)
    put_cameras(space.clip, span(plan.slots), given.beliefs, out)
    put_tracks(space.clip, given.xy, span(plan.slots), space.errors, out)
    return doubt


@step
def _start(plan: Plan, beliefs: Beliefs, width: float, space: Workspace) -> bool:
    """The two ends, then the keyframes, which settle the lens and the shape roughly, and then the other frames."""
    clip, keyframes, scratch = space.clip, first_slots(space.clip, KEYFRAMES), space.scratch.by_track[0]
    jobs, miss, jacobian = span(plan.resections), plan.rules.plain_miss * width, space.system.jacobian
    if not place_ends(
        clip, beliefs.usual, miss, span(plan.pose_draws), span(plan.pose_starts), space.two_views, scratch
    ):
        return False
    locate(first_slots(clip, 2))
    resect_all(clip, section(jobs, 0, KEYFRAMES - 2), weigh_tracks(clip, scratch), jacobian)
    locate(keyframes)
    free_for_a_start(beliefs)
    if not adjust_roughly(keyframes, for_slots(space.system, KEYFRAMES), beliefs, space.scratch):
        return False
    resect_all(clip, section(jobs, KEYFRAMES - 2, len(jobs)), weigh_tracks(clip, scratch), jacobian)
    locate(clip)
    return clip.cameras[0, PERSPECTIVE] > 0


@step
def _refine(plan: Plan, given: Given, width: float, space: Workspace, by_frame: Span) -> float:
    """Adjust on the tracks that pass, and test all again, until the choice stands. Gives the variance, or else 0."""
    clip, system, scratch, rules = space.clip, space.system, space.scratch.by_track, plan.rules
    variance, _ = select(clip, weigh_tracks(clip, scratch[0]), FIRST_SLACK, width, rules, scratch)
    removed, still = remove_freezes(clip, given.xy, span(plan.slots), width, rules, space.rows)
    if still:
        return 0.0
    if removed:
        variance, _ = select(clip, variance, FIRST_SLACK, width, rules, scratch)
    for count in range(MAX_ROUNDS):
        if not (variance > (rules.least_noise * width) ** 2 and prepare(clip, system, count == 0)):
            break
        noise, _ = noise_of(clip, span(plan.slots), clip.tracks[WEIGHT], by_frame, scratch)
        choose_lens(system, clip.cameras[0], given.beliefs, _as_independent(variance, noise), rules)
        if not polish(clip, system, given.beliefs, variance, space.scratch.step):
            break
        variance, changed = select(clip, variance, 0.0, width, rules, scratch)
        if changed <= SETTLED:
            return variance
    return 0.0


@inline
def _as_independent(variance: float, noise: Noise) -> float:
    """That of the independent noise which would move the cameras as far."""
    return noise.student * noise.repeats * variance


@step
def _judge(plan: Plan, beliefs: Beliefs, width: float, variance: float, space: Workspace, out: Results) -> int:
    """Gives the `Doubt`, and leaves the uncertainties."""
    clip, scratch, rules, camera = space.clip, space.scratch.by_track, plan.rules, space.clip.cameras[0]
    size = judge_parallax(clip, variance, rules, space.errors, scratch[0])
    noise, mean_variance = noise_of(clip, span(plan.slots), space.errors[FIRM], out.by_frame, scratch)
    if has_weak_frame(clip, span(plan.slots), out.by_frame, variance, rules):
        return Doubt.FRAME.value
    is_distorted = noise.distortion > rules.least_glitch * width / 4  # as by a rolling shutter
    if is_distorted or not is_lens_plain(space.system, camera, beliefs, _as_independent(variance, noise), rules):
        return Doubt.LENS.value
    white = max(variance * (1 - noise.slow), (rules.body_noise * width) ** 2)
    if may_hold_a_body(clip, white, span(plan.body_draws), rules, space.search, scratch[0]):
        return Doubt.BODY.value

    shape, inflated = shape_of(space.errors), noise.shared * _as_independent(mean_variance, noise)
    bends = bends_of(clip, space.system, beliefs, inflated, span(plan.signs), shape, space.errors, space.scratch.step)
    scatter = own_errors(clip, variance, noise, space.errors, out.point_errors) / shape.points / trace(shape.scatter)
    depth, focal = math.sqrt(max(bends.shape + scatter, bends.turn / max(bends.tilt, 0.25))), math.sqrt(bends.focal)
    out.uncertainty[0], out.uncertainty[1], thickness = depth, focal, 1 / math.sqrt(trace(inverse(shape.scatter)))
    is_deep = size * camera[PERSPECTIVE] > rules.weak_relief and thickness > rules.hinge_thickness * size
    is_linear = focal < rules.linear_focal and bends.tilt > rules.linear_tilt * bends.turn
    return Doubt.NONE.value if is_deep and is_linear and SAFETY * depth < rules.depth_uncertainty else Doubt.DEPTH.value
