import numpy as np
import pytest
import scipy.optimize
from hypothesis import example, given
from hypothesis import strategies as st

import rankthree as r3


@given(
    st.integers(1, 12),
    st.integers(1, 40),
    st.integers(1, 16),
    st.sampled_from(["plain", "positive", "twins"]),
    st.integers(0, 999),
)
@example(2, 20_000, 4, "plain", 0)
@example(70, 12, 5, "twins", 0)
@example(20, 300, 3, "plain", 0)
@example(2, 300, 260, "positive", 0)
@example(2, 10, 300, "positive", 0)
def test_agrees_with_scipy_and_is_optimal(count, m, n, kind, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.standard_normal((count, m, n)), rng.standard_normal((count, m))
    if kind == "positive":
        a, b = abs(a), abs(b)
    if kind == "twins":
        a[..., -1], a[..., n // 2] = a[..., 0], 0
    result = r3.nnls(a, b)
    for matrix, side, x, rss in zip(a, b, result.x, result.rss, strict=True):
        residual = side - matrix @ x
        slopes, tol = matrix.T @ residual, 1e-11 * m * (1 + x.max())
        assert x.min() >= 0
        assert slopes.max() < tol
        assert np.abs(slopes[x > 0]).max(initial=0) < tol
        assert rss == pytest.approx(residual @ residual, abs=tol)
        assert rss == pytest.approx(scipy.optimize.nnls(matrix, side, maxiter=100 * n)[1] ** 2, abs=tol)


@pytest.mark.parametrize("unit", [1e-15, 1e-200, 1e150])
def test_units_do_not_matter(unit, rng):
    a, b = rng.standard_normal((50, 30, 6)), rng.standard_normal((50, 30))
    np.testing.assert_allclose(r3.nnls(a * unit, b * unit).x, r3.nnls(a, b).x, rtol=1e-10)


def test_nearly_parallel_columns():
    t = np.linspace(0, 1, 200)
    a = np.exp(-np.outer(t, np.linspace(0, 10, 40)))
    b = a[:, 7] + 2 * a[:, 30] + 1e-6 * np.sin(90 * t)
    assert r3.nnls(a, b).rss == pytest.approx(scipy.optimize.nnls(a, b, maxiter=4000)[1] ** 2, rel=1e-6)


def test_batches_and_types(rng):
    b = rng.standard_normal((2, 5, 3)).astype("f4")
    b[1, 2, 0] = np.nan
    result, expected = r3.nnls(np.eye(3, dtype="f4"), b), np.maximum(b, 0)
    expected[1, 2] = np.nan
    np.testing.assert_allclose(result.x, expected, rtol=1e-6, strict=True)
    assert result.ok.sum() == 9
    assert r3.nnls(np.empty((0, 4, 2)), np.ones(4)).x.shape == (0, 2)
    assert r3.nnls(np.empty((1, 0, 2)), []).status == r3.Status.DEGENERATE
    with pytest.raises(ValueError, match="NaN"):
        r3.nnls(np.eye(3), b[1, 2])


@pytest.mark.parametrize(("dtype", "tol"), [(np.float64, 1e-8), (np.float32, 1e-3)])
def test_rounding_never_passes_for_a_new_direction(dtype, tol, rng):
    a = (rng.normal(size=(5000, 20, 3)) @ rng.normal(size=(5000, 3, 10))).astype(dtype)
    b = rng.normal(size=(5000, 20)).astype(dtype)
    result = r3.nnls(a, b)
    np.testing.assert_allclose(result.rss, np.square((a @ result.x[..., None])[..., 0] - b).sum(axis=1), rtol=tol)


def test_a_long_float32_fit_keeps_all_its_columns():
    t = np.linspace(0, 1, 100_000)
    a = (np.vander(t, 7) * (-1) ** np.arange(7)).astype("f4")
    truth = np.array([32, 96, 108, 56, 14, 2, 1.0])
    np.testing.assert_allclose(r3.nnls(a, (a @ truth).astype("f4")).x, truth, rtol=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (20, 4), (3, 9), (12, 12), (300, 20)])
def test_one_problem_gets_the_answer_that_it_gets_in_a_batch(size, rng):
    a, b = rng.standard_normal((30, *size)), rng.standard_normal((30, size[0]))
    a[0], a[1, :, -1], a[2], b[3] = 0, a[1, :, 0], a[2] * 1e200, 0
    batch = r3.nnls(a, b)
    for k in range(30):
        alone = r3.nnls(a[k], b[k])
        np.testing.assert_allclose(a[k] @ alone.x, a[k] @ batch.x[k], atol=1e-9)
        assert (alone.rss, alone.status) == (pytest.approx(batch.rss[k], abs=1e-12), r3.Status.OK)
        assert alone.x.min() >= 0
    with pytest.raises(ValueError, match="overflows"):
        r3.nnls(np.full(size, 1e-200), np.full(size[0], 1e200))
