import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankthree as r3
from rankthree.linalg import squared, subspace, svd
from rankthree.linalg.costs import Route
from tests import naive

orders = pytest.mark.parametrize("order", ["C", "F"])
cheapest_only = pytest.mark.parametrize("route", ["cheapest"], indirect=True)
dtypes = pytest.mark.parametrize("dtype", [np.float64, np.float32])


@pytest.fixture(autouse=True, params=["cheapest", "gram", "lanczos", "krylov"])
def route(request, monkeypatch):
    """Each must keep the same promises, so small matrices are sent down all of them."""
    if request.param != "cheapest":
        run = {"gram": squared._by_gram, "lanczos": squared._by_lanczos, "krylov": lambda *_: None}[request.param]
        monkeypatch.setattr(svd, "_whole_solver", lambda *_: None)
        monkeypatch.setattr(svd, "_is_whole_cheaper", lambda *_: request.param == "gram")
        monkeypatch.setattr(squared, "routes", lambda *_: [Route(0, run)])
    return request.param


def check(matrix, rank=3, center=False, tol=None):
    result = r3.truncated_svd(matrix, rank, center=center, tol=tol)
    tol = tol or (1e-5 if matrix.dtype == np.float32 else 1e-8)
    u, s, vt = naive.svd(matrix, rank, center)
    assert naive.sine_between(result.u, u) <= tol
    assert naive.sine_between(result.vt.T, vt.T) <= tol
    np.testing.assert_allclose(result.s, s, rtol=tol)
    np.testing.assert_allclose((result.u * result.s) @ result.vt, (u * s) @ vt, atol=3 * tol * s[0], rtol=0)
    mean = matrix.mean(axis=1, dtype=np.longdouble).astype(float) * center
    np.testing.assert_allclose(result.mean, mean, atol=8 * np.finfo(matrix.dtype).eps * np.abs(matrix).max(), rtol=0)
    assert result.u.dtype == result.s.dtype == result.vt.dtype == result.mean.dtype == matrix.dtype
    assert result.status is r3.Status.OK
    return result


def noisy_rank_three(shape, rng, noise=1e-3):
    return rng.standard_normal((shape[0], 3)) @ rng.standard_normal((3, shape[1])) + rng.normal(0, noise, shape)


@cheapest_only
@given(
    shape=st.tuples(st.integers(2, 70), st.integers(3, 70)),
    rank=st.integers(1, 8),
    decay=st.sampled_from([0.3, 0.7, 0.95]),
    center=st.booleans(),
    order=st.sampled_from("CF"),
    dtype=st.sampled_from([np.float32, np.float64]),
    seed=st.integers(0, 999),
)
def test_matches_the_full_svd(shape, rank, decay, center, order, dtype, seed):
    matrix = naive.with_spectrum(shape, decay ** np.arange(min(shape)), np.random.default_rng(seed))
    check(np.asarray(matrix, dtype, order), min(rank, shape[0], shape[1] - center), center)


@orders
@dtypes
@pytest.mark.parametrize("shape", [(1201, 1503), (5000, 40), (40, 5000)])
@cheapest_only
def test_a_clear_gap_takes_few_passes(shape, dtype, order, rng):
    matrix = noisy_rank_three(shape, rng) + rng.normal(0, 5, (shape[0], 1))
    assert check(np.asarray(matrix, dtype, order), center=True).passes <= 2


@dtypes
@pytest.mark.parametrize("values", [0.99 ** np.arange(300), 1 / np.sqrt(1 + np.arange(300))])
def test_slow_decay(values, dtype, rng):
    check(naive.with_spectrum((300, 500), values, rng).astype(dtype))


@dtypes
@pytest.mark.parametrize("rank", [10, 40])
def test_higher_ranks(rank, dtype, rng):
    check(naive.with_spectrum((500, 400), 1 / np.sqrt(1 + np.arange(400)), rng).astype(dtype), rank, center=True)


