import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankthree as r3
from rankthree.linalg import plan
from tests import naive

methods = pytest.mark.parametrize("method", ["qr", "normal"])
TALL = 2 * plan.PART_ROWS

# (problems, rows, columns) on both sides of each crossover.
REGIMES = {
    (7, 20, 3): "rows",
    (8, 20, 3): "lanes",
    (9, 160, plan.LANE_COLUMNS): "lanes",
    (9, 160, plan.LANE_COLUMNS + 1): "rows",
    (9, plan.LANE_ROWS, 4): "lanes",
    (9, plan.LANE_ROWS + 1, 4): "rows",
    (2, TALL - 1, 5): "rows",
    (2, TALL + 3, 5): "tall",
    (plan.ENOUGH_ITEMS, TALL, 2): "rows",
    (2, 300, plan.KERNEL_COLUMNS): "rows",
    (2, 300, plan.KERNEL_COLUMNS + 1): "lapack",
    (2, 3, plan.UNDERDETERMINED_COLUMNS): "rows",
    (2, 3, plan.UNDERDETERMINED_COLUMNS + 1): "lapack",
}
regimes = pytest.mark.parametrize("shape", REGIMES, ids=str)
ONE_OF_EACH = pytest.mark.parametrize("size", [(30, 4), (5000, 4), (TALL, 4), (300, plan.KERNEL_COLUMNS + 1)], ids=str)


def check(a, b, weights=None, tol=1e-9, **options):
    result = r3.lstsq(a, b, weights=weights, **options)
    shape = result.x.shape[:-1]
    a, b = np.broadcast_to(a, shape + a.shape[-2:]), np.broadcast_to(b, shape + b.shape[-1:])
    for index in np.ndindex(shape):
        own_weights = None if weights is None else np.broadcast_to(weights, b.shape)[index]
        if not (b.shape[-1] if weights is None else own_weights.any()):
            assert np.asarray(result.status)[index] == r3.Status.DEGENERATE
            continue
        x, rss, rank = naive.lstsq(a[index], b[index], own_weights)
        np.testing.assert_allclose(result.x[index], x, atol=tol * np.abs(x).max(), rtol=0)
        assert np.asarray(result.rss)[index] == pytest.approx(rss, rel=tol, abs=1e-18)
        assert np.asarray(result.rank)[index] == rank
        assert np.asarray(result.status)[index] == (r3.Status.OK if rank == len(x) else r3.Status.RANK_DEFICIENT)
    return result


@given(
    count=st.integers(1, 19),
    m=st.integers(0, 90),
    n=st.integers(1, 14),
    rank=st.integers(0, 20),
    weights=st.sampled_from([None, bool, np.float32, float]),
    options=st.sampled_from([{}, {"method": "normal"}, {"refine": True}]),
    seed=st.integers(0, 999),
)
def test_matches_the_svd_solution(count, m, n, rank, weights, options, seed):
    rng = np.random.default_rng(seed)
    a = rng.standard_normal((count, m, rank)) @ rng.standard_normal((count, rank, n))
    weights = weights and np.maximum(rng.normal(0.5, 1, (count, m)), 0).astype(weights)
    check(a, rng.standard_normal((count, m)), weights, tol=1e-8, **options)


@methods
@regimes
def test_every_regime(shape, method, rng):
    a, b, weights = rng.standard_normal(shape), rng.standard_normal(shape[:2]), rng.uniform(0.1, 2, shape[:2])
    assert plan.plan_for(a, b, None).regime == REGIMES[shape]
    a[1, :, -1] = 3 * a[1, :, 0]
    check(a, b, method=method)
    a[0, 1], b[1, 0], weights[0, 1], weights[1, 0] = np.nan, np.inf, 0, 0
    check(a, b, weights, method=method)


@pytest.mark.parametrize(
    ("a", "b", "weights"),
    [
        ((12, 3), (700, 12), None),
        ((12, 3), (11, 12), (12,)),
        ((9, 1, 70, 4), (9, 6, 70), (9, 1, 70)),
        ((1, 5, 12, 3), (4, 5, 12), None),
        ((12, 3), (2, 3, 12), (3, 12)),
        ((10, 12, 3), (12,), None),
        ((12, 3), (12,), (10, 12)),
        ((2, 1, 3, 1, 9, 2), (4, 1, 5, 9), None),
        ((2, TALL, 3), (3, 2, TALL), None),
        ((2, 2, 50), (3, 2, 2), None),
        ((3, 7), (20, 3), None),
    ],
    ids=str,
)
@methods
def test_broadcasting(a, b, weights, method, rng):
    check(rng.standard_normal(a), rng.standard_normal(b), weights and rng.uniform(0, 1, weights), method=method)


