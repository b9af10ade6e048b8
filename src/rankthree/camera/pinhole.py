"""An ordinary lens, with OpenCV's radial and tangential distortion."""

from .._kernels.runtime.jit import inline
from .lens_model import Coefficients, Distorted, LensModel, Vec2


@inline
def distort(coefficients: Coefficients, rho: float, x: float, y: float) -> Distorted:
    k1, k2, p1, p2, k3 = coefficients
    a, b = rho * x, rho * y
    squared, radius = a * a + b * b, x * x + y * y
    slope = k1 + squared * (2.0 * k2 + 3.0 * squared * k3)
    # Tangential distortion is a part along the radius, and a shift that grows with its square.
    factor = 1.0 + squared * (k1 + squared * (k2 + squared * k3)) + 2.0 * (p2 * a + p1 * b)
    shift = rho * radius
    along_a, along_b = slope * a + p2, slope * b + p1
    growth = 2.0 * (along_a * x + along_b * y)
    return Distorted(
        (x * factor + p2 * shift, y * factor + p1 * shift),
        (factor + 2.0 * a * (along_a + p2), 2.0 * (along_a * b + p1 * a), factor + 2.0 * b * (along_b + p1)),
        (growth * x + p2 * radius, growth * y + p1 * radius),
    )


@inline
def by_coefficient(index: int, rho: float, x: float, y: float) -> Vec2:
    shift = rho * (x * x + y * y)
    if index == 2:
        return 2.0 * rho * x * y, 2.0 * rho * y * y + shift
    if index == 3:
        return 2.0 * rho * x * x + shift, 2.0 * rho * x * y
    power = squared = rho * shift
    if index > 0:
        power *= squared
    if index == 4:
        power *= squared
    return power * x, power * y


PINHOLE = LensModel("pinhole", ("k1", "k2", "p1", "p2", "k3"), (1, 2, 4, 5), distort, by_coefficient)