@pytest.mark.parametrize("route", ["gram"], indirect=True)
@pytest.mark.parametrize("solver", [squared._by_lapack, squared._by_tridiagonal, squared._by_lanczos_on_gram])
@pytest.mark.parametrize("repeats", [1, 5])
def test_each_eigensolver_of_the_gram_matrix(repeats, solver, monkeypatch, rng):
    monkeypatch.setattr(squared, "_eigensolvers", lambda *_: [Route(0, solver)])
    values = np.r_[np.ones(repeats), 1 / np.sqrt(2 + np.arange(190))]
    assert check(naive.with_spectrum((200, 300), values, rng), 7).passes == 2


def test_a_value_that_repeats_more_often_than_a_block_is_wide(rng):
    check(naive.with_spectrum((500, 400), np.r_[np.full(7, 10.0), np.geomspace(9, 1, 393)], rng), 8)


@cheapest_only
@pytest.mark.parametrize("shape", [(4, 4), (12, 7), (6, 40), (70, 60)])
@pytest.mark.parametrize("center", [False, True])
def test_a_batch_of_small_matrices(shape, center, rng):
    batch = rng.standard_normal((19, *shape))
    batch[1], batch[2], batch[3, 1, 1] = 0, np.outer(batch[2, :, 0], batch[2, 0]), np.nan
    units = np.r_[np.ones(17), 1e200, 1e-200][:, None]
    result = r3.truncated_svd(batch * units[..., None], 2, center=center)
    assert result.status.tolist() == [r3.Status.OK, *[r3.Status.RANK_DEFICIENT] * 2, r3.Status.NOT_FINITE, *[0] * 15]
    for k in np.flatnonzero(result.ok):
        u, s, vt = naive.svd(batch[k], 2, center)
        np.testing.assert_allclose((result.u[k] * result.s[k] / units[k]) @ result.vt[k], (u * s) @ vt, atol=1e-8)
        np.testing.assert_allclose(result.mean[k] / units[k], batch[k].mean(axis=1) * center, atol=1e-14)
        np.testing.assert_allclose(
            [result.u[k].T @ result.u[k], result.vt[k] @ result.vt[k].T], [np.eye(2)] * 2, atol=1e-13
        )
        assert (result.u[k].max(axis=0) >= -result.u[k].min(axis=0)).all()


@cheapest_only
@pytest.mark.parametrize("shape", [(40, 100), (33, 9)])
def test_a_batch_in_which_only_some_spectra_can_be_squared(shape, rng):
    tail = 0.5 ** np.arange(6)
    spectra = [1, 0.9, 0.8], [1, 1, 0.8], [1, 1 - 1e-9, 1 - 2e-9], [1, 1e-2, 1e-3], [1, 1e-3, 1e-6]
    batch = np.array([naive.with_spectrum(shape, np.r_[top, 0.9 * top[2] * tail], rng) for top in spectra * 4])
    result = r3.truncated_svd(batch)
    for k, matrix in enumerate(batch):
        u, s, vt = naive.svd(matrix, 3, False)
        assert max(naive.sine_between(result.u[k], u), naive.sine_between(result.vt[k].T, vt.T)) < 1e-8
        np.testing.assert_allclose(result.s[k], s, rtol=1e-8)
        np.testing.assert_allclose(result.u[k].T @ matrix @ result.vt[k].T, np.diag(s), atol=1e-12)


@cheapest_only
@pytest.mark.parametrize("center", [False, True])
@orders
def test_many_values_of_a_steep_spectrum(order, center, rng):
    check(np.asarray(naive.with_spectrum((250, 180), np.arange(1, 181) ** -2.5, rng), order=order), 44, center)


def test_pure_noise(rng):
    check(rng.standard_normal((400, 900)))


