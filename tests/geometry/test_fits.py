import numpy as np
import pytest

import rankthree as r3
from rankthree import geometry as g

H = np.array([[1.1, 0.2, 30], [-0.1, 0.9, 5], [1e-4, 2e-4, 1]])
SQUARE = np.array([[0.0, 0], [100, 0], [100, 100], [0, 100]])


def test_lines(rng):
    points = 1e6 + rng.normal(size=(2, 3, 40, 2)) @ [[3, 1], [0, 0.5]]
    ordinary, total = g.fit_line(points, method="ordinary"), g.fit_line(points)
    one = points[1, 2] - points[1, 2].mean(axis=0)
    assert ordinary.slope[1, 2] == pytest.approx(np.polyfit(*one.T, 1)[0])
    assert abs(total.line[1, 2, :2] @ np.linalg.svd(one)[2][1]) == pytest.approx(1, abs=1e-14)
    for fit in (ordinary, total):
        x, y = np.moveaxis(points.mean(axis=2), -1, 0)
        np.testing.assert_allclose(fit.slope * x + fit.intercept, y, rtol=1e-13)
        np.testing.assert_allclose((fit.line * np.stack([x, y, x**0], axis=-1)).sum(axis=-1), 0, atol=1e-8)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_lines_in_every_direction(unit, rng):
    angles = np.radians(np.arange(-89, 90, 7))
    along = np.column_stack([np.cos(angles), np.sin(angles)])
    points = unit * (rng.normal(size=(len(angles), 9, 1)) * along[:, None] + [2, 3])
    points[0, 0, 0] = np.inf
    for method in ("total", "ordinary"):
        fit = g.fit_line(points, method=method)
        assert fit.status.tolist() == [r3.Status.NOT_FINITE] + [r3.Status.OK] * (len(angles) - 1)
        np.testing.assert_allclose(fit.line[1:, :2], along[1:, ::-1] * [1, -1], atol=1e-13)
        np.testing.assert_allclose(fit.intercept[1:] / unit, 3 - 2 * np.tan(angles[1:]), rtol=1e-10)


def test_a_vertical_line_under_total_least_squares():
    fit = g.fit_line([[0.1, 0], [0.1, 1], [0.1, 7]])
    np.testing.assert_allclose(fit.line, [1, 0, -0.1])
    assert np.isinf(fit.slope)


def test_homographies(rng):
    source = rng.uniform(0, 500, (3, 2, 4, 2))
    fit = g.fit_homography(source, r3.transform(H, source))
    np.testing.assert_allclose(fit.matrix, np.broadcast_to(H, (3, 2, 3, 3)), rtol=1e-7)
    source = rng.uniform(0, 500, (999, 2)).astype("f4")
    target = r3.transform(H, source) + rng.normal(0, 0.5, source.shape).astype("f4")
    fit = g.fit_homography(source, target)
    assert fit.rms == pytest.approx(np.sqrt(np.mean((r3.transform(fit.matrix, source) - target) ** 2)), rel=1e-3)
    assert (fit.rms, fit.matrix.dtype) == (pytest.approx(0.5, rel=0.05), np.float64)


def test_a_homography_that_sends_the_origin_to_infinity():
    swap = np.eye(3)[[2, 1, 0]]
    np.testing.assert_allclose(
        abs(g.fit_homography(SQUARE + 50, r3.transform(swap, SQUARE + 50)).matrix), swap, atol=1e-10, rtol=0
    )


# Twice the guide's figures, which are a few roundings and so vary with the BLAS.
@pytest.mark.parametrize(("offset", "tolerance"), [(0, 1.4e-12), (1e6, 1.2e-7)])
@pytest.mark.parametrize("name", ["graf", "Boston"])
def test_published_homographies(name, offset, tolerance, data):
    rows = np.loadtxt(data / "calibration" / f"{name}_pts.txt")
    source, target = (rows[rows[:, 6] == 1, columns] + offset for columns in (np.s_[3:5], np.s_[:2]))
    np.testing.assert_allclose(
        r3.transform(g.fit_homography(source, target).matrix, source), target, atol=tolerance, rtol=0
    )


def segments_towards(point, rng, count=12, noise=0.0):
    starts = rng.uniform(0, 500, (count, 2))
    along = point[:2] - point[2] * starts
    ends = starts + rng.uniform(40, 150, (count, 1)) * along / np.linalg.norm(along, axis=1, keepdims=True)
    return np.stack([starts, ends], axis=1) + rng.normal(0, noise, (count, 2, 2))


def test_vanishing_points_near_and_at_infinity(rng):
    points = np.array([[900, -200, 1], [3, 4, 0], [250, 250, 1], [1e9, 0, 1]])
    fit = g.vanishing_point([segments_towards(point, rng) for point in points])
    np.testing.assert_allclose(np.cross(fit.point, points / np.linalg.norm(points, axis=1)[:, None]), 0, atol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(fit.point, axis=1), 1)
    assert fit.rms.max() < 1e-10
    assert g.vanishing_point(segments_towards(points[0], rng, 2000, 1.0)).rms == pytest.approx(0.5**0.5, rel=0.05)


