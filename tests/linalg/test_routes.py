"""Each shortcut against the definition of its problem, with trouble mixed in that it must leave to the others."""

import numpy as np
import pytest

import rankthree as r3
from rankthree.linalg import routes, triangles
from tests import naive


@pytest.fixture
def shortcuts_only(monkeypatch):
    """What they leave pending keeps a negative status."""
    monkeypatch.setattr(routes, "finish", lambda *_: None)
    monkeypatch.setattr(routes, "direct_cost", lambda *_: np.inf)


@pytest.fixture(params=["cheapest", "direct"])
def either_route(request, monkeypatch):
    cost = np.inf if request.param == "cheapest" else 0
    monkeypatch.setattr(routes, "direct_cost", lambda *_: cost)


def penalized(a, b, ridge, weights=None):
    a, b = naive.weighted(a, b, weights)
    x = np.linalg.lstsq(np.vstack([a, np.diag(np.sqrt(ridge * np.ones(a.shape[1])))]), np.r_[b, 0 * a[0]])[0]
    return x, np.sum((a @ x - b) ** 2)


@pytest.mark.usefixtures("shortcuts_only")
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2000, 9, 20), (2000, 9)),
        ((30, 400), (30,)),
        ((7, 60), (500, 7)),
        ((40, 1, 5, 70), (40, 3, 5)),
        ((3, 5, 70), (40, 1, 5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_wide_problems(a, b, dtype, rng):
    a, b = rng.standard_normal(a, dtype), rng.standard_normal(b, dtype)
    fit, x = r3.lstsq(a, b), (np.linalg.pinv(a.astype(float)) @ b[..., None])[..., 0]
    np.testing.assert_allclose(fit.x, x.astype(dtype), atol=100 * np.finfo(dtype).eps, rtol=0, strict=True)
    assert np.all((fit.status == r3.Status.RANK_DEFICIENT) & (fit.rank == a.shape[-2]) & (fit.rss == 0))


@pytest.mark.usefixtures("either_route")
@pytest.mark.parametrize("n", [12, 110])
@pytest.mark.parametrize("nan_policy", ["propagate", "omit"])
def test_wide_problems_in_trouble(n, nan_policy, rng):
    a, b, weights = rng.standard_normal((20, 6, n)), rng.standard_normal((20, 6)), rng.uniform(0.5, 2, (20, 6))
    a[1, 2], a[2], b[3] = a[1, 3], 0, 0
    a[4, 0, 0], b[5, 1], weights[4, 0], weights[5, 1] = np.nan, np.nan, 0, nan_policy == "omit"
    for k, condition in enumerate([1e3, 1e5, 3e6, 1e8], 6):
        a[k] = naive.with_spectrum((6, n), np.geomspace(1, 1 / condition, 6), rng)
    expected = [naive.lstsq(*problem) for problem in zip(a, b, weights * ~np.isnan(b), strict=True)]
    a[10], a[11], b[12] = a[10] * 1e200, a[11] * 1e-200, b[12] * 1e-300
    a[17, 0, 0], weights[18, 0], weights[19] = np.inf, -1, 0
    fit = r3.lstsq(a, b, weights=weights, nan_policy=nan_policy)
    fit.x[10:13] *= [[1e200], [1e-200], [1e300]]
    for k, (x, rss, rank) in enumerate(expected[:17]):
        np.testing.assert_allclose(fit.x[k], x, atol=(1e-7 if 6 <= k < 10 else 1e-13) * np.abs(x).max(), rtol=0)
        assert (fit.rank[k], fit.rss[k]) == (rank, pytest.approx(rss, abs=1e-12))
    assert fit.status[17:].tolist() == [r3.Status.NOT_FINITE, r3.Status.NOT_FINITE, r3.Status.DEGENERATE]
    unit_columns = a[6] / np.linalg.norm(a[6], axis=0)
    assert r3.lstsq(a[6], b[6], rcond=0.03).rank == np.linalg.matrix_rank(unit_columns, rtol=0.03) < 6


@pytest.mark.usefixtures("shortcuts_only")
@pytest.mark.parametrize("kind", ["number", "vector", "free intercept", "for each"])
@pytest.mark.parametrize("weighted", [False, True])
def test_wide_ridges(kind, weighted, rng):
    a, b = rng.standard_normal((3, 12, 150)), rng.standard_normal((3, 12))
    weights = np.maximum(rng.normal(1, 1, (3, 12)), 0) if weighted else np.ones((3, 12))
    ridge = {
        "number": 2.0,
        "vector": rng.uniform(0.1, 9, 150),
        "free intercept": np.r_[0, 0, np.full(148, 5.0)],
        "for each": rng.uniform(0.1, 9, (3, 150)),
    }[kind]
    fit = r3.lstsq(a, b, ridge=ridge, weights=weights if weighted else None)
    assert (fit.status == r3.Status.OK).all()
    for k in range(3):
        x, rss = penalized(a[k], b[k], np.broadcast_to(ridge, (3, 150))[k], weights[k])
        np.testing.assert_allclose(fit.x[k], x, atol=1e-13)
        assert fit.rss[k] == pytest.approx(rss, rel=1e-9)


@pytest.mark.usefixtures("shortcuts_only")
@pytest.mark.parametrize("size", [(400, 30), (35, 30), (20, 90)])
@pytest.mark.parametrize("sides", [(), (2, 1), (40, 1)])
def test_a_ridge_path(size, sides, rng):
    a, b, ridges = rng.standard_normal(size), rng.standard_normal((*sides, size[0])), np.geomspace(1e-3, 1e3, 60)
    fit = r3.lstsq(a, b, ridge=ridges[:, None])
    assert (fit.status == r3.Status.OK).all()
    for k in (0, 31, 59):
        x, rss = penalized(a, b.reshape(-1, size[0])[-1], ridges[k])
        np.testing.assert_allclose(fit.x.reshape(-1, 60, size[1])[-1, k], x, atol=1e-11)
        assert fit.rss.reshape(-1, 60)[-1, k] == pytest.approx(rss, rel=1e-6)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("size", [(1, 1), (1, 6), (2, 17), (9, 9), (29, 2), (3000, 12)])
def test_a_small_ridge_path(size, dtype, rng):
    a, b, ridges = rng.standard_normal(size, dtype), rng.standard_normal(size[0], dtype), np.geomspace(1e-3, 1e3, 11)
    fit, tolerance = r3.lstsq(a, b, ridge=ridges[:, None]), 1e-6 if dtype == "f4" else 1e-10
    x, rss = zip(*(penalized(a.astype(float), b, ridge) for ridge in ridges), strict=True)
    np.testing.assert_allclose(fit.x, np.array(x, dtype), atol=tolerance, rtol=0, strict=True)
    np.testing.assert_allclose(fit.rss, rss, rtol=10 * tolerance)
    assert np.all((fit.status == r3.Status.OK) & (fit.rank == size[1]))


@pytest.mark.parametrize("spread", [1, 1e4, 1e12])
def test_a_wide_matrix_with_unequal_columns(spread, rng):
    a, b = rng.standard_normal((5, 12)) * rng.permutation(np.geomspace(1, spread, 12)), rng.standard_normal(5)
    exact, fit = r3.lstsq(a, b, refine=True), r3.lstsq(a, b)
    assert (fit.rank, fit.rss, fit.status) == (5, 0, r3.Status.RANK_DEFICIENT)
    for x in (fit.x, r3.pinv(a) @ b):
        assert np.linalg.norm(x - exact.x) < 1e-10 * np.linalg.norm(x)


@pytest.mark.usefixtures("either_route")
def test_a_ridge_path_keeps_the_digits_of_small_columns(rng):
    a, b = rng.standard_normal((200, 6)) * np.geomspace(1e-6, 1e6, 6), rng.standard_normal(200)
    ridges = np.r_[0, np.geomspace(1e-14, 1e14, 29)]
    for ridge, x in zip(ridges, r3.lstsq(a, b, ridge=ridges[:, None]).x, strict=True):
        np.testing.assert_allclose(x, r3.lstsq(a, b, ridge=ridge, refine=True).x, rtol=1e-9)
    a[3, 3] = np.nan
    assert (r3.lstsq(a, b, ridge=ridges[:, None]).status == r3.Status.NOT_FINITE).all()


@pytest.mark.usefixtures("shortcuts_only")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize(
    ("m", "n", "count"), [(7, 2, 9001), (8, 3, 9001), (19, 17, 3005), (61, 9, 2003), (5000, 6, 203)]
)
def test_many_sides_in_every_layout(m, n, count, dtype, order, rng):
    a, b = rng.standard_normal((m, n)), np.asarray(rng.normal(0, 100, (count, m)), dtype, order)
    fit = r3.lstsq(a, b)
    assert (fit.status == r3.Status.OK).all()
    np.testing.assert_allclose(fit.x, b @ np.linalg.pinv(a).T, atol=1e-10)


@pytest.mark.parametrize(
    ("m", "n", "rank"), [(100, 40, 30), (30, 45, 9), (400, 200, 120), (400, 300, 200), (90, 200, 50)]
)
@pytest.mark.parametrize("spread", [1, 1e4])
@pytest.mark.parametrize("least", [1, 1e-6])
def test_rank_deficient_problems_with_unequal_columns(m, n, rank, spread, least, rng):
    a = naive.with_spectrum((m, n), np.geomspace(1, least, rank), rng) * np.geomspace(1, spread, n)
    b = rng.standard_normal(m)
    fit, (x, rss, _) = r3.lstsq(a, b), naive.lstsq(a, b, rcond=1e-13)
    assert (fit.rank, fit.rss) == (rank, pytest.approx(rss, rel=1e-6))
    assert np.linalg.norm(fit.x - x) < 1e-12 * spread / least * np.linalg.norm(x)


@pytest.mark.parametrize("method", ["qr", "normal"])
@pytest.mark.parametrize("sides", [1, 3])
@pytest.mark.parametrize(("m", "n"), [(9, 3), (70, 21)])
def test_deficient_problems_among_others(m, n, sides, method, monkeypatch, rng):
    monkeypatch.setattr(triangles, "SLAB_BYTES", 0)  # which makes three slabs
    ranks = np.r_[np.full(20, n), rng.integers(1, n + 1, 130)]
    a = np.array([rng.standard_normal((m, rank)) @ rng.standard_normal((rank, n)) for rank in ranks])
    b, weights = rng.standard_normal((150, sides, m)), rng.uniform(0.5, 2, (150, m))
    weights[30, 2:], a[31, :, 0], b[32] = 0, 0, b[32] * 1e200
    a[149, 0, 0] = np.nan

    def solve(order):
        return r3.lstsq(a[order, None], b[order], weights=weights[order, None], method=method, rcond=1e-11)

    fit, order = solve(slice(None)), rng.permutation(150)
    np.testing.assert_array_equal(solve(order).x, fit.x[order])
    assert (fit.status[149] == r3.Status.NOT_FINITE).all()
    for k in range(149):
        unit = 1e200 if k == 32 else 1
        x, rss, rank = naive.lstsq(a[k], b[k, -1] / unit, weights[k], rcond=1e-11)
        np.testing.assert_allclose(fit.x[k, -1] / unit, x, atol=1e-8 * np.abs(x).max(), rtol=0)
        assert fit.rank[k, -1] == rank
        assert k == 32 or fit.rss[k, -1] == pytest.approx(rss, rel=1e-8, abs=1e-20)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("is_deficient", [False, True])
def test_a_few_wide_problems(is_deficient, dtype, rng):
    a, b = rng.standard_normal((2, 3, 4, 37), dtype), rng.standard_normal((2, 3, 4), dtype)
    if is_deficient:
        a[1, 2, 3] = a[1, 2, 0]
    fit, x = r3.lstsq(a, b), (np.linalg.pinv(a.astype(float), 1e-12) @ b[..., None])[..., 0]
    np.testing.assert_allclose(fit.x, x.astype(dtype), atol=100 * np.finfo(dtype).eps, rtol=0, strict=True)
    assert fit.rank.tolist() == [[4, 4, 4], [4, 4, 4 - is_deficient]]
    np.testing.assert_array_equal(fit.status, np.full((2, 3), r3.Status.RANK_DEFICIENT, np.int8), strict=True)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("shape", [(70, 1), (1, 47), (63, 3), (5, 90), (300, 17)])
def test_thin_inverses_among_trouble(shape, dtype, rng):
    a, short = rng.standard_normal((2, 6, *shape), dtype), min(shape)
    a[0, 1], a[0, 2], a[1, 5, 0, 0] = 0, 1, np.nan
    a[0, 3] = naive.with_spectrum(shape, np.geomspace(1, 1e-4, short), rng)
    a[1, 4] *= 1e-43 if dtype == "f4" else 1e-310  # its inverse overflows
    inverses = r3.pinv(a)
    assert (inverses.shape, inverses.dtype) == ((2, 6, *shape[::-1]), dtype)
    assert np.isnan(inverses[1, 4:]).all()
    for matrix, inverse in zip(a.reshape(-1, *shape)[:10], inverses.reshape(-1, *shape[::-1]), strict=False):
        expected = np.linalg.pinv(matrix.astype(float), 1e-12)
        tolerance = (1e-6 if dtype == "f4" else 1e-11) * np.abs(expected).max()
        np.testing.assert_allclose([inverse, r3.pinv(matrix)], [expected] * 2, atol=tolerance, rtol=0)


@pytest.mark.parametrize("n", [20, 260])
def test_a_cut_through_the_spectrum_is_the_svds(n, rng):
    a, b = naive.with_spectrum((300, n), np.geomspace(1, 1e-4, n), rng), rng.standard_normal(300)
    a /= np.linalg.norm(a, axis=0)
    fit, (x, rss, rank) = r3.lstsq(a, b, rcond=0.011), naive.lstsq(a, b, rcond=0.011)
    assert (fit.rank, fit.rss) == (rank, pytest.approx(rss))
    np.testing.assert_allclose(fit.x, x, atol=1e-10)


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_options_and_broadcasting_gets_the_direct_routes_answer(seed, monkeypatch):
    rng = np.random.default_rng(seed)

    def some_axes(batch):
        return tuple(length if rng.random() < 0.5 else 1 for length in batch[rng.integers(len(batch) + 1) :])

    for _ in range(60):
        (m, n), batch = rng.integers(1, 9, 2), tuple(rng.integers(1, 12, rng.integers(3)))
        a = rng.standard_normal((*some_axes(batch), m, n)).astype(rng.choice(["f8", "f4"]))
        b = rng.standard_normal((*some_axes(batch), m))
        b[rng.random(b.shape) < rng.choice([0, 0.1])] = np.nan
        if rng.random() < 0.3:
            a, b = np.broadcast_to(a, (*batch, m, n)), np.broadcast_to(b, (*batch, m))
        weights = [None, None, rng.random((*some_axes(batch), m)) < 0.8, rng.uniform(0.5, 2, (*some_axes(batch), m))]
        ridges = [None, 0.5, rng.integers(0, 3, n), rng.integers(0, 9, (*some_axes(batch), 1)), rng.random((*batch, n))]
        options = {
            "weights": weights[rng.integers(4)],
            "ridge": ridges[rng.integers(5)],
            "nan_policy": str(rng.choice(["propagate", "omit"])),
        }
        fits = []
        for cost in (0, np.inf):
            monkeypatch.setattr(routes, "direct_cost", lambda *_, cost=cost: cost)
            fits.append(r3.lstsq(a[None], b, **options))
        for name in ("status", "rank", "x", "rss"):
            np.testing.assert_allclose(*(getattr(fit, name) for fit in fits), rtol=1e-7, atol=1e-9, strict=True)
