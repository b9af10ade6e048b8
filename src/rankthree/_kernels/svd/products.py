"""Y = V Wᵀ and Z = Y W in float64, for a plain matrix W: what each of Lanczos's many steps needs, and no more.

`fused_pass` also centers, measures and reads any layout, and takes two or three times as long in cache.
Here W's rows are contiguous, and at least `LANES` long. A row's last vector overlaps the one before it.
"""

from typing import NamedTuple

import numpy as np

from ..dense.space import plus, put, summed, vec3
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, spread
from ..runtime.span import Span, as_lanes, load, local_zeros, prefetch, span, span_at

BLOCK = 3  # rows of V at a time
BAND = 4  # rows of W at a time, which share each load and store of Z


class Plain(NamedTuple):
    address: int
    height: int
    width: int
    row_stride: int  # in bytes


@block_kernel
def plain_pass(block: int, blocks: int, matrix: Plain, like: Array, v: Array, y: Array, z: Array) -> None:
    """W has the dtype of `like`. `z[block]` gets this block's part of Z."""
    scratch = np.empty(padded_shape(matrix.width))
    multiply(matrix, span(like), share(matrix.height, block, blocks), span(v), span(y), span(z)[block], scratch)


@inline
def padded_shape(width: int) -> tuple[int, int, int]:
    """Of the scratch space: a block of V and one of Z, in whole vectors."""
    return 2, BLOCK, (width + LANES - 1) // LANES * LANES


@step
def multiply(matrix: Plain, like: Span, rows: tuple[int, int], v: Span, y: Span, z: Span, scratch: Array) -> None:
    """Over a range of W's `rows`. An empty `z` is not wanted."""
    (start, stop), padded, weights = rows, span(scratch), local_zeros(BAND, BLOCK)
    for first in range(0, len(v), BLOCK):
        count = min(BLOCK, len(v) - first)
        padded[:] = 0.0
        for k in range(count):
            _pad(v[first + k], padded[0, k])
        for top in range(start, stop, BAND):
            band = _band(matrix, like, top, stop - 1)
            _project(band[0], band[1], as_lanes(padded)[0], weights[:2])
            _project(band[2], band[3], as_lanes(padded)[0], weights[2:])
            height = min(BAND, stop - top)
            weights[height:] = 0.0
            for i in range(height):
                for k in range(count):
                    y[first + k, top + i] = weights[i, k]
            if len(z):
                _spread(band, _band(matrix, like, top + BAND, stop - 1), weights, as_lanes(padded)[1])
        for k in range(count if len(z) else 0):
            _unpad(padded[1, k], z[first + k])


@inline
def _band(matrix: Plain, like: Span, top: int, last: int) -> tuple[Span, Span, Span, Span]:
    """The `last` row stands in for any after it."""
    address, _, width, stride = matrix
    return (
        span_at(address + stride * min(top, last), width, like),
        span_at(address + stride * min(top + 1, last), width, like),
        span_at(address + stride * min(top + 2, last), width, like),
        span_at(address + stride * min(top + 3, last), width, like),
    )


@inline
def _vector(row: Span, j: int) -> Vector:
    return load(row, min(j * LANES, len(row) - LANES), spread(0.0))


@step
def _pad(row: Span, out: Span) -> None:
    """Lay a row out as `_vector` reads one. The lanes that repeat keep their zeros."""
    whole, left = len(row) // LANES * LANES, len(row) % LANES
    out[:whole] = row[:whole]
    out[len(out) - left :] = row[whole:]


@step
def _unpad(padded: Span, row: Span) -> None:
    whole, left = len(row) // LANES * LANES, len(row) % LANES
    row[:whole] = padded[:whole]
    row[whole:] = padded[len(padded) - left :]


@inline
def _project(a: Span, b: Span, v: Span, out: Span) -> None:
    of_a = of_b = spread(0.0), spread(0.0), spread(0.0)
    for j in range(v.shape[1]):
        basis = v[0, j], v[1, j], v[2, j]
        of_a, of_b = plus(of_a, _vector(a, j), basis), plus(of_b, _vector(b, j), basis)
    put(out[0], summed(of_a))
    put(out[1], summed(of_b))


@inline
def _spread(band: tuple[Span, ...], following: tuple[Span, ...], weights: Span, z: Span) -> None:
    factors = vec3(weights[0]), vec3(weights[1]), vec3(weights[2]), vec3(weights[3])
    for j in range(z.shape[1]):
        sums = z[0, j], z[1, j], z[2, j]
        for i in range(BAND):
            prefetch(following[i], j * LANES)
            sums = plus(sums, _vector(band[i], j), factors[i])
        z[0, j], z[1, j], z[2, j] = sums
