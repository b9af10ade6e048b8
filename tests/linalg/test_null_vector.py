import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import rankthree as r3
from tests import naive


@given(st.integers(1, 20), st.integers(0, 60), st.integers(1, 12), st.booleans(), st.integers(0, 999))
@example(2, 20_000, 4, True, 0)
@example(5, 9, 48, False, 0)
@example(40, 9, 48, False, 0)
@example(70, 3, 5, False, 0)
@example(5, 9, 49, False, 0)
@example(2, 0, 300, False, 0)
def test_matches_the_svd(count, extra_rows, n, weighted, seed):
    rng = np.random.default_rng(seed)
    a = rng.standard_normal((count, max(n - 1 + extra_rows, 1), n))
    weights = rng.uniform(0.5, 2, a.shape[:2]) if weighted else None
    result = r3.null_vector(a, weights=weights)
    a = a * np.sqrt(weights)[..., None] if weighted else a
    x = np.linalg.svd(np.pad(a, [(0, 0), (0, 1), (0, 0)]), full_matrices=False)[2][:, -1]
    x *= np.sign(np.take_along_axis(x, np.abs(x).argmax(axis=1)[:, None], axis=1))
    np.testing.assert_allclose(result.x, x, atol=1e-10, rtol=0)
    np.testing.assert_allclose(result.rss, np.square(a @ x[..., None]).sum(axis=(1, 2)), rtol=1e-9, atol=1e-24)
    assert (result.status == r3.Status.OK).all()


@pytest.mark.parametrize("count", [1, 9])
def test_the_condition_number_is_not_squared(count, rng):
    a = naive.with_spectrum((12, 4), [1, 1e-3, 1e-9, 0], rng)
    assert (np.abs(r3.null_vector(np.tile(a, (count, 1, 1))).x @ np.linalg.svd(a)[2][:3].T) < 1e-6).all()


@pytest.mark.parametrize("n", [3, 49])
def test_trouble_stays_in_its_own_problem(n, rng):
    a = np.tile(rng.standard_normal((60, n)), (6, 1, 1))
    a[1] *= 1e200
    a[2] *= 1e-200
    a[3], a[4, :, :2], a[5, 0, 0] = 0, 0, np.nan
    result = r3.null_vector(a)
    np.testing.assert_allclose(result.x[1:3], [result.x[0]] * 2, atol=1e-12, rtol=0)
    np.testing.assert_allclose(np.linalg.norm(result.x, axis=1), [1, 1, 1, 1, 1, np.nan])
    assert result.status.tolist() == [0, 0, 0, *[r3.Status.RANK_DEFICIENT] * 2, r3.Status.NOT_FINITE]
    with pytest.raises(ValueError, match="NaN"):
        r3.null_vector(a[5])


def test_a_tie_goes_to_the_first_component():
    result = r3.null_vector(np.float32([[3, 3], [1, 1]]))
    np.testing.assert_allclose(result.x, np.float32([0.5**0.5, -(0.5**0.5)]), strict=True)
