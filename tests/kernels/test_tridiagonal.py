import numpy as np
import pytest

from rankthree._kernels.dense.tridiagonal import leading_eigenpairs


def grams(size, rng):
    """A dense one, a graded one, and a diagonal one, in which every reflection and coupling is zero."""
    rows = rng.standard_normal((size, size + 3))
    graded = rows * (0.9 ** np.arange(size))[:, None]
    return rows @ rows.T, 1e-50 * graded @ graded.T, np.diag(rng.permutation(size) + 1.0)


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 40, 131])
def test_eigenpairs_are_right_to_rounding(size, rng):
    for gram in grams(size, rng):
        values, vectors = np.empty(min(size, 41)), np.empty((min(size, 35), size))
        assert leading_eigenpairs(np.tril(gram), values, vectors)
        np.testing.assert_allclose(values, np.linalg.eigvalsh(gram)[::-1][:41], atol=4e-15 * values[0], rtol=0)
        np.testing.assert_allclose(vectors @ gram, values[:35, None] * vectors, atol=2e-15 * values[0], rtol=0)
        np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)


def test_ties_are_reported():
    assert not leading_eigenpairs(np.diag([3.0, 1, 3]), np.empty(3), np.empty((2, 3)))