def test_strides_and_dtypes(rng):
    a, b = rng.integers(-99, 99, (4, 40, 22)).T[::-2, ::2], rng.integers(-99, 99, (20, 11)).T[:, ::-1]
    expected = check(a, b).x
    for a_type, b_type in [("f8", "f4"), ("i2", ">f8"), ("f2", "i8"), (object, "f8")]:
        np.testing.assert_array_equal(r3.lstsq(a.astype(a_type), b.astype(b_type)).x, expected, strict=True)
    single = r3.lstsq(a.astype("f4"), b.astype("f4"), weights=np.ones(20))
    np.testing.assert_array_equal(single.x, expected.astype("f4"), strict=True)
    assert single.rss.dtype == np.float32


@methods
@ONE_OF_EACH
def test_a_batch_of_every_kind_of_trouble(size, method, rng, capfd):
    a, b = np.tile(rng.standard_normal(size), (11, 1, 1)), np.tile(rng.standard_normal(size[0]), (11, 1))
    a[1, :, 1], a[2, :, 2], a[3], b[4] = a[1, :, 0], 0, 0, 0
    a[5] = naive.with_spectrum(size, np.geomspace(1, 1e-7, size[1]), rng)
    a[6] *= 1e200
    a[7] *= 1e-200
    a[8] *= 1e-200
    b[8] *= 1e-200
    a[9, 3, 1], b[10, 2] = np.nan, np.inf
    result, healthy = r3.lstsq(a, b, method=method), check(a[:6], b[:6], tol=1e-7, method=method)
    np.testing.assert_allclose(result.x[:6], healthy.x, rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(result.x[6:9] * [[1e200], [1e-200], [1]], [healthy.x[0]] * 3, rtol=1e-8)
    assert result.rank.tolist() == [*healthy.rank, *[size[1]] * 3, 0, 0]
    assert result.status.tolist() == [*healthy.status, *[r3.Status.OK] * 3, *[r3.Status.NOT_FINITE] * 2]
    assert np.isnan(result.x[9:]).all()
    assert np.isnan(result.rss[9:]).all()
    assert capfd.readouterr() == ("", "")


@ONE_OF_EACH
def test_a_bad_right_hand_side_leaves_its_neighbours(size, rng):
    a, b = rng.standard_normal(size), rng.standard_normal((21, size[0]))
    expected = r3.lstsq(a, b).x
    b[4, 0], b[7], expected[4] = np.nan, b[7] * 2.0**-900, np.nan
    found = r3.lstsq(a, b).x
    found[7] *= 2.0**900
    np.testing.assert_allclose(found, expected, atol=1e-13, rtol=0)


@methods
def test_answers_do_not_depend_on_the_place_in_the_batch(method, rng):
    a, b = rng.standard_normal((5003, 40, 5)), rng.standard_normal((5003, 40))
    a[::7, :, 0], a[3::11, :, 1], b[::5] = a[::7, :, 1], a[3::11, :, 2] + 1e-6 * b[3::11], a[::5].sum(axis=2)
    order = rng.permutation(5003)
    first, second = r3.lstsq(a, b, method=method), r3.lstsq(a[order], b[order], method=method)
    np.testing.assert_array_equal(first.x[order], second.x)
    np.testing.assert_array_equal(first.rss[order], second.rss)
    np.testing.assert_array_equal(r3.lstsq(a[1], b).x[order], r3.lstsq(a[1], b[order]).x)


@pytest.mark.parametrize("scale", [1e8, 1e150])
@pytest.mark.parametrize("padding", [0, plan.KERNEL_COLUMNS])
def test_minimum_norm_with_columns_in_different_units(scale, padding, rng):
    basis = rng.standard_normal((400, 3 + padding))
    u, v, w = basis.T[:3]
    a = np.column_stack([scale * u, 2 * scale * u, v / scale, w, 3 * w, basis[:, 3:]])
    expected = [1 / 5 / scale, 2 / 5 / scale, scale, 1 / 10, 3 / 10]
    np.testing.assert_allclose(r3.lstsq(a, u + v + w).x[:5], expected, rtol=1e-9)


def test_underdetermined_with_a_tiny_column():
    np.testing.assert_allclose(r3.lstsq([[1, 1e-12]], [2]).x, [2, 2e-12], rtol=1e-14)


@methods
@pytest.mark.parametrize("count", [1, 8])
def test_kahan(count, method):
    c, s = np.cos(1.0), np.sin(1.0)
    kahan = s ** np.arange(60)[:, None] * (np.eye(60) - c * np.triu(np.ones((60, 60)), 1))
    assert (r3.lstsq(np.tile(kahan, (count, 1, 1)), np.ones(60), method=method).rank == 59).all()


@methods
def test_float32_rank(method, rng):
    products = rng.standard_normal((500, 20, 2), "f4") @ rng.standard_normal((500, 2, 5), "f4")
    assert (r3.lstsq(products, np.ones(20, "f4"), method=method, rcond=1e-6).rank == 2).all()
    t = np.linspace(0, 1, 10**6, dtype="f4")
    fit = r3.lstsq(np.column_stack([t**0, t, t**2]), 1 + 2 * t + 3 * t**2, method=method)
    assert fit.rank == 3
    np.testing.assert_allclose(fit.x, [1, 2, 3], rtol=1e-5)


@methods
@pytest.mark.parametrize("count", [1, 9])
@pytest.mark.parametrize(
    ("start", "stop", "rows", "degree"), [(0, 1, 100_000, 6), (0, 1, 300, 9), (1990, 2020, 360, 2), (2015, 2020, 6, 2)]
)
def test_float32_data_count_as_exact(start, stop, rows, degree, count, method, rng):
    a = np.vander(np.linspace(start, stop, rows), degree + 1).astype("f4")
    b = (np.cos(np.linspace(0, 3, rows)) + rng.normal(0, 0.01, rows)).astype("f4")
    x, rss, _ = naive.lstsq(a / np.linalg.norm(a.astype(float), axis=0), b, rcond=0)
    x /= np.linalg.norm(a.astype(float), axis=0)
    fit = r3.lstsq(np.tile(a, (count, 1, 1)), b, method=method)
    assert (fit.status == r3.Status.OK).all()
    np.testing.assert_allclose(fit.x[-1], x, rtol=1e-6)
    np.testing.assert_allclose(fit.rss, rss, rtol=1e-6)
    np.testing.assert_allclose(r3.pinv(a), r3.pinv(a.astype(float)), rtol=1e-6)


def test_float32_columns_that_depend_exactly_on_others_are_found(rng):
    groups = np.eye(3, dtype="f4")[rng.integers(0, 3, 100_000)]
    a = np.column_stack([np.ones(100_000, "f4"), groups])
    fit = r3.lstsq(a, groups @ np.float32([1, 2, 5]))
    assert fit.rank == 3
    np.testing.assert_allclose(fit.x, [2, -1, 0, 3], atol=1e-6)


def test_rcond(rng):
    a = naive.with_spectrum((9, 4), [1, 1, 1e-3, 1e-9], rng)
    assert [r3.lstsq(a, np.ones(9), rcond=rcond).rank for rcond in (0, None, 1e-6, 0.1)] == [4, 4, 3, 2]


@ONE_OF_EACH
@pytest.mark.parametrize("condition", [1, 3e2, 1e4])
def test_normal_equations_keep_their_promise(size, condition, rng):
    a = np.array([naive.with_spectrum(size, np.geomspace(1, 1 / condition, size[1]), rng) for _ in range(5)])
    b = a.sum(axis=2) + 1e-7 * rng.standard_normal(a.shape[:2])
    normal, qr = r3.lstsq(a, b, method="normal"), r3.lstsq(a, b)
    np.testing.assert_allclose(normal.x, qr.x, atol=1e-9, rtol=0)
    np.testing.assert_allclose(normal.rss, qr.rss, rtol=1e-7)


@pytest.mark.parametrize("condition", [1e3, 1e8, 1e13])
def test_refinement_reaches_the_exact_solution(condition, rng):
    a, b = naive.with_spectrum((37, 5), np.geomspace(1, 1 / condition, 5), rng), rng.standard_normal((2, 37))
    weights = rng.uniform(0.5, 3, 37)
    exact = [naive.exact_lstsq(a, side, weights) for side in b]
    np.testing.assert_allclose(r3.lstsq(a, b, weights=weights, refine=True).x, exact, rtol=1e-15)
    np.testing.assert_allclose(r3.lstsq(a * 2.0**600, b, weights=weights, refine=True).x * 2.0**600, exact, rtol=1e-15)


NIST = {  # correct digits: alone and with refinement, as the guide gives them, and in a batch
    "Norris": (12.3, 14.1, 12.8),
    "NoInt1": (14.7, 14.7, 14.7),
    "Filip": (7.6, 7.6, 6.9),
    "Longley": (14.3, 14.6, 13.7),
    "Wampler1": (9.7, 15, 9.8),
    "Wampler2": (13.2, 13.2, 13.3),
    "Wampler5": (6.7, 15, 6.7),
}


@pytest.mark.parametrize("name", NIST)
def test_nist(name, data):
    lines = (data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = {int(row[0][1:]): float(row[1]) for row in map(str.split, lines[30:50]) if row and row[0][0] == "B"}
    y, *x = np.loadtxt(lines[60:]).T
    a = np.column_stack([y**0, *x] if len(x) > 1 else [x[0] ** k for k in certified])

    def digits(found):
        return -np.log10(max(np.abs(found / list(certified.values()) - 1).max(), 1e-15))

    fits = r3.lstsq(a, y), r3.lstsq(a, y, refine=True), r3.lstsq(np.tile(a, (8, 1, 1)), y)
    for fit, expected in zip(fits, NIST[name], strict=True):
        assert digits(fit.x) >= expected - 0.1


def test_empty_batches_and_no_rows():
    assert r3.lstsq(np.empty((0, 5, 2)), np.empty((0, 5))).x.shape == (0, 2)
    assert r3.lstsq(np.ones((5, 2)), np.empty((3, 0, 5))).rss.shape == (3, 0)
    for n in (2, 300):
        with pytest.raises(ValueError, match="no valid row"):
            r3.lstsq(np.empty((0, n)), np.empty(0))


def test_masks_and_views_are_not_copied(rng):
    a, b, masks = rng.standard_normal((8, 60)).T, rng.standard_normal((60, 50_000)).T, rng.random((50_000, 60)) < 0.7
    r3.lstsq(a, b, weights=masks)
    tracemalloc.start()
    result = r3.lstsq(a, b, weights=masks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * result.x.nbytes


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        (np.ones(3), np.ones(3), {}, ValueError, "A must have shape"),
        (np.ones((5, 2)), np.ones(4), {}, ValueError, r"b must have shape \(..., 5\)"),
        (np.ones((5, 2)), np.ones((5, 3)), {}, ValueError, "vectors, not columns"),
        (np.ones((3, 5, 2)), np.ones((4, 5)), {}, ValueError, "do not broadcast"),
        (np.ones((5, 2)), np.ones(5), {"weights": 2.0}, ValueError, "weights must have shape"),
        (np.eye(2), np.ones(2), {"weights": [1, -1]}, ValueError, "negative"),
        (np.eye(2), [1, np.nan], {}, ValueError, "NaN"),
        (1e-200 * np.eye(2), [1e200, 1], {}, ValueError, "overflows"),
        (np.eye(2) * 1j, np.ones(2), {}, TypeError, "real numbers"),
        (np.eye(2), np.ones(2), {"method": "svd"}, ValueError, "method must be"),
        (np.eye(2), np.ones(2), {"rcond": -1}, ValueError, "rcond"),
    ],
)
def test_bad_input(a, b, options, error, message):
    with pytest.raises(error, match=message):
        r3.lstsq(a, b, **options)


@pytest.mark.parametrize(
    "shape", [(5, 5), (9, 8, 3), (2, 5, 3, 7), (3, 400, 6), (2, 300), (290, 270), (0, 3, 2), (3, 0)]
)
@pytest.mark.parametrize("rank", [2, 400])
def test_pinv(shape, rank, rng):
    a = rng.standard_normal((*shape[:-1], rank)) @ rng.standard_normal((*shape[:-2], rank, shape[-1]))
    np.testing.assert_allclose(r3.pinv(a), np.linalg.pinv(a, 1e-10), atol=1e-10, rtol=0, strict=True)
    assert r3.pinv(a.astype("f4")).dtype == np.float32


@pytest.mark.parametrize("rows", [6, 400])
def test_pinv_of_what_is_not_finite(rows, rng):
    a = rng.standard_normal((5, rows, 2))
    a[2, 1, 1] = np.inf
    assert np.isnan(r3.pinv(a)).mean(axis=(1, 2)).tolist() == [0, 0, 1, 0, 0]
    with pytest.raises(ValueError, match="NaN or infinity"):
        r3.pinv(a[2])


@pytest.mark.parametrize("options", [{}, {"method": "normal"}, {"refine": True}], ids=str)
@pytest.mark.parametrize("count", [1, 7, 8, 9, 17])
def test_awkward_sizes(count, options, rng):
    """Around the lanes, the unrolled loops and the height of a chunk."""
    for m, n in itertools.product([1, 2, 7, 8, 9, 31, 33, 97, 257, 1031], [1, 2, 3, 5, 8, 9, 13]):
        a, b = rng.standard_normal((count, m, n)), rng.standard_normal((count, m))
        check(a, b, tol=1e-8, **options)
        check(np.asfortranarray(a), b, rng.uniform(0.5, 2, m), tol=1e-8, **options)


@pytest.mark.parametrize("sides", [2, 3, 5, 7, 9, plan.SIDES_AT_ONCE - 1, plan.SIDES_AT_ONCE + 1])
def test_awkward_counts_of_right_hand_sides(sides, rng):
    for count, m, n in [(1, 1, 1), (1, 37, 5), (3, 2, 3), (9, 11, 2), (1, plan.LANE_ROWS + 3, 3)]:
        check(rng.standard_normal((count, 1, m, n)), rng.standard_normal((count, sides, m)), tol=1e-8)
