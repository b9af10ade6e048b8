"""How far the SVD iteration can still be from the truth; docs/method/factorization.md derives the bounds.

These steps take numbers and sequences only, so Python calls them as they stand.
"""

import math
from collections.abc import Sequence

from ..runtime.jit import inline, step

# Counting on no wider gap than this keeps singular values, whose error is quadratic, well within `tol`.
LEAST_RATIO = 0.01

GRAM_ROUNDING = 8 * 2.0**-52  # of WᵀW or a product with it, as a share of its norm

# Power steps go on while each cuts the error at least this much.
POWER_GAIN = 0.25

# A singular value this many times the largest that noise alone would give belongs to the scene.
ABOVE_NOISE = 1.3


@step
def tail_energy(values: Sequence[float], energy: float, rounding: float) -> float:
    """At least the sum of the squares of all the other singular values."""
    for k in range(len(values)):
        energy -= values[k] ** 2
    return max(energy, 0.0) + 4 * rounding


@step
def angle_bound(values: Sequence[float], sizes: Sequence[float], following: float) -> float:
    """Davis and Kahan's bound for the right vectors, if no other squared singular value is over `following`."""
    total = 0.0
    for k in range(len(values)):
        if not values[k] ** 2 > following:
            return math.inf
        sine = sizes[k] / (values[k] ** 2 - following)
        total += sine * sine
    return math.sqrt(total)


@step
def power_error(values: Sequence[float], angle: float, tail: float, epsilon: float) -> float:
    """The bound after half a power step from a basis within `angle`."""
    last = values[len(values) - 1]
    if not tail < last**2:
        return math.inf
    return max(math.sqrt(tail) / last, LEAST_RATIO) * angle + epsilon * values[0] / last / 2


@inline
def is_in_range(energy: float, epsilon: float) -> bool:
    """Whether a matrix's fourth powers are safe in the precision that has this `epsilon`."""
    limit = 1e20 if epsilon > 1e-10 else 1e60
    return 1 / limit < energy < limit


@inline
def noise_level(tail: float, frames: int, points: int) -> float:
    return math.sqrt(tail / max((2 * frames - 3) * (points - 4), 1))


@inline
def noise_ceiling(noise: float, frames: int, points: int) -> float:
    """Singular values above this stand clear of the noise."""
    return ABOVE_NOISE * noise * (math.sqrt(2 * frames) + math.sqrt(points))
