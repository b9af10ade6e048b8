"""OpenCV's fisheye: the radius in the picture is a polynomial in θ, the ray's angle from the axis."""

import math

from .._kernels.dense.arctangent import arctangent
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.simd import any_lane, where
from .lens_model import Coefficients, Distorted, Inverted, LensModel, Vec2

ON_THE_AXIS = 1e-12  # tan² θ is held above this, which changes no pixel
WIDEST = math.pi / 2 - 1e-12
NEWTON_STEPS = 10
SETTLED = 1e-13  # of the radius


@compact
def _angle(rho: float, x: float, y: float) -> tuple[float, float]:
    """tan² θ, and θ / tan θ."""
    squared = max(rho * rho * (x * x + y * y), ON_THE_AXIS)
    return squared, arctangent(math.sqrt(squared)) / math.sqrt(squared)


@inline
def _polynomial(coefficients: Coefficients, t: float) -> tuple[float, float]:
    """The radius over θ, and its derivative by t = θ²."""
    k1, k2, k3, k4, _ = coefficients
    return 1.0 + t * (k1 + t * (k2 + t * (k3 + t * k4))), k1 + t * (2.0 * k2 + t * (3.0 * k3 + 4.0 * k4 * t))


@compact
def distort(coefficients: Coefficients, rho: float, x: float, y: float) -> Distorted:
    squared, ratio = _angle(rho, x, y)
    polynomial, derivative = _polynomial(coefficients, squared * ratio * ratio)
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


@compact
def invert(coefficients: Coefficients, rho: float, x: float, y: float) -> Inverted:
    """By Newton's method on θ alone, which needs no arctangent. A point for which that fails stays where it is."""
    angle = miss = radius = math.sqrt(max(rho * rho * (x * x + y * y), ON_THE_AXIS))
    for _ in range(NEWTON_STEPS):
        polynomial, derivative = _polynomial(coefficients, angle * angle)
        miss, slope = radius - angle * polynomial, polynomial + 2.0 * angle * angle * derivative
        is_open = (abs(miss) > SETTLED * radius) & (slope > 0.0)  # beyond that, the lens folds back
        if not any_lane(is_open):
            break
        angle += where(is_open, miss / slope, 0.0)
    is_found = (abs(miss) <= SETTLED * radius) & (angle > 0.0) & (angle < WIDEST)
    top, bottom = _tangent(angle)
    factor = top / (bottom * radius)
    return where(is_found, (factor * x, factor * y, SETTLED * (abs(x) + abs(y))), (x, y, math.inf))


@inline
def _tangent(angle: float) -> tuple[float, float]:
    """As a fraction: the tenth convergent of Lambert's. Up to a right angle, it is that of an angle within 2e-15."""
    t = angle * angle
    top = 654729075.0 + t * (-91891800.0 + t * (2837835.0 + t * (-25740.0 + t * 55.0)))
    bottom = 654729075.0 + t * (-310134825.0 + t * (18918900.0 + t * (-315315.0 + t * (1485.0 - t))))
    return angle * top, bottom


FISHEYE = LensModel("fisheye", ("k1", "k2", "k3", "k4"), (1, 2, 4), distort, by_coefficient, invert)
