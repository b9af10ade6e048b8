"""What a model of distortion declares. Its steps take numbers, or vectors with a point in each lane."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._kernels.runtime.jit import inline

Vec2 = tuple[float, float]
Coefficients = tuple[float, float, float, float, float]
Inverted = tuple[float, float, float]


class Distorted(NamedTuple):
    """A point p of an ideal pinhole's picture, in pixels from the centre, as the lens shows it."""

    point: Vec2
    slopes: tuple[float, float, float]  # its symmetric Jacobian by p: xx, xy, yy
    by_perspective: Vec2  # with p held


@inline
def _unmoved(_: Coefficients, __: float, x: float, y: float) -> Inverted:
    return x, y, 0.0 * x + math.inf


class LensModel(NamedTuple):
    name: str
    coefficients: tuple[str, ...]
    lengths: tuple[int, ...]  # how many of those a `Lens` may be given; the rest are zero
    # All take ρ, which is one over the focal length, and p. So ρ p is the ray's x and y at a depth of 1.
    distort: Callable[[Coefficients, float, float, float], Distorted]
    by_coefficient: Callable[[int, float, float, float], Vec2]
    # From a distorted point back to p, with the distance that is left. Newton's method does the rest.
    invert: Callable[[Coefficients, float, float, float], Inverted] = _unmoved
