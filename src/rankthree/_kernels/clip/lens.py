"""The lens's part of a step, and which of its numbers the tracks call for."""

import math
from typing import NamedTuple

from ..dense.cholesky import back_substitute, cholesky
from ..projection.camera import K1, PERSPECTIVE
from ..runtime.jit import inline, step
from ..runtime.span import Span, local_zeros
from .state import SHARED_UNKNOWNS, Rules
from .system import HELD, System

RIGHT, UNIT, COLUMNS = range(SHARED_UNKNOWNS, SHARED_UNKNOWNS + 3)  # beside the matrix


class Beliefs(NamedTuple):
    """For each shared unknown. The first three are as in `Unknowns`."""

    usual: Span
    leeway: Span
    allowance: Span
    score: Span  # the standard errors by which it must differ from its usual value, to be free
    offset: Span  # and the least such difference
    is_free: Span


@inline
def stiffness(beliefs: Beliefs, field: int, variance: float) -> float:
    """Of the prior of a free number."""
    return variance / beliefs.leeway[field] ** 2 if beliefs.is_free[field] else 0.0


@step
def factor_lens(system: System, camera: Span, beliefs: Beliefs, variance: float, allowing: bool, out: Span) -> None:
    """Cholesky's R of the lens's system with its priors, and beside that the right side, solved with Rᵀ.

    A number that is not free is pulled to its usual value, or if `allowing`, only held by its allowance.
    """
    poses = len(system.pivots)
    for i in range(SHARED_UNKNOWNS):
        for j in range(i, SHARED_UNKNOWNS):
            out[i, j] = system.lens[j, i]
        prior = stiffness(beliefs, i, variance) if beliefs.is_free[i] else HELD * system.matrix[poses + i, poses + i]
        if allowing and not beliefs.is_free[i]:
            prior = min(prior, variance / beliefs.allowance[i] ** 2)
        out[i, i] += prior
        out[i, RIGHT] = system.right[poses + i] - prior * (camera[i] - beliefs.usual[i])
    cholesky(out, SHARED_UNKNOWNS)


@step
def lens_step(system: System, camera: Span, beliefs: Beliefs, variance: float, out: Span) -> float:
    """Gives the gain that it foresees. That is negative if a number has just come to be held."""
    factor, poses, gain = local_zeros(SHARED_UNKNOWNS, COLUMNS), len(system.pivots), 0.0
    factor_lens(system, camera, beliefs, variance, False, factor)
    back_substitute(factor, RIGHT, out)
    for i in range(SHARED_UNKNOWNS):
        offset = camera[i] - beliefs.usual[i]
        gain += 2 * out[i] * system.right[poses + i] - stiffness(beliefs, i, variance) * out[i] * (out[i] + 2 * offset)
        for j in range(SHARED_UNKNOWNS):
            gain -= out[i] * system.lens[max(i, j), min(i, j)] * out[j]
    return gain


@step
def _evidence(system: System, camera: Span, beliefs: Beliefs, variance: float, field: int) -> tuple[bool, float]:
    """Whether a number is called for, and its standard error, were it free."""
    factor = local_zeros(SHARED_UNKNOWNS, COLUMNS)
    change = local_zeros(SHARED_UNKNOWNS)
    was_free = beliefs.is_free[field]
    factor[field, UNIT], beliefs.is_free[field] = 1.0, 1.0
    factor_lens(system, camera, beliefs, variance, False, factor)
    beliefs.is_free[field] = was_free
    back_substitute(factor, RIGHT, change)
    offset = abs(camera[field] + change[field] - beliefs.usual[field])
    back_substitute(factor, UNIT, change)
    error = math.sqrt(variance * change[field])
    return offset >= max(beliefs.score[field] * error, beliefs.offset[field]), error


@inline
def free_for_a_start(beliefs: Beliefs) -> None:
    """Even a given focal length is free in it, so that a wrong one can be told."""
    for field in range(SHARED_UNKNOWNS):
        beliefs.is_free[field] = field <= K1 and beliefs.leeway[field] > 0


@step
def choose_lens(system: System, camera: Span, beliefs: Beliefs, variance: float, rules: Rules) -> None:
    """Among the numbers that are often free. Each is tested with the others free too, unless they have been dropped."""
    for field in range(SHARED_UNKNOWNS):
        beliefs.is_free[field] = beliefs.leeway[field] > 0 and beliefs.score[field] < rules.lens_score
    for field in range(SHARED_UNKNOWNS - 1, PERSPECTIVE, -1):
        if beliefs.is_free[field]:
            beliefs.is_free[field] = _evidence(system, camera, beliefs, variance, field)[0]


@step
def is_lens_plain(system: System, camera: Span, beliefs: Beliefs, variance: float, rules: Rules) -> bool:
    """Whether the focal length is clear, and the tracks call for no number that is rarely free, or that was given."""
    for field in range(SHARED_UNKNOWNS):
        is_rare = beliefs.leeway[field] > 0 and beliefs.score[field] >= rules.lens_score
        if is_rare and _evidence(system, camera, beliefs, variance, field)[0]:
            return False
    return _evidence(system, camera, beliefs, variance, PERSPECTIVE)[1] < rules.linear_focal * camera[PERSPECTIVE]