@orders
@pytest.mark.parametrize("tol", [None, 0.05])
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("strength", [1.05, 30])
def test_a_direction_that_lives_in_one_row(strength, noise, tol, order, rng):
    matrix = np.zeros((900, 700))
    matrix[:, :-1] = naive.with_spectrum((900, 699), [9, 5, 1], rng) + rng.normal(0, noise, (900, 699))
    matrix[417] = 0
    matrix[417, -1] = strength
    check(np.asarray(matrix, order=order), tol=tol)


@orders
def test_huge_row_means(order, rng):
    matrix = noisy_rank_three((300, 400), rng, 0.1) + 1e8 * rng.uniform(1, 2, (300, 1))
    check(np.asarray(matrix, order=order), center=True)


@orders
@pytest.mark.parametrize("values", [[1, 1e-3, 1e-6, 3e-7, 1e-7], [1, 2e-7, 1e-7, 1e-9], [1, 1, 1e-6, 1e-12]])
def test_graded_spectrum(values, order, rng):
    check(np.asarray(naive.with_spectrum((150, 220), values, rng), order=order))


@orders
@pytest.mark.parametrize("values", [[1, 1e-3, 1e-5, 5e-6], [1, 2e-5, 1e-5, 1e-6]])
def test_centering_float32_keeps_a_graded_spectrum(values, order, rng):
    matrix = naive.with_spectrum((150, 221), values, rng) + rng.normal(0, 1e-3, (150, 1))
    check(np.asarray(matrix, np.float32, order), center=True)


@orders
@cheapest_only
def test_centering_float32_with_a_dominant_first_column(order, rng):
    matrix = np.outer(rng.standard_normal(300), np.r_[400, rng.standard_normal(1999)])
    check(np.asarray(matrix + rng.normal(0, 1e-4, matrix.shape), np.float32, order), 1, center=True)


@pytest.mark.parametrize("tol", [1e-2, 1e-12])
def test_other_tolerances(tol, rng):
    check(noisy_rank_three((200, 300), rng, 1.0), tol=tol)


@pytest.mark.parametrize(("dtype", "scale"), [(float, 1e200), (float, 1e-200), ("f4", 1e25), ("f4", 1e-25)])
def test_extreme_units(dtype, scale, rng):
    check((noisy_rank_three((30, 50), rng) * scale).astype(dtype), center=True)


@orders
@dtypes
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("true_rank", [0, 1, 2])
def test_low_rank_gives_orthonormal_factors(true_rank, center, dtype, order, rng):
    matrix = np.asarray(rng.normal(size=(40, true_rank)) @ rng.normal(size=(true_rank, 60)), dtype, order)
    result, atol = r3.truncated_svd(matrix, center=center), 100 * np.finfo(dtype).eps
    assert result.ok
    assert result.status is r3.Status.RANK_DEFICIENT
    np.testing.assert_allclose(result.u.T @ result.u, np.eye(3), atol=atol, rtol=0)
    np.testing.assert_allclose(result.vt @ result.vt.T, np.eye(3), atol=atol, rtol=0)
    np.testing.assert_allclose(result.mean[:, None] + (result.u * result.s) @ result.vt, matrix, atol=atol, rtol=0)


@pytest.mark.parametrize("values", [[1] * 50, [3, 2, 1, 1, *0.9 ** np.arange(1, 47)]])
def test_ties_give_one_of_the_leading_subspaces(values, rng):
    matrix = naive.with_spectrum((80, 50), values, rng)
    result = r3.truncated_svd(matrix)
    np.testing.assert_allclose(result.s, values[:3], rtol=1e-12)
    np.testing.assert_allclose(matrix @ result.vt.T, result.u * result.s, atol=1e-11, rtol=0)


@pytest.mark.parametrize(
    "view", [np.s_[::-1], np.s_[:, ::-1], np.s_[::2, ::3], np.s_[3:40, 5:71], np.s_[:, ::2]], ids=str
)
@orders
def test_views_are_read_in_place(view, order, rng):
    matrix = np.asarray(noisy_rank_three((61, 90), rng), order=order)
    matrix.flags.writeable = False
    check(matrix[view], center=True)


