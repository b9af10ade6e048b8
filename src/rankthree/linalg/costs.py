"""The one model of cost by which routes are chosen: roughly, the nanoseconds that work takes on one core.

The rates are constants, so that a call takes the same route, and gives the same bits, on any number of threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple


class Route(NamedTuple):
    cost: float
    run: Callable[..., Any]


def cost(*, calls: float = 0, kernel: float = 0, products: float = 0, factoring: float = 0, items: float = 0) -> float:
    """Of so many `calls` of NumPy, and so many arithmetic operations of each kind.

    Args:
        calls: Each with its share of Python.
        kernel: In our own SIMD kernels.
        products: In BLAS's products of matrices.
        factoring: In LAPACK's factorizations, or in our own scalar code.
        items: In passes over arrays, as by NumPy's elementwise functions.
    """
    return 1000 * calls + kernel / 45 + products / 100 + factoring / 10 + items / 4


def qr_operations(m: int, n: int, sides: int) -> int:
    """To reduce one matrix and solve for its right-hand sides, with the reading of the data."""
    return 2 * (m + n) * (n + 4) * (n + 2 * sides) + 200


def svd_operations(m: int, n: int) -> int:
    """For LAPACK's thin SVD. Small ones are slow for their size."""
    short, long = sorted((m, n))
    return 3 * long * short**2 + 4 * short**3 + 800 * short**2
