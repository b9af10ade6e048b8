"""The block Cholesky factor, against a dense solve."""

import numpy as np
import pytest

from rankthree._kernels.dense.skyline import factor_skyline, skyline_of, solve_skyline
from rankthree._kernels.runtime.simd import LANES


@pytest.mark.parametrize("seed", range(5))
def test_any_outline_and_any_sizes_of_nodes(seed):
    rng, count = np.random.default_rng(seed), 12
    first, sizes = rng.integers(0, np.arange(count) + 1), rng.integers(1, LANES + 1, count)
    matrix = skyline_of(first, sizes)
    node = np.arange(count).repeat(sizes)
    lower = np.tril(rng.uniform(-1, 1, (len(node), len(node)))) * (node >= first[node, None])
    dense = lower + lower.T + len(node) * np.eye(len(node))
    rows, right = [], np.zeros((count, LANES))
    for i in range(count):
        columns = slice(matrix.offsets[first[i]], matrix.offsets[i + 1])
        rows.append(np.pad(dense[columns][:, node == i], ((0, 0), (0, LANES - sizes[i]))))
    matrix.values = np.concatenate(rows).ravel()
    is_unknown = np.arange(LANES) < sizes[:, None]
    right[is_unknown] = given = rng.normal(size=len(node))
    assert factor_skyline(matrix)
    solve_skyline(matrix, right)
    np.testing.assert_allclose(right[is_unknown], np.linalg.solve(dense, given), atol=1e-13)
