import numpy as np
import pytest
import scipy.optimize

import rankthree as r3
from rankthree.geometry import fit_homography


def matches(rng, count, size):
    source = rng.uniform(0, 640, (count, size, 2))
    matrices = np.eye(3) + rng.normal(0, 1, (count, 3, 3)) * [[0.1, 0.1, 20], [0.1, 0.1, 20], [2e-4, 2e-4, 0]]
    return source, r3.transform(matrices, source), matrices


@pytest.mark.parametrize(("size", "wrong"), [(12, 0), (100, 1), (41, 12), (400, 300)])
def test_the_error_of_the_right_matches_is_least(size, wrong, rng):
    source, target, matrices = matches(rng, 12, size)
    target += rng.normal(0, 0.5, target.shape)
    target[:, :wrong] += rng.choice([-1, 1], (12, wrong, 2)) * rng.uniform(20, 200, (12, wrong, 2))
    fit = fit_homography(source, target, threshold=3)
    assert (fit.inliers == (np.arange(size) >= wrong)).all()
    for k, matrix in enumerate(matrices):

        def residuals(entries, k=k):
            return (r3.transform(np.r_[entries, 1].reshape(3, 3), source[k]) - target[k])[wrong:].ravel()

        best = scipy.optimize.least_squares(residuals, matrix.ravel()[:8], method="lm", x_scale="jac").fun
        assert fit.rms[k] == pytest.approx(np.sqrt(np.square(best).mean()), rel=1e-4)
        np.testing.assert_allclose(residuals(fit.matrix[k].ravel()[:8]), best, atol=0.02)
    np.testing.assert_array_equal(fit_homography(source[5], target[5], threshold=3).matrix, fit.matrix[5])


def test_far_origins_mirrors_gaps_and_a_wild_match(rng):
    (source,), (target,), _ = matches(rng, 1, 30)
    source, target = source + 1e6, target[:, ::-1] - 1e6
    source[0], target[1], target[2] = 1e15, np.nan, -1e15
    fit = fit_homography(source, target, threshold=0.1)
    assert np.flatnonzero(~fit.inliers).tolist() == [0, 1, 2]
    np.testing.assert_allclose(r3.transform(fit.matrix, source[3:]), target[3:], atol=1e-5, rtol=0)


def test_four_matches_are_enough():
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    np.testing.assert_allclose(fit_homography(square, 2 * square, threshold=1).matrix, np.diag([2, 2, 1]), atol=1e-12)


def test_random_matches_give_no_homography(rng):
    assert not fit_homography(*rng.uniform(0, 640, (2, 30, 60, 2)), threshold=2).ok.any()


def test_failures_are_named(rng):
    (source,), (target,), _ = matches(rng, 1, 20)
    line = source[:, :1] * [1, 2]
    cases = [
        ("collinear", line, line),
        ("collinear", *(line + rng.normal(0, 0.3, (2, 20, 2)))),
        ("collinear", 0 * source, target),
        ("too few", source, np.where(np.arange(20)[:, None] < 3, target, np.nan)),
        ("infinity", source * np.inf, target),
    ]
    for message, *pair in cases:
        with pytest.raises(ValueError, match=message):
            fit_homography(*pair, threshold=2)
    fit = fit_homography([case[1] for case in cases], [case[2] for case in cases], threshold=2)
    assert [r3.Status(status).name for status in fit.status] == [*["DEGENERATE"] * 4, "NOT_FINITE"]
    assert np.isnan(fit.matrix).all()
    assert not fit.inliers.any()


@pytest.mark.parametrize(("name", "pixels"), [("graf", 1.5), ("Boston", 0.8)])
def test_real_matches(name, pixels, data):
    rows = np.loadtxt(data / "calibration" / f"{name}_pts.txt")
    found, true = rows[rows[:, 6] == 0], rows[rows[:, 6] == 1]
    fit = fit_homography(found[:, 3:5], found[:, :2], threshold=3)
    assert np.linalg.norm(r3.transform(fit.matrix, true[:, 3:5]) - true[:, :2], axis=1).mean() < pixels
