"""Householder reflectors, stored as the v for which I − v vᵀ is the reflection. Items may be numbers or vectors."""

import math

from ..runtime.jit import inline, step
from ..runtime.simd import Vector, broadcast, where
from ..runtime.span import Span
from .vectors import rescale

NEGLIGIBLE = 1e-280  # a sum of squares


@inline
def make_reflector(x: Span, squares: Vector) -> Vector:
    """Turn x, with that sum of `squares`, into the reflector that takes it to the first axis. Gives where it lands."""
    norm = math.sqrt(squares)
    landing = where(x[0] < 0.0, norm, -norm)
    factor = where(squares > NEGLIGIBLE, 1.0 / math.sqrt(squares + norm * abs(x[0])), 0.0)
    x[0] -= landing
    rescale(x, factor, x)
    return landing


@inline
def sum_of_products(a: Span, b: Span) -> Vector:
    """With the type of `b`'s items, of which there is at least one."""
    even = odd = broadcast(0.0, b[0])
    for j in range(0, len(a) - 1, 2):
        even += a[j] * b[j]
        odd += a[j + 1] * b[j + 1]
    if len(a) % 2:
        even += a[len(a) - 1] * b[len(a) - 1]
    return even + odd


@step
def undo_reflections(reflectors: Span, offset: int, z: Span) -> None:
    """Apply the rows of `reflectors` to `z`, the last one first. Row k starts at item k + `offset`."""
    for k in range(min(len(reflectors), len(z) - offset) - 1, -1, -1):
        v, part = reflectors[k][k + offset : len(z)], z[k + offset :]
        factor = sum_of_products(v, part)
        for j in range(len(v)):
            part[j] -= factor * v[j]
