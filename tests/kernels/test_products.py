import numpy as np
import pytest

from rankthree._kernels.svd.krylov import extend_basis
from rankthree.linalg.lanczos import PlainProducts


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("count", [1, 3, 7])
@pytest.mark.parametrize("shape", [(1, 8), (3, 9), (6, 15), (13, 64), (701, 603)])
def test_products_read_only_the_matrix(shape, count, dtype, rng):
    around = np.full((shape[0] + 2, shape[1] + 2), np.nan, dtype)
    matrix, basis = around[-2:0:-1, 1:-1], rng.standard_normal((count, shape[1]))
    matrix[:] = rng.standard_normal(shape)
    y, z = PlainProducts(matrix).twice(basis)
    np.testing.assert_allclose(y, basis @ matrix.T, atol=1e-12, rtol=0)
    np.testing.assert_allclose(z, y @ matrix, atol=1e-10, rtol=0)
    np.testing.assert_array_equal(PlainProducts(matrix).once(basis), y)


@pytest.mark.parametrize(("length", "rank"), [(7, 7), (60, 60), (61, 4), (61, 0)])
def test_the_basis_stays_orthonormal_when_the_products_run_out(length, rank, rng):
    factor = rng.standard_normal((length, rank)) * 0.5 ** np.arange(rank)
    gram, basis, projected = factor @ factor.T, np.empty((length, length)), np.zeros((length, length))
    basis[:3] = np.linalg.qr(rng.standard_normal((length, 3)))[0].T
    for start in range(0, length, 3):
        extend_basis(basis[: start + 6], basis[start : start + 3] @ gram, start, projected)
    np.testing.assert_allclose(basis @ basis.T, np.eye(length), atol=1e-14, rtol=0)
    np.testing.assert_allclose(np.tril(projected), np.tril(basis @ gram @ basis.T), atol=1e-12, rtol=0)
