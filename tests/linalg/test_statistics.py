"""Standard errors, robust losses, the ridge and missing values, against statsmodels, scikit-learn and NIST."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import scipy.optimize
import statsmodels.api as sm
import xarray as xr
from sklearn.linear_model import Ridge

import rankthree as r3
from rankthree.linalg import direct, plan, robust

MANY = 4096  # problems with one matrix, for which it pays to form Q

# (problems, rows, columns), one for each route.
SHAPES = [(19, 41, 3), (2, 50, 7), (2, 2 * plan.PART_ROWS + 5, 3), (2, 700, plan.KERNEL_COLUMNS + 1)]
shapes = pytest.mark.parametrize("shape", SHAPES, ids=str)
NORMS = {"huber": sm.robust.norms.HuberT(), "tukey": sm.robust.norms.TukeyBiweight()}


def problems(shape, rng, outliers=0.0):
    """With a fifth of b missing, a NaN in A and in the weights, and a weight of 0."""
    a, weights = rng.standard_normal(shape), rng.uniform(0.5, 2, shape[:2])
    b = a.sum(axis=2) + rng.standard_normal(shape[:2]) + 15 * (rng.random(shape[:2]) < outliers)
    b[rng.random(b.shape) < 0.2] = a[0, 3, 1] = weights[1, 4] = np.nan
    weights[:, 5] = 0
    return a, b, weights


def valid(a, b, weights):
    kept = ~np.isnan(a.sum(axis=1) + b) & (weights > 0)
    return a[kept], b[kept], weights[kept]


@shapes
@pytest.mark.parametrize("options", [{}, {"method": "normal"}, {"refine": True}], ids=str)
def test_errors_are_statsmodels(shape, options, rng):
    arrays = a, b, weights = problems(shape, rng)
    fit = r3.lstsq(a, b, weights=weights, errors=True, nan_policy="omit", **options)
    for k in range(len(a)):
        matrix, side, own = valid(*(array[k] for array in arrays))
        expected = sm.WLS(side, matrix, own).fit()
        np.testing.assert_allclose(fit.x[k], expected.params, rtol=1e-8)
        np.testing.assert_allclose(fit.stderr[k], expected.bse, rtol=1e-9)
        np.testing.assert_allclose(fit.covariance[k], expected.cov_params(), atol=1e-11)
        assert (fit.dof[k], fit.rss[k]) == (expected.df_resid, pytest.approx(expected.ssr))


@pytest.mark.parametrize("sides", [3, 300, MANY + 3])
@pytest.mark.parametrize("n", [1, 4, 5])
def test_right_hand_sides_of_one_matrix(sides, n, rng):
    a, b = rng.standard_normal((13, n)), rng.standard_normal((13, sides)).T
    b[0], b[1, 2], b[2] = 0, np.nan, 1e-200 * b[2]
    fit, x = r3.lstsq(a, b, errors=True), b @ np.linalg.pinv(a).T
    rss = np.square(b - x @ a.T).sum(axis=1)
    np.testing.assert_allclose(fit.x, x, rtol=1e-7)
    np.testing.assert_allclose(fit.rss, rss, rtol=1e-12)
    np.testing.assert_allclose(
        fit.stderr, np.sqrt(np.outer(rss, np.diag(np.linalg.inv(a.T @ a))) / (13 - n)), rtol=1e-10
    )
    assert np.flatnonzero(~fit.ok).tolist() == [1]
    assert (r3.lstsq(np.column_stack([a, a[:, 0]]), b[2:]).rank == n).all()


@pytest.mark.parametrize(("m", "n"), [(7, 2), (60, 8), (200, 5)])
def test_rss_of_one_matrix_keeps_ten_digits_where_a_difference_of_squares_would_cancel(m, n, rng):
    count, a = MANY, rng.standard_normal((m, n))
    residuals = rng.standard_normal((count, m - n)) @ np.linalg.qr(a, mode="complete").Q[:, n:].T
    residuals *= 10 ** rng.uniform(-3, 1, (count, 1)) / np.linalg.norm(residuals, axis=1, keepdims=True)
    fit = r3.lstsq(a, rng.standard_normal((count, n)) @ a.T + residuals)
    np.testing.assert_allclose(fit.rss, np.square(residuals).sum(axis=1), rtol=1e-10)


@pytest.mark.parametrize("n", [1, 3, 6])
@pytest.mark.parametrize("nan_policy", ["omit", "propagate"])
def test_one_matrix_under_many_weightings_is_solved_as_each_alone(n, nan_policy, rng):
    count, a = MANY + 3, np.vander(np.linspace(1, 3, 29), n)
    b, weights = rng.standard_normal((count, 29)), rng.uniform(0.5, 2, (count, 29))
    gaps = rng.random(b.shape) < np.linspace(1, 0, count)[:, None]  # from no valid row to all of them
    b[gaps], weights[gaps & (nan_policy == "propagate")] = np.nan, 0
    b[-1, 2], b[-2, 2], b[-3], b[-4] = np.nan, np.inf, 1e-200 * b[-3], 0
    weights[-5, 1], weights[-6, 1], weights[-7, 1], weights[-8] = -1e-3, np.nan, np.inf, 10.0 ** -np.arange(29)
    options = {"weights": weights, "errors": True, "nan_policy": nan_policy}
    fit, alone = r3.lstsq(a, b, **options), r3.lstsq(np.tile(a, (count, 1, 1)), b, **options)
    assert set(fit.status) >= {r3.Status.OK, r3.Status.NOT_FINITE, r3.Status.DEGENERATE}
    for name in ("status", "rank", "dof"):
        np.testing.assert_array_equal(getattr(fit, name), getattr(alone, name))
    for name in ("x", "rss", "stderr", "covariance"):
        np.testing.assert_allclose(getattr(fit, name), getattr(alone, name), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(fit.x[-3], alone.x[-3], rtol=1e-6)


def test_a_shared_matrix_loses_no_digits_to_its_condition_or_to_a_huge_masked_row(rng, monkeypatch):
    a = np.vander(np.linspace(0, 1, 80), 10)  # the normal equations would keep two digits
    masks = rng.random((MANY, 80)) < 0.9
    with monkeypatch.context() as patch:
        patch.setattr(direct, "run_kernels", lambda *_: None)  # what is left pending keeps that status
        fit = r3.lstsq(a, a.sum(axis=1), weights=masks)
    assert fit.status.tolist().count(r3.Status.OK) > 0.95 * len(masks)
    assert np.abs(fit.x[fit.status == r3.Status.OK] - 1).max() < 1e-8
    a[0], masks[:, 0] = 1e9, False
    assert np.abs(r3.lstsq(a, a.sum(axis=1), weights=masks).x - 1).max() < 1e-7


@pytest.mark.parametrize(
    ("name", "digits"), [("Norris", 13), ("NoInt1", 14), ("Filip", 7), ("Longley", 12), ("Wampler5", 13)]
)
def test_errors_are_nists(name, digits, data):
    lines = (data / "nist" / f"{name}.dat").read_text().splitlines()
    certified = {int(row[0][1:]): float(row[2]) for row in map(str.split, lines[30:50]) if row and row[0][0] == "B"}
    y, *x = np.loadtxt(lines[60:]).T
    a = np.column_stack([y**0, *x] if len(x) > 1 else [x[0] ** k for k in certified])
    np.testing.assert_allclose(r3.lstsq(a, y, errors=True).stderr, list(certified.values()), rtol=10.0**-digits)


def test_errors_that_the_data_do_not_give():
    a = np.tile(np.vander([0.0, 1, 2, 3], 2), (9, 1, 1))
    b = np.tile([1.0, 2, 4, 3], (9, 1))
    a[0, :, 0], b[1, 2:], b[2] = 1, np.nan, np.nan
    fit = r3.lstsq(a.astype("f4"), b.astype("f4"), errors=True, nan_policy="omit")
    assert np.isnan(fit.covariance).all(axis=(1, 2)).tolist() == [True] * 3 + [False] * 6
    np.testing.assert_array_equal(fit.dof[:4], np.float32([3, 0, np.nan, 2]), strict=True)
    assert r3.lstsq(a[3], b[3]).stderr is None
    assert r3.lstsq(a[:0], b[:0], errors=True, loss="huber").covariance.shape == (0, 2, 2)


@pytest.mark.parametrize("shape", [*SHAPES[:3], (2, 400, 20)], ids=str)
@pytest.mark.parametrize("loss", NORMS)
def test_robust_fits_are_statsmodels(shape, loss, rng):
    arrays = a, b, weights = problems(shape, rng, outliers=0.1)
    fit = r3.lstsq(a, b, weights=weights, loss=loss, errors=True, nan_policy="omit")
    for k in range(len(a)):
        matrix, side, own = valid(*(array[k] for array in arrays))
        matrix, side = matrix * np.sqrt(own)[:, None], side * np.sqrt(own)
        expected = sm.RLM(side, matrix, NORMS[loss]).fit(maxiter=500, tol=1e-11, conv="coefs")
        np.testing.assert_allclose(fit.x[k], expected.params, atol=1e-6)
        np.testing.assert_allclose(fit.stderr[k], expected.bse, rtol=1e-5)
        np.testing.assert_allclose([fit.scale[k], fit.rss[k]], [expected.scale, np.square(expected.resid).sum()], 1e-5)


@pytest.mark.parametrize("loss", NORMS)
def test_robust_fits_of_hard_data(loss, rng):
    a, line = np.vander(np.linspace(-1, 1, 40), 2), 3 * np.linspace(-1, 1, 40) + 1
    b = np.array([line, line, 0 * line, 0 * line, line + rng.normal(0, 0.01, 40), np.nan * line])
    b[1, ::9], b[3, ::7], b[4, 17] = 50, 2, 1e30  # exact but for outliers; mostly zeros; a fill value
    fit = r3.lstsq(a, b, loss=loss, nan_policy="omit")
    np.testing.assert_allclose(fit.x[:5], [[3, 1], [3, 1], [0, 0], [0, 0], [3, 1]], atol=0.01)
    assert fit.scale[:4].max() < 1e-12
    assert fit.status.tolist() == [r3.Status.OK] * 5 + [r3.Status.DEGENERATE]
    for unit in (2.0**-600, 2.0**600):
        np.testing.assert_allclose(r3.lstsq(a * unit, b[4] * unit, loss=loss).x, fit.x[4], rtol=1e-7)
    twins = r3.lstsq(a[:, [0, 0, 1]], b[4], loss=loss)
    np.testing.assert_allclose(twins.x, fit.x[4, [0, 0, 1]] * [0.5, 0.5, 1], rtol=1e-6)
    assert twins.status == r3.Status.RANK_DEFICIENT
    mix = np.array([[1, 0, 0.3], [0, 1, 0.7]])
    np.testing.assert_allclose(r3.lstsq(a @ mix, b[4], loss=loss).x, np.linalg.pinv(mix) @ fit.x[4], rtol=1e-6)


def test_an_unknown_whose_rows_are_all_rejected(rng):
    a, b = np.column_stack([np.ones(30), np.arange(30) < 2]), rng.standard_normal(30)
    b[:2] = 100, -100
    assert r3.lstsq(a, b, loss="tukey").status == r3.Status.RANK_DEFICIENT


@pytest.mark.parametrize("loss", NORMS)
@pytest.mark.parametrize("m", [12, 30])
def test_short_series_settle_wherever_they_stand(loss, m, rng, monkeypatch):
    a, b = np.vander(np.linspace(-1, 1, m), 3), rng.standard_t(2, (3, 1000, m))
    fit = r3.lstsq(a, b, loss=loss)
    assert fit.ok.mean() > 0.998
    np.testing.assert_allclose(fit.scale, np.median(np.abs(b - fit.x @ a.T), axis=-1) / 0.6744897501960817, 1e-9, 1e-13)
    monkeypatch.setattr(robust, "SLAB_ITEMS", 9000)
    np.testing.assert_array_equal(r3.lstsq(a, b[:, ::-1].copy(), loss=loss).x[:, ::-1], fit.x)


@pytest.mark.parametrize("shape", [*SHAPES, (9, 8, 12), (2, 9, 60)], ids=str)
@pytest.mark.parametrize("options", [{}, {"refine": True}], ids=str)
def test_the_ridge_is_scikit_learns(shape, options, rng):
    arrays = a, b, weights = problems(shape, rng)
    each = rng.uniform(0.5, 30, (shape[0], shape[2]))
    fits = [
        r3.lstsq(a, b, weights=weights, ridge=ridge, nan_policy="omit", errors=True, **options) for ridge in (7, each)
    ]
    for k in range(len(a)):
        matrix, side, own = valid(*(array[k] for array in arrays))
        expected = Ridge(7, fit_intercept=False).fit(matrix, side, own).coef_
        np.testing.assert_allclose(fits[0].x[k], expected, atol=1e-11)
        gram = matrix.T * own @ matrix
        inverse = np.linalg.inv(gram + np.diag(each[k]))
        x, dof = inverse @ (matrix.T @ (own * side)), len(side) - np.trace(inverse @ gram)
        rss = own @ np.square(side - matrix @ x)
        np.testing.assert_allclose(fits[1].x[k], x, atol=1e-11)
        np.testing.assert_allclose([fits[1].rss[k], fits[1].dof[k]], [rss, dof], rtol=1e-9)
        np.testing.assert_allclose(fits[1].covariance[k], rss / dof * inverse @ gram @ inverse, atol=1e-10)


def test_a_path_of_ridges_and_a_robust_one(rng):
    a, b, path = rng.standard_normal((50, 3)), rng.standard_t(2, 50), np.geomspace(0.1, 100, 11)[:, None]
    expected = np.linalg.solve(a.T @ a + path[..., None] * np.eye(3), a.T @ b)
    np.testing.assert_allclose(r3.lstsq(a, b, ridge=path).x, expected)
    fit = r3.lstsq(a, b, ridge=path, loss="huber")
    limits = 1.345 * fit.scale[:, None]
    np.testing.assert_allclose(np.clip(b - fit.x @ a.T, -limits, limits) @ a, path * fit.x, atol=1e-5)


@shapes
def test_nnls_with_weights_and_gaps(shape, rng):
    arrays = a, b, weights = problems(shape, rng)
    a[..., 0] *= -1
    fit = r3.nnls(a, b, weights=weights, nan_policy="omit")
    for k in range(len(a)):
        matrix, side, own = valid(*(array[k] for array in arrays))
        x, norm = scipy.optimize.nnls(matrix * np.sqrt(own)[:, None], side * np.sqrt(own))
        np.testing.assert_allclose([*fit.x[k], fit.rss[k]], [*x, norm**2], rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("solve", [r3.lstsq, r3.nnls])
def test_masked_items_are_omitted_and_nan_is_not(solve):
    a, b = np.ma.masked_equal([[1], [1], [99], [1]], 99), np.ma.masked_equal([2, 4, 50, -1], -1)
    assert solve(a, b).x == pytest.approx([3])
    assert solve(a, [b.data, b], weights=np.ma.masked_equal([1, 0.5, 1, 1], 0.5)).x[:, 0] == pytest.approx([0.5, 2])
    assert solve(a, b, nan_policy="raise").x == pytest.approx([3])
    assert not solve(a, [[np.nan, 1, 1, 1]]).ok
    assert not solve(a, [[np.inf, 1, 1, 1]], nan_policy="omit").ok
    assert not solve(a, [b], weights=[-1, 1, 1, 1], nan_policy="omit").ok
    with pytest.raises(ValueError, match="b holds NaN"):
        solve(a, [[np.nan, 1, 1, 1]], nan_policy="raise")


@shapes
def test_a_problem_without_a_valid_row_has_no_answer(shape, rng):
    a, b, weights = rng.standard_normal(shape), rng.standard_normal(shape[:2]), np.ones(shape[:2])
    weights[1] = 0
    fits = [r3.lstsq(a, b, weights=weights, **options) for options in ({}, {"ridge": 1}, {"method": "normal"})]
    for fit in *fits, r3.nnls(a, b, weights=weights), r3.null_vector(a, weights=weights):
        assert fit.status[:2].tolist() == [r3.Status.OK, r3.Status.DEGENERATE]
        assert np.isnan([*fit.x[1], fit.rss[1]]).all()
    with pytest.raises(ValueError, match="no valid row"):
        r3.lstsq(a[0], np.nan * b[0], nan_policy="omit")


@shapes
@pytest.mark.parametrize(("unit", "weight"), [(1e-200, 1e-300), (1e200, 1e300)])
def test_data_that_leave_the_range_when_weighted(shape, unit, weight, rng):
    a, b, weights = rng.standard_normal(shape), rng.standard_normal(shape[:2]), rng.uniform(1, 2, shape[:2])
    for solve in (r3.lstsq, r3.nnls):
        expected = solve(a, b, weights=weights)
        np.testing.assert_allclose(solve(unit * a, unit * b, weights=weight * weights).x, expected.x, atol=1e-12)
        np.testing.assert_allclose(solve(unit * a, b, weights=weight * weights).rss, weight * expected.rss)
    found, expected = r3.null_vector(unit * a, weights=weight * weights), r3.null_vector(a, weights=weights)
    np.testing.assert_allclose(found.x, expected.x, atol=1e-9)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8"])
@pytest.mark.parametrize("masked", [False, True])
def test_rasters_are_read_in_place(dtype, masked, rng):
    limits, a = np.iinfo(dtype), rng.standard_normal((400, 2))
    cube = rng.integers(limits.min, limits.max, (400, 50, 60), dtype).transpose(1, 2, 0)
    cube = np.ma.masked_where(cube % 5 == 0, cube) if masked else cube
    expected = r3.lstsq(a, cube.astype(float)).x
    tracemalloc.start()
    found = r3.lstsq(a, cube).x
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak < cube.size * (0.3 + masked)


def test_a_chunked_cube_through_xarray(rng):
    a, values = np.vander(np.linspace(0, 1, 20), 2), rng.standard_normal((20, 6, 8))
    values[rng.random(values.shape) < 0.2] = np.nan
    cube = xr.DataArray(da.from_array(values, (-1, 3, 4)), dims=("time", "y", "x"))
    found = xr.apply_ufunc(
        lambda b: r3.lstsq(a, b, nan_policy="omit", errors=True).stderr,
        cube,
        input_core_dims=[["time"]],
        output_core_dims=[["term"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"term": 2}},
    )
    assert found.chunks == ((3, 3), (4, 4), (2,))
    np.testing.assert_array_equal(found, r3.lstsq(a, values.transpose(1, 2, 0), nan_policy="omit", errors=True).stderr)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1}, "not negative"),
        ({"ridge": [1, 2, 3]}, "ridge must be a number"),
        ({"loss": "l1"}, "loss must be"),
        ({"nan_policy": "drop"}, "nan_policy must be"),
        ({"loss": "huber", "refine": True}, "cannot be combined"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        r3.lstsq(np.eye(2), [1, 2], **options)
