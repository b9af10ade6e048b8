"""The algebra between two products of a block Lanczos iteration. Vectors are rows."""

import numpy as np

from ..dense.vectors import add_multiple, dot
from ..runtime.jit import Array, kernel, step
from ..runtime.simd import LANES
from ..runtime.span import Span, flattened, span
from .products import Plain, multiply, padded_shape
from .ritz import orthonormalize_rows

MOST_LOST = 0.25  # of a new block's squares to one projection, after which it needs no second


@kernel
def extend_basis(basis: Array, product: Array, start: int, projected: Array) -> None:
    """Fill the `basis` after the block at `start`, from that block's `product`. Add its columns to `projected`.

    In exact arithmetic, the product has no part along any earlier block but the last. So one pass clears the rest.
    """
    (block, length), size = product.shape, start + len(product)
    new, rows = len(basis) - size, Plain(int(np.intp(basis.ctypes.data)), size, length, 8 * length)
    scratch = np.empty((new, size)), np.empty((new, length)), np.empty(padded_shape(length))
    _add_block(span(basis), span(product), rows, scratch)
    for i in range(start, len(basis)):
        for k in range(block):
            projected[i, start + k] = dot(span(basis)[i], span(product)[k])


@step
def _add_block(basis: Span, product: Span, earlier: Plain, scratch: tuple[Array, ...]) -> None:
    size, y, z = earlier.height, span(scratch[0]), span(scratch[1])
    new, first = basis[size:], max(size - 2 * len(product), 0)
    new[:] = product[: len(new)]
    orthonormalize_rows(basis[first:], size - first)
    if earlier.width >= LANES:
        multiply(earlier, basis[0], (0, size), new, y, z, scratch[2])
        add_multiple(flattened(new), -1.0, flattened(z))
        if dot(flattened(y), flattened(y)) < MOST_LOST:
            orthonormalize_rows(new, 0)
            return
    orthonormalize_rows(basis, size)