def test_a_short_stray_segment_counts_for_little():
    segments = [[[0, 0], [300, 30]], [[0, 200], [300, 170]], [[100, 50], [101, 51]], [[5, 5], [5, 5]]]
    np.testing.assert_allclose(g.from_homogeneous(g.vanishing_point(segments).point), [1000, 100], atol=1, rtol=0)


def test_york_urban(data):
    read = {"delimiter": ",", "names": True, "dtype": None}
    segments = np.genfromtxt(data / "vanishing" / "segments.csv", **read)
    K, errors = [[674.918, 0, 307.551], [0, 674.918, 251.454], [0, 0, 1]], []
    for image, index, *direction in np.genfromtxt(data / "vanishing" / "directions.csv", **read).tolist():
        own = segments[(segments["image"] == image) & (segments["direction"] == index)]
        ray = np.linalg.solve(K, g.vanishing_point(np.reshape([row[2:] for row in own.tolist()], (-1, 2, 2))).point)
        errors.append(np.degrees(np.arctan2(np.linalg.norm(np.cross(ray, direction)), abs(ray @ direction))))
    assert np.median(errors) < 0.455


def test_horizons():
    lines = g.horizon([[[-900, 200, 1], [-1, 0, 0], [4000, -400, -2]], [[1, 0, 0], [0, 1, 0], [1, 1, 0]]]).line
    np.testing.assert_allclose(lines, [[0, -1, 200], [0, 0, 1]], atol=1e-11, rtol=0)


SLOPE = np.linspace(0, 1, 8)[:, None] * [30.1, 70.3] + 500
CLOUD = np.random.default_rng(1).uniform(0, 500, (8, 2))


@pytest.mark.parametrize(
    ("fit", "inputs", "message"),
    [
        (g.fit_line, [[[1, 2]]], "too few"),
        (g.fit_line, [np.empty((0, 2))], "too few"),
        (g.fit_line, [np.full((3, 2), 0.1)], "coincide"),
        (g.fit_line, [SQUARE], "every direction"),
        (lambda points: g.fit_line(points, method="ordinary"), [[[0.1, 0], [0.1, 1], [0.1, 7]]], "vertical"),
        (g.fit_homography, [SQUARE[:3], SQUARE[:3]], "too few"),
        (g.fit_homography, [SLOPE, CLOUD], "source points are collinear"),
        (g.fit_homography, [SLOPE.round(2), r3.transform(H, SLOPE).round(1)], "collinear"),
        (g.fit_homography, [CLOUD, SLOPE], "target points are collinear"),
        (g.fit_homography, [[[0, 0], [1, 1], [2, 2], [0, 5]], SQUARE], "collinear"),
        (g.fit_homography, [SQUARE[[0, 1, 2, 2]], SQUARE[[0, 1, 2, 2]]], "repeated"),
        (g.vanishing_point, [SLOPE.reshape(4, 2, 2)], "collinear"),
        (g.vanishing_point, [SQUARE[None, :2]], "too few"),
        (g.vanishing_point, [np.empty((0, 2, 2))], "too few"),
        (g.horizon, [[[1, 2, 3], [-2, -4, -6]]], "coincide"),
        (g.horizon, [[[1, 2, 3]]], "too few"),
    ],
)
def test_degenerate_input_is_an_error_alone_and_a_status_in_a_batch(fit, inputs, message):
    with pytest.raises(ValueError, match=message):
        fit(*inputs)
    result = fit(*(np.array([array, array]) for array in inputs))
    assert (result.status == r3.Status.DEGENERATE).all()
    assert all(np.isnan(value).all() for name, value in vars(result).items() if name not in ("status", "inliers"))


def test_a_bad_problem_leaves_the_rest():
    source = np.array([CLOUD, SLOPE, CLOUD * np.nan])
    fit = g.fit_homography(source, r3.transform(H, CLOUD))
    assert fit.status.tolist() == [r3.Status.OK, r3.Status.DEGENERATE, r3.Status.NOT_FINITE]
    np.testing.assert_allclose(fit.matrix[0], H)
    assert g.fit_homography(source[:0], CLOUD).matrix.shape == (0, 3, 3)


@pytest.mark.parametrize("side", [30, 100])
@pytest.mark.parametrize("to_map", [False, True])
def test_float32_map_coordinates(side, to_map):
    ground = np.float32(side * np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) + [612_345, 5_234_567])
    pixels = np.float32([[10, 20], [900, 60], [800, 700], [90, 640]])
    source, target = (pixels, ground) if to_map else (ground, pixels)
    fit = r3.geometry.fit_homography(source, target)
    assert max(np.abs(r3.transform(fit.matrix, source.astype(float)) - target).max(), fit.rms) < 1e-6
