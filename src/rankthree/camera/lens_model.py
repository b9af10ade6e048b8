"""What a model of distortion declares. Its steps take numbers, or vectors with a point in each lane."""

from collections.abc import Callable
from typing import NamedTuple

Vec2 = tuple[float, float]
Coefficients = tuple[float, float, float, float, float]


class Distorted(NamedTuple):
    """A point p of an ideal pinhole's picture, in pixels from the centre, as the lens shows it."""

    point: Vec2
    slopes: tuple[float, float, float]  # its symmetric Jacobian by p: xx, xy, yy
    by_perspective: Vec2  # with p held


class LensModel(NamedTuple):
    name: str
    coefficients: tuple[str, ...]
    lengths: tuple[int, ...]  # how many of those a `Lens` may be given; the rest are zero
    # Both take ρ, which is one over the focal length, and p. So ρ p is the ray's x and y at a depth of 1.
    distort: Callable[[Coefficients, float, float, float], Distorted]
    by_coefficient: Callable[[int, float, float, float], Vec2]
