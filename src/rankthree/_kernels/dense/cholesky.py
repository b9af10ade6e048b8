"""Cholesky factors and triangular solves. Branch-free, so the items may be numbers or SIMD vectors.

Only the upper triangle is read or written.
"""

import math

from ..runtime.jit import step
from ..runtime.span import Span


@step
def cholesky(a: Span, n: int) -> None:
    """Overwrite the first `n` rows of A = RᵀR with R; further columns b become R⁻ᵀb.

    An A that is not positive definite leaves NaN or zero on the diagonal.
    """
    for i in range(n):
        reciprocal = 1.0
        for j in range(i, a.shape[1]):
            total = a[i, j]
            for k in range(i):
                total -= a[k, i] * a[k, j]
            if j == i:
                reciprocal = 1.0 / math.sqrt(total)
            a[i, j] = total * reciprocal


@step
def back_substitute(r: Span, column: int, x: Span) -> None:
    """Solve R x = `r[:, column]`, where R is the leading triangle of `r` with the size of `x`."""
    for i in range(len(x) - 1, -1, -1):
        total = r[i, column]
        for k in range(i + 1, len(x)):
            total -= r[i, k] * x[k]
        x[i] = total / r[i, i]
