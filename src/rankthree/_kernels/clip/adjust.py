"""Levenberg–Marquardt on a clip's cameras, with the points always the best for them."""

import math
from typing import NamedTuple

from ..bundle.move import look_at_spread, move_camera
from ..bundle.robust import LOSS_WIDTH, ROUGH_TOLERANCE
from ..dense.blocks import solve_upper
from ..dense.order import median
from ..dense.vectors import dot, rescale
from ..runtime.jit import inline, step
from ..runtime.span import Span, flattened, section
from .lens import Beliefs, lens_step, stiffness
from .points import improve
from .state import LENS_UNKNOWNS, POSE_UNKNOWNS, SQUARES, WEIGHT, Clip, freedom_of
from .system import System, add_damping, factor_poses, linearize, solve_right_side

ROUGH_STEPS = 25
FINAL_STEPS, FINAL_TOLERANCE = 16, 0.03  # the latter in variances: a sixth of a standard error
LIGHT_DAMPING, MOST_DAMPING = 1e-6, 1.0


class Scratch(NamedTuple):
    step: Span
    cameras: Span  # as they were before it
    tracks: Span
    by_track: Span  # (rows, tracks), for any use


@step
def weigh_tracks(clip: Clip, scratch: Span) -> float:
    """By Cauchy's loss on each one's variance, which bad tracks cannot pull far. Gives the typical variance."""
    tracks, count = clip.tracks, 0
    for p in range(tracks.shape[1]):
        scratch[count] = tracks[SQUARES, p] / freedom_of(tracks, p)
        count += freedom_of(tracks, p) > 0
    variance = median(section(scratch, 0, count))
    for p in range(tracks.shape[1]):
        scale = LOSS_WIDTH * variance * freedom_of(tracks, p)
        tracks[WEIGHT, p] = scale / (scale + tracks[SQUARES, p]) if scale > 0 else 0.0
    return variance


@step
def adjust_roughly(clip: Clip, system: System, beliefs: Beliefs, scratch: Scratch) -> bool:
    """Under the loss of `weigh_tracks`. False if it does not converge."""
    damping = 0.0
    for _ in range(ROUGH_STEPS):
        variance = weigh_tracks(clip, scratch.by_track[0])
        cost = _cost(clip, beliefs, variance)
        linearize(clip, system, True)
        add_damping(system, damping)
        while True:
            gain = _try_step(clip, system, beliefs, variance, cost, scratch)
            if gain > 0:
                break
            if damping > MOST_DAMPING:
                return False
            more = max(9 * damping, LIGHT_DAMPING)
            add_damping(system, more)
            damping += more
        if gain < ROUGH_TOLERANCE * cost and damping <= LIGHT_DAMPING:
            return True
        damping = damping / 10 if damping > LIGHT_DAMPING / 100 else 0.0
    return False


@inline
def _try_step(clip: Clip, system: System, beliefs: Beliefs, variance: float, cost: float, scratch: Scratch) -> float:
    """Gives the gain of a step, which is taken back if there is none."""
    if not factor_poses(system):
        return 0.0
    solve_right_side(clip, system)
    _find_step(clip, system, beliefs, variance, scratch.step)
    cameras, tracks = flattened(clip.cameras), flattened(clip.tracks)
    rescale(section(flattened(scratch.cameras), 0, len(cameras)), 1.0, cameras)
    rescale(flattened(scratch.tracks), 1.0, tracks)
    _take_step(clip, scratch.step)
    gain = cost - _cost(clip, beliefs, variance)
    if not gain > 0:
        rescale(cameras, 1.0, flattened(scratch.cameras))
        rescale(tracks, 1.0, flattened(scratch.tracks))
    return gain


@step
def polish(clip: Clip, system: System, beliefs: Beliefs, variance: float, change: Span) -> bool:
    """Least squares from nearby, where the right side has been solved. False if it does not converge.

    A factor costs as much as five steps, so it is kept while each step foresees under a quarter of the last one's gain.
    """
    last = math.inf
    for _ in range(FINAL_STEPS):
        foreseen = abs(_find_step(clip, system, beliefs, variance, change))
        if foreseen < FINAL_TOLERANCE * variance:
            return True
        is_stale, last = foreseen > last / 4, math.inf
        if not is_stale:
            _take_step(clip, change)
            last = foreseen
        if not prepare(clip, system, is_stale):
            return False
    return False


@step
def prepare(clip: Clip, system: System, with_factor: bool) -> bool:
    """Linearize, and solve the right side. False if the matrix is not positive definite."""
    linearize(clip, system, with_factor)
    if with_factor and not factor_poses(system):
        return False
    solve_right_side(clip, system)
    return True


@step
def _find_step(clip: Clip, system: System, beliefs: Beliefs, variance: float, out: Span) -> float:
    """Gives the gain that it foresees."""
    poses, size = len(system.pivots), len(system.right)
    rescale(section(out, 0, poses), 1.0, system.right)
    gain = dot(section(out, 0, poses), section(out, 0, poses))
    gain += lens_step(system, clip.cameras[0], beliefs, variance, section(out, poses, size))
    solve_upper(system.lower, system.pivots, section(out, 0, size))
    return gain


@step
def _take_step(clip: Clip, change: Span) -> None:
    spread, poses = look_at_spread(clip.cameras), POSE_UNKNOWNS * len(clip.cameras)
    for slot in range(len(clip.cameras)):
        own = section(change, POSE_UNKNOWNS * slot, POSE_UNKNOWNS * (slot + 1))
        move_camera(clip.cameras[slot], section(change, poses, poses + LENS_UNKNOWNS), own, spread)
    improve(clip)


@step
def _cost(clip: Clip, beliefs: Beliefs, variance: float) -> float:
    total = 0.0
    for p in range(clip.tracks.shape[1]):
        scale = LOSS_WIDTH * variance * freedom_of(clip.tracks, p)
        if scale > 0:
            total += scale * math.log(1 + clip.tracks[SQUARES, p] / scale)
    for field in range(LENS_UNKNOWNS):
        total += stiffness(beliefs, field, variance) * (clip.cameras[0, field] - beliefs.usual[field]) ** 2
    return total
