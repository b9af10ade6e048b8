import numba
import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree._kernels.affine.metric import gauss_newton
from rankthree._kernels.runtime.span import span


@pytest.mark.parametrize("scaled", [False, True])
def test_damping_recovers_from_a_start_where_full_steps_fail(scaled):
    rows = np.ascontiguousarray(synthetic.scene(20, 5, turn=60).rotations[:, :2])
    start = (1.0, 0.3, 0.0), (0.0, 0.2, 0.0), (0.0, 0.1, 0.15)
    q, rms, iterations, status = numba.njit(lambda m: gauss_newton(span(m), start, scaled))(rows)
    assert (status, iterations > 5) == (r3.Status.OK, True)
    assert rms < 1e-10
    np.testing.assert_allclose(np.array(q) @ np.transpose(q), np.eye(3), atol=1e-9, rtol=0)
