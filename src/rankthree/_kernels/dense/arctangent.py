"""An arctangent without branches or calls, so that it runs on all the lanes of a vector at once."""

import math

from ..runtime.jit import inline
from ..runtime.simd import Vector, where

# Moshier's rational approximation, from Cephes, for arguments up to 0.66.
_NUMERATOR = -0.8750608600031904, -16.157537187333652, -75.00855792314705, -122.88666844901361, -64.85021904942025
_DENOMINATOR = 24.858464901423062, 165.02700983169885, 432.88106049129027, 485.3903996359137, 194.5506571482614
_NEAR, _FAR = 0.66, 1 + math.sqrt(2)


@inline
def arctangent(x: Vector) -> Vector:
    """Of x ≥ 0, to two units in the last place."""
    base, top, bottom = where(x > _FAR, (math.pi / 2, -1.0, x), (math.pi / 4, x - 1.0, x + 1.0))
    base, t = where(x > _NEAR, (base, top / bottom), (0.0, x))
    square = t * t
    numerator, denominator = _NUMERATOR[0], square + _DENOMINATOR[0]
    for k in range(1, 5):
        numerator = numerator * square + _NUMERATOR[k]
        denominator = denominator * square + _DENOMINATOR[k]
    return base + (t + t * square * numerator / denominator)
