import math

import numba
import numpy as np
import pytest

from rankthree._kernels.runtime import jit
from rankthree._kernels.runtime.simd import lane_sum, unzip, where
from rankthree._kernels.runtime.span import as_vectors


@jit.step
def formula(a, b):
    total = 0.0
    total += where((a > b) | (a == 0), math.sqrt(abs(a)), -b / 3)
    return max(total, 0.25) * 2 - min(a, b)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors_compute_what_numbers_do(dtype, rng):
    @numba.njit
    def both_ways(a, b, wide, narrow):
        for j in range(len(as_vectors(a))):
            as_vectors(wide)[j] = formula(as_vectors(a)[j], as_vectors(b)[j])
        for j in range(len(a)):
            narrow[j] = formula(a[j], b[j])

    a, b, wide, narrow = rng.standard_normal((4, 64)).astype(dtype)
    both_ways(a, b, wide, narrow)
    expected = np.maximum(np.where(a > b, np.sqrt(abs(a)), -b / 3), 0.25) * 2 - np.minimum(a, b)
    np.testing.assert_allclose([wide, narrow], [expected] * 2, atol=8 * np.finfo(dtype).eps, rtol=0)


def test_unzip_and_lane_sum():
    @numba.njit
    def sums(items):
        even, odd = unzip(as_vectors(items)[0], as_vectors(items)[1])
        return lane_sum(even), lane_sum(odd)

    assert sums(2.0 ** np.arange(8)) == (1 + 4 + 16 + 64, 2 + 8 + 32 + 128)
