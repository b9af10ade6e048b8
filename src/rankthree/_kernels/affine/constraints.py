"""The metric constraints on camera rows i and j, which are linear in L = Q Qᵀ.

Orthographic: iᵀLi = jᵀLj = 1 and iᵀLj = 0. Scaled: (iᵀLi − jᵀLj)/2 = iᵀLj = 0, at a mean scale of 1.
Everything is linearised at L = I, in coordinates that the current Q has already been applied to.
"""

from ..dense.cholesky import back_substitute, cholesky
from ..dense.space import Mat3, Vec3, apply, inner, vec3
from ..runtime.jit import inline, step
from ..runtime.span import Span, local_zeros, local_zeros_like

Vec6 = tuple[float, float, float, float, float, float]  # a symmetric matrix: 00, 11, 22, 01, 02, 12

UNKNOWNS = 6
COLUMNS = UNKNOWNS + 1  # of the normal equations with their right-hand side
WITH_IDENTITY = COLUMNS + UNKNOWNS

MAX_CONDITION = 1e13


@inline
def coefficients(u: Vec3, v: Vec3) -> Vec6:
    """The g with uᵀLv = g · L."""
    (a, b, c), (d, e, f) = u, v
    return a * d, b * e, c * f, a * e + b * d, a * f + c * d, b * f + c * e


@inline
def add_equation(system: Span, weight: float, g: Vec6, residual: float) -> None:
    """Add one row to the normal equations [JᵀJ | Jᵀr], (6, 7). `weight` applies to JᵀJ alone."""
    for p in range(UNKNOWNS):
        system[p, UNKNOWNS] += g[p] * residual
    if weight:
        for p in range(UNKNOWNS):
            for q in range(UNKNOWNS):
                if q >= p:  # with constant bounds, both loops unroll
                    system[p, q] += weight * g[p] * g[q]


@step
def linearize(motion: Span, q: Mat3, scaled: bool, system: Span, gauge: Span, anew: bool) -> tuple[float, float]:
    """Fill `system` for `motion @ q`, and give the constraints' sum of squares and the mean squared scale.

    For scaled cameras the system also holds that mean to 1, by the row that is left in `gauge`.
    Unless `anew`, JᵀJ stays as it is, and only Jᵀr is found: a third of the work.
    The items may be vectors, with a problem in each lane.
    """
    frames, total, mean = len(motion), local_zeros_like(motion, UNKNOWNS, COLUMNS), local_zeros_like(motion, UNKNOWNS)
    weight, squares = 1.0 if anew else 0.0, 0.0
    for frame in range(frames):
        i, j = apply(vec3(motion[frame, 0]), q), apply(vec3(motion[frame, 1]), q)
        ii, jj, skew = coefficients(i, i), coefficients(j, j), inner(i, j)
        add_equation(total, weight, coefficients(i, j), skew)
        squares += skew * skew
        if scaled:  # |i|² − |j|² = (i + j)·(i − j)
            middle = (i[0] + j[0]) / 2, (i[1] + j[1]) / 2, (i[2] + j[2]) / 2
            apart = i[0] - j[0], i[1] - j[1], i[2] - j[2]
            stretch = inner(middle, apart)
            add_equation(total, weight, coefficients(middle, apart), stretch)
            squares += stretch * stretch
        else:
            wider, taller = inner(i, i) - 1, inner(j, j) - 1
            add_equation(total, weight, ii, wider)
            add_equation(total, weight, jj, taller)
            squares += wider * wider + taller * taller
        for p in range(UNKNOWNS):
            mean[p] += ii[p] + jj[p]
    for p in range(UNKNOWNS):
        gauge[p] = mean[p] / (2 * frames)
    mean_scale = gauge[0] + gauge[1] + gauge[2]
    for p in range(UNKNOWNS):
        weighted = frames * gauge[p] if scaled else 0.0
        for r in range(p, UNKNOWNS if anew else 0):
            system[p, r] = total[p, r] + weighted * gauge[r]
        system[p, UNKNOWNS] = total[p, UNKNOWNS] + weighted * (mean_scale - 1)
    return squares, mean_scale


@step
def solve(system: Span, change: Span) -> bool:
    """Find the `change` that leads from I to the best L = I − change. False if the constraints leave L open."""
    factor = local_zeros(UNKNOWNS, WITH_IDENTITY)
    is_fixed = _factor(system, factor)
    back_substitute(factor, len(change), change)
    return is_fixed


@step
def invert(system: Span, out: Span) -> bool:
    """(JᵀJ)⁻¹, or False if the constraints leave L open."""
    factor = local_zeros(UNKNOWNS, WITH_IDENTITY)
    is_fixed = _factor(system, factor)
    for p in range(UNKNOWNS):
        back_substitute(factor, COLUMNS + p, out[p])
    return is_fixed


@step
def _factor(system: Span, factor: Span) -> bool:
    """From `system` = [A | g] with A = RᵀR, make `factor` = [R | R⁻ᵀg | R⁻ᵀ], given as zeros."""
    for p in range(UNKNOWNS):
        for q in range(p, COLUMNS):
            factor[p, q] = system[p, q]
        factor[p, COLUMNS + p] = 1.0
    cholesky(factor, len(factor))
    # Pivots would not do: rounding after one small pivot can pass for the next.
    trace, inverse_trace = 0.0, 0.0
    for p in range(UNKNOWNS):
        trace += system[p, p]
        for q in range(p + 1):
            inverse_trace += factor[p, COLUMNS + q] ** 2
    return trace * inverse_trace < MAX_CONDITION


@step
def identity_minus(factor: float, change: Span) -> Mat3:
    """I − factor · change, as a full matrix."""
    xy, xz, yz = -factor * change[3], -factor * change[4], -factor * change[5]
    return ((1 - factor * change[0], xy, xz), (xy, 1 - factor * change[1], yz), (xz, yz, 1 - factor * change[2]))


@inline
def equation_count(frames: int, scaled: bool) -> int:
    return frames * (2 if scaled else 3)
