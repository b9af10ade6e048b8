"""OpenCV's fisheye: the radius in the picture is a polynomial in θ, the ray's angle from the axis."""

import math

from .._kernels.dense.arctangent import arctangent
from .._kernels.runtime.jit import compact
from .lens_model import Coefficients, Distorted, LensModel, Vec2

ON_THE_AXIS = 1e-12  # tan² θ is held above this, which changes no pixel


@compact
def _angle(rho: float, x: float, y: float) -> tuple[float, float]:
    """tan² θ, and θ / tan θ."""
    squared = max(rho * rho * (x * x + y * y), ON_THE_AXIS)
    return squared, arctangent(math.sqrt(squared)) / math.sqrt(squared)


@compact
def distort(coefficients: Coefficients, rho: float, x: float, y: float) -> Distorted:
    k1, k2, k3, k4, _ = coefficients
    squared, ratio = _angle(rho, x, y)
    t = squared * ratio * ratio  # θ²
    polynomial = 1.0 + t * (k1 + t * (k2 + t * (k3 + t * k4)))
    derivative = k1 + t * (2.0 * k2 + t * (3.0 * k3 + 4.0 * t * k4))
    factor, cosine = ratio * polynomial, 1.0 / (1.0 + squared)
    slope = polynomial * (cosine - ratio) / squared + 2.0 * derivative * ratio * ratio * cosine  # twice that by tan² θ
    a, b, growth = rho * x, rho * y, slope * rho * (x * x + y * y)
    return Distorted(
        (factor * x, factor * y),
        (factor + slope * a * a, slope * a * b, factor + slope * b * b),
        (growth * x, growth * y),
    )


@compact
def by_coefficient(index: int, rho: float, x: float, y: float) -> Vec2:
    squared, ratio = _angle(rho, x, y)
    power = ratio
    for _ in range(index + 1):
        power *= squared * ratio * ratio
    return power * x, power * y


FISHEYE = LensModel("fisheye", ("k1", "k2", "k3", "k4"), (1, 2, 4), distort, by_coefficient)