def test_lists_integers_and_foreign_byte_order(rng):
    matrix = rng.integers(-9, 9, (7, 9))
    for given_as in (matrix, matrix.tolist(), matrix.astype(">f8")):
        np.testing.assert_array_equal(r3.truncated_svd(given_as).u, r3.truncated_svd(matrix.astype(float)).u)


def test_a_bad_matrix_in_a_batch_leaves_the_rest(rng):
    batch = rng.standard_normal((2, 2, 12, 9))
    batch[0, 1, 3, 4] = np.inf
    result = r3.truncated_svd(batch, 2)
    assert result.status.tolist() == [[r3.Status.OK, r3.Status.NOT_FINITE], [r3.Status.OK] * 2]
    assert np.isnan(result.u[0, 1]).all()
    np.testing.assert_allclose(result.vt[1, 1], r3.truncated_svd(batch[1, 1], 2).vt, atol=1e-13)
    assert r3.truncated_svd(batch[:0], 2).u.shape == (0, 2, 12, 2)


def test_unconverged_factors_are_not_an_answer(monkeypatch, rng):
    monkeypatch.setattr(subspace, "MAX_PASSES", 4)
    monkeypatch.setattr(svd, "_is_whole_cheaper", lambda *_: False)
    matrix = naive.with_spectrum((300, 300), np.r_[1e7, np.linspace(2, 1, 299)], rng)  # too graded to be squared
    with pytest.raises(np.linalg.LinAlgError, match="did not reach tol"):
        r3.truncated_svd(matrix)
    assert np.isnan(r3.truncated_svd(matrix[None]).s).all()


@orders
@cheapest_only
def test_makes_no_copy(order, rng):
    matrix = np.asarray(noisy_rank_three((2000, 3000), rng), order=order)
    r3.truncated_svd(matrix, center=True)
    tracemalloc.start()
    r3.truncated_svd(matrix, center=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * matrix.nbytes


@pytest.mark.parametrize(
    ("matrix", "options", "error", "message"),
    [
        (np.ones(5), {}, ValueError, "must be a matrix"),
        (np.ones((0, 5)), {}, ValueError, "must be a matrix"),
        (np.ones((2, 5)), {}, ValueError, "between 1 and 2"),
        (np.ones((5, 5)), {"rank": 2.5}, TypeError, "integer"),
        (np.ones((5, 5)), {"tol": 0}, ValueError, "tol"),
        (np.ones((5, 5), complex), {}, TypeError, "real numbers"),
        ([[1, 2, 3], [1, 2]], {}, ValueError, "rectangular"),
        (np.diag([1, np.nan, 1]), {}, ValueError, "NaN or infinity"),
        (np.ma.masked_equal(np.eye(4), 1), {}, ValueError, "NaN or infinity"),
    ],
)
def test_bad_input(matrix, options, error, message):
    with pytest.raises(error, match=message):
        r3.truncated_svd(matrix, **options)


def test_tiny_singular_matrices_converge(rng):
    for _ in range(300):
        matrix = rng.integers(0, 10, (rng.integers(3, 6), 3)).astype(float)
        result = r3.truncated_svd(matrix, center=True)
        np.testing.assert_allclose(result.mean[:, None] + (result.u * result.s) @ result.vt, matrix, atol=1e-12, rtol=0)


@orders
@dtypes
@pytest.mark.parametrize("center", [False, True])
def test_awkward_sizes(center, dtype, order, rng):
    """Around the width of a register, and the sizes at which a pass is cut into more blocks."""
    sizes = [1, 2, 3, 4, 5, 7, 8, 9, 17, 31, 33, 127, 129]
    for shape in [*itertools.product(sizes, sizes), (1, 4099), (4099, 2), (257, 1031), (1031, 257)]:
        if rank := min(3, shape[0], shape[1] - center):
            matrix = naive.with_spectrum(shape, 0.3 ** np.arange(min(*shape, 6)), rng)
            check(np.asarray(matrix, dtype, order), rank, center)
