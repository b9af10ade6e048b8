"""Dense symmetric matrices in blocks of 3×3: Gram's matrix of long rows, Cholesky's factor, and solves.

All the work is in `products`, which keeps nine sums in registers. Rows are padded with zeros to whole registers, and
only blocks on and below the diagonal are touched.
"""

from ..runtime.jit import inline, step
from ..runtime.simd import REGISTER_BYTES
from ..runtime.span import Span, as_vectors, flattened, section, zero_item
from .space import Mat3, apply, inverse, lower_root, mat3, plus, plus_multiple, put, store, summed, transpose, vec3
from .vectors import add_multiple, dot, fill

WIDTH = REGISTER_BYTES // 8


@inline
def products(rows: Span, i: int, j: int, length: int) -> Mat3:
    """Of the three rows from `i` with the three from `j`, over their first `length` items."""
    wide = as_vectors(rows)
    zero = zero_item(wide)
    x = y = z = zero, zero, zero
    for k in range((length + WIDTH - 1) // WIDTH):
        column = wide[j, k], wide[j + 1, k], wide[j + 2, k]
        x, y, z = plus(x, wide[i, k], column), plus(y, wide[i + 1, k], column), plus(z, wide[i + 2, k], column)
    return summed(x), summed(y), summed(z)


@inline
def _block(matrix: Span, i: int, j: int) -> Mat3:
    return (
        vec3(section(matrix[i], j, j + 3)),
        vec3(section(matrix[i + 1], j, j + 3)),
        vec3(section(matrix[i + 2], j, j + 3)),
    )


@inline
def _put_block(matrix: Span, i: int, j: int, block: Mat3) -> None:
    for k in range(3):
        matrix[i + k, j], matrix[i + k, j + 1], matrix[i + k, j + 2] = block[k]


@step
def add_gram(out: Span, factor: float, rows: Span) -> None:
    """out += factor · rows rowsᵀ"""
    for i in range(0, len(rows), 3):
        for j in range(0, i + 1, 3):
            _put_block(out, i, j, plus_multiple(_block(out, i, j), factor, products(rows, i, j, rows.shape[1])))


@step
def factor_columns(matrix: Span, lower: Span, pivots: Span) -> bool:
    """The first `len(pivots)` columns of L, where `matrix` = L Lᵀ. False if that is not positive definite.

    `lower` gets the blocks below the diagonal, and `pivots` the inverses of those on it.
    """
    fill(flattened(lower), 0.0)
    for j in range(0, len(pivots), 3):
        root = lower_root(plus_multiple(_block(matrix, j, j), -1.0, products(lower, j, j, j)))
        if not root[2][2] > 0:
            return False
        pivot = inverse(root)
        store(section(pivots, j, j + 3), pivot)
        for i in range(j + 3, len(lower), 3):
            (a, b, c), turned = plus_multiple(_block(matrix, i, j), -1.0, products(lower, i, j, j)), transpose(pivot)
            _put_block(lower, i, j, (apply(a, turned), apply(b, turned), apply(c, turned)))
    return True


@step
def solve_lower(lower: Span, pivots: Span, x: Span) -> None:
    """In place. The items beyond the factored columns are left as the right side of their Schur complement."""
    for i in range(len(x)):
        count = min(i - i % 3, len(pivots))
        x[i] -= dot(section(lower[i], 0, count), section(x, 0, count))
        if i % 3 == 2 and i < len(pivots):
            block = section(x, i - 2, i + 1)
            put(block, apply(vec3(block), transpose(mat3(section(pivots, i - 2, i + 1)))))


@step
def solve_upper(lower: Span, pivots: Span, x: Span) -> None:
    """With Lᵀ, in place. The items beyond the factored columns have been solved for already."""
    for i in range(len(x) - 1, -1, -1):
        if i % 3 == 2 and i < len(pivots):
            block = section(x, i - 2, i + 1)
            put(block, apply(vec3(block), mat3(section(pivots, i - 2, i + 1))))
        add_multiple(section(x, 0, min(i - i % 3, len(pivots))), -x[i], lower[i])
