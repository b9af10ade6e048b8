import numpy as np
import pytest

from rankthree._kernels.dense.blocks import add_gram, factor_columns, solve_lower, solve_upper
from rankthree._kernels.runtime.jit import kernel
from rankthree._kernels.runtime.span import span


@kernel
def solve_normal_equations(rows, matrix, lower, pivots, x):
    add_gram(span(matrix), 1.0, span(rows))
    is_definite = factor_columns(span(matrix), span(lower), span(pivots))
    solve_lower(span(lower), span(pivots), span(x))
    solve_upper(span(lower), span(pivots), span(x))
    return is_definite


@pytest.mark.parametrize("size", [3, 6, 15, 45])
def test_normal_equations_match_numpy(size, rng):
    rows, right, shape = rng.standard_normal((size, 100)), rng.standard_normal(size), (size, size + -size % 4)
    matrix, scratch, x = np.zeros(shape), (np.full(shape, np.nan), np.empty((size, 3))), right.copy()
    assert solve_normal_equations(rows, matrix, *scratch, x)
    np.testing.assert_allclose(np.tril(matrix[:, :size]), np.tril(rows @ rows.T), atol=1e-12)
    np.testing.assert_allclose(x, np.linalg.solve(rows @ rows.T, right), atol=1e-12)
    assert not solve_normal_equations(rows, -2 * matrix, *scratch, x)
