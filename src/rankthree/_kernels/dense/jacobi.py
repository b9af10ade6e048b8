"""One-sided Jacobi (Hestenes, 1958): rotate a matrix's rows until they are orthogonal, giving Σ Vᵀ.

It never forms AᵀA, and no matrix fools it, as Kahan's does pivoted QR. Items may be numbers or SIMD
vectors; a lane that has settled is left exactly as it is.
"""

import math

from ..runtime.jit import inline, step
from ..runtime.simd import Vector, any_lane, broadcast, where
from ..runtime.span import Span

MAX_SWEEPS = 60
EPSILON = 2.0**-52


@step
def orthogonalize_rows(rows: Span, width: int, squares: Span) -> None:
    """Judge by the first `width` columns; later ones turn along. `squares` get the rows' squared norms."""
    total = broadcast(0.0, rows[0, 0])
    for _ in range(MAX_SWEEPS):
        total = 0.0 * total
        for p in range(len(rows)):
            squares[p] = _inner(rows[p], rows[p], width)
            total += squares[p]
        # A row of pure rounding would shrink for ever without settling.
        floor, settled = (EPSILON / 16) ** 2 / width * total, True
        for wave in range(1, 2 * len(rows) - 2):
            settled &= _turn_wave(rows, width, squares, floor, wave)
        if settled:
            return


@inline
def _turn_wave(rows: Span, width: int, squares: Span, floor: Vector, wave: int) -> bool:
    """The pairs with p + q = `wave`; tells whether all were orthogonal. Waves amount to the row-by-row order.

    These pairs share no row, so each is turned while the next one's square roots are under way.
    """
    waiting, rotation = -1, (floor, floor)
    for p in range(max(wave - len(rows) + 1, 0), (wave + 1) // 2):
        q = wave - p
        product = _inner(rows[p], rows[q], width)
        skewed = product * product > width * EPSILON**2 * squares[p] * squares[q]
        turning = skewed & (min(squares[p], squares[q]) > floor)
        if any_lane(turning):
            following = _rotation(turning, product, squares, p, q)
            if waiting >= 0:
                _turn(rows[waiting], rows[wave - waiting], rotation)
            waiting, rotation = p, following
    if waiting >= 0:
        _turn(rows[waiting], rows[wave - waiting], rotation)
    return waiting < 0


@inline
def _inner(a: Span, b: Span, width: int) -> Vector:
    total = a[0] * b[0]
    for k in range(1, width):
        total += a[k] * b[k]
    return total


@inline
def _rotation(turning: Vector, product: Vector, squares: Span, p: int, q: int) -> tuple[Vector, Vector]:
    """The cosine and sine that make rows p and q orthogonal. Their `squares` are brought up to date."""
    half_gap = (squares[p] - squares[q]) * 0.5
    radius = math.sqrt(half_gap * half_gap + product * product)
    tangent = where(turning, product / (half_gap + where(half_gap < 0, -radius, radius)), 0.0)
    cosine = 1 / math.sqrt(1 + tangent * tangent)
    squares[p] += tangent * product
    squares[q] -= tangent * product
    return cosine, tangent * cosine


@inline
def _turn(a: Span, b: Span, rotation: tuple[Vector, Vector]) -> None:
    cosine, sine = rotation
    for k in range(len(a)):
        a[k], b[k] = cosine * a[k] + sine * b[k], cosine * b[k] - sine * a[k]
