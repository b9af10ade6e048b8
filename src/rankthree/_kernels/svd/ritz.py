"""The algebra between two passes of the SVD. Vectors are rows: V is orthonormal, Y = V Wᵀ, Z = Y W."""

import numpy as np

from ..dense.eigen import diagonalize
from ..dense.vectors import add_multiple, dot, norm, rescale
from ..runtime.jit import Array, kernel, step
from ..runtime.span import Span, section, span

COLUMNS_AT_A_TIME = 256

# One projection is enough when it leaves this much of a unit vector (Kahan's "twice is enough").
KEPT_ENOUGH = 0.7
ALL_ROUNDING = 1e-15


@kernel
def rayleigh_ritz(v: Array, y: Array, z: Array, values: Array, residuals: Array, sizes: Array) -> None:
    """Rotate `v`, `y` and `z` to the best singular vectors that `v` spans, with singular `values`.

    The leading rows of `z`, less their part in that span, go to `residuals`, their norms to `sizes`.
    """
    count = len(v)
    gram, rotation = np.empty((count, count)), np.empty((count, count))
    scratch = np.empty((count, COLUMNS_AT_A_TIME))
    _find_rotation(span(y), gram, rotation)
    for vectors in (v, y, z):
        _rotate(vectors, rotation, scratch)
    for i in range(count):
        values[i] = norm(span(y)[i])
    for i in range(len(residuals)):
        rescale(span(residuals)[i], 1.0, span(z)[i])
        sizes[i] = project_out(span(residuals)[i], span(v))


@kernel
def orthonormalize(vectors: Array, done: int) -> None:
    """Gram–Schmidt on the rows after the first `done`. A dependent row gives way to a coordinate axis."""
    orthonormalize_rows(span(vectors), done)


@step
def orthonormalize_rows(vectors: Span, done: int) -> None:
    for i in range(done, len(vectors)):
        row, earlier = vectors[i], section(vectors, 0, i)
        size, axis = norm(row), 0
        while axis <= len(row):
            if size > 0:
                rescale(row, 1 / size, row)
                size = project_out(row, earlier)
            if size > KEPT_ENOUGH:
                rescale(row, 1 / size, row)
                break
            if not size > ALL_ROUNDING:
                for j in range(len(row)):
                    row[j] = 1.0 if j == axis else 0.0
                size, axis = 1.0, axis + 1


@kernel
def settle_signs(left: Array, right: Array) -> None:
    """Make the largest item of each left vector positive."""
    for k in range(len(left)):
        u, v, largest = span(left)[k], span(right)[k], 0.0
        for j in range(len(u)):
            largest = u[j] if abs(u[j]) > abs(largest) else largest
        if largest < 0:
            rescale(u, -1.0, u)
            rescale(v, -1.0, v)


@step
def _find_rotation(y: Span, gram: Array, rotation: Array) -> None:
    for i in range(len(y)):
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = dot(y[i], y[j])
    rows = span(rotation)
    diagonalize(span(gram), rows)
    for i in range(len(rows)):  # the cosine of a tiny angle rounds up to 1, and the excess would add up
        rescale(rows[i], 1 / norm(rows[i]), rows[i])


@step
def _rotate(vectors: Array, rotation: Array, scratch: Array) -> None:
    """`vectors = rotation @ vectors`, a cache-sized band of columns at a time."""
    rows, copies = span(vectors), span(scratch)
    for start in range(0, rows.shape[1], COLUMNS_AT_A_TIME):
        stop = min(start + COLUMNS_AT_A_TIME, rows.shape[1])
        for i in range(len(rows)):
            rescale(section(copies[i], 0, stop - start), 1.0, section(rows[i], start, stop))
        for i in range(len(rows)):
            band = section(rows[i], start, stop)
            rescale(band, rotation[i, 0], copies[0])
            for k in range(1, len(rows)):
                add_multiple(band, rotation[i, k], copies[k])


@step
def project_out(vector: Span, basis: Span) -> float:
    """Remove from `vector` its part along the orthonormal `basis`, and give the norm of what is left."""
    for k in range(len(basis)):
        add_multiple(vector, -dot(vector, basis[k]), basis[k])
    return norm(vector)
