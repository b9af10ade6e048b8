import numpy as np
import pytest
import scipy.optimize
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree.geometry import Camera, triangulate

K = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]


def rig(views, rng):
    turns = Rotation.from_rotvec(rng.normal(0, 0.3, (views, 3))).as_matrix()
    return Camera(K, turns, rng.normal([0, 0, 8], [0.5, 0.5, 2], (views, 3))).matrix


def project(cameras, points):
    return r3.transform(cameras, points).swapaxes(0, 1)


@pytest.mark.parametrize("views", [2, 3, 7])
@pytest.mark.parametrize("count", [1, 8, 13])
def test_the_reprojection_error_is_least(views, count, rng):
    cameras, points = rig(views, rng), rng.uniform(-1, 1, (count, 3))
    pixels = project(cameras, points) + rng.normal(0, 2, (count, views, 2))
    pixels[:, 2:][rng.random((count, views - 2)) < 0.3] = np.nan
    fit = triangulate(cameras * rng.choice([-1e4, 1e-3], (views, 1, 1)), pixels)
    for k, seen in enumerate(~np.isnan(pixels[..., 0])):
        best = scipy.optimize.least_squares(
            lambda point, k=k, seen=seen: (r3.transform(cameras, point) - pixels[k])[seen].ravel(),
            points[k],
            ftol=1e-14,
        )
        np.testing.assert_allclose(fit.points[k], best.x, atol=1e-4)
        assert fit.rms[k] == pytest.approx(np.sqrt(np.square(best.fun).mean()))
    assert fit.in_front.all()


def test_each_point_with_cameras_of_its_own(rng):
    cameras, points = np.array([rig(3, rng) for _ in range(11)]), rng.uniform(-1, 1, (2, 11, 1, 1, 3))
    pixels = r3.transform(cameras, points)[..., 0, :]
    cameras[4, 0] = np.nan
    np.testing.assert_allclose(triangulate(cameras, pixels).points, points[:, :, 0, 0], atol=1e-12)


def test_map_coordinates_and_affine_cameras(rng):
    cameras, points, origin = rig(2, rng), rng.uniform(-1, 1, (20, 3)), np.array([612_345, 5_234_567, 300])
    far = triangulate(cameras @ r3.geometry.translation(-origin), project(cameras, points))
    np.testing.assert_allclose(far.points - origin, points, atol=1e-6)
    cameras[:, 2] = 0, 0, 0, 1
    np.testing.assert_allclose(triangulate(cameras, project(cameras, points)).points, points, atol=1e-12)


def test_points_that_the_views_do_not_fix(rng):
    pair = Camera(K, np.eye(3), [[0, 0, 0], [-1, 0, 0]]).matrix
    pixels = [[[9, 9], [0, 9]], [[9, 9], [9, 9]], [[9, 9], [np.nan, 9]], np.full((2, 2), np.nan), [[9, 9], [np.inf, 9]]]
    fit = triangulate(pair, pixels)
    assert [r3.Status(status).name for status in fit.status] == ["OK", *["DEGENERATE"] * 3, "NOT_FINITE"]
    assert np.isnan(fit.points[1:]).all()
    turns = Rotation.from_rotvec([[0, 0, 0], [0, 0.2, 0]]).as_matrix()
    tripod = Camera(K, turns, -turns @ [1, 2, -5]).matrix
    assert not triangulate(tripod, project(tripod, rng.random((99, 3))) + rng.normal(0, 1, (99, 2, 2))).ok.any()
    with pytest.raises(ValueError, match="depth open"):
        triangulate(pair, pixels[1])
    with pytest.raises(ValueError, match="pixels must have shape"):
        triangulate(pair, np.ones((5, 3, 2)))


@pytest.mark.parametrize(("views", "wrong"), [(4, 1), (6, 1), (9, 4), (40, 15)])
def test_wrong_views_do_no_harm(views, wrong, rng):
    cameras, points = rig(2 * views, rng), rng.uniform(-1, 1, (300, 3))
    clean = project(cameras, points) + rng.normal(0, 0.3, (300, 2 * views, 2))
    order = rng.permuted(np.tile(np.arange(2 * views), (300, 1)), axis=1)
    clean[order >= views] = np.nan
    misses = rng.choice([-1, 1], clean.shape) * rng.uniform(50, 300, clean.shape)
    fit = triangulate(cameras, clean + misses * (order < wrong)[..., None], threshold=2)
    clean[order < wrong] = np.nan
    assert (fit.inliers == ~np.isnan(clean[..., 0])).all()
    np.testing.assert_allclose(fit.points, triangulate(cameras, clean).points, atol=1e-12)


def test_views_that_do_not_agree(rng):
    cameras = rig(5, rng)
    pixels = project(cameras, np.zeros((1, 3)))[0] + [[0, 0], [0, 0], [90, -70], [-80, 150], [200, 30]]
    with pytest.raises(ValueError, match="too few views agree"):
        triangulate(cameras, pixels, threshold=2)
    assert triangulate(cameras[:3], pixels[:3], threshold=2).inliers.tolist() == [True, True, False]
    assert not triangulate(cameras[1:3], pixels[None, 1:3], threshold=2).inliers.any()


def test_a_lens_for_each_view(rng):
    lenses = [
        r3.Lens(800, (320, 240), distortion=[-0.3, 0.1, 1e-3, 2e-3], aspect=1.2, skew=0.01),
        r3.Lens(300, (500, 500), distortion=[-0.02], model="fisheye"),
        r3.Lens(600, (0, 0)),
    ]
    turns, shifts = Rotation.from_rotvec(rng.normal(0, 0.4, (3, 3))).as_matrix(), rng.normal([0, 0, 4], 0.3, (3, 3))
    cameras = Camera([lens.K for lens in lenses], turns, shifts)

    def through_lenses(points):
        return np.stack([lens.project(points @ turns[k].T + shifts[k]) for k, lens in enumerate(lenses)], axis=-2)

    points = rng.uniform(-1, 1, (11, 3))
    pixels = through_lenses(points) + rng.normal(0, 1, (11, 3, 2))
    fit = triangulate(cameras, pixels, lens=lenses)
    for k, point in enumerate(points):
        best = scipy.optimize.least_squares(lambda point, k=k: (through_lenses(point) - pixels[k]).ravel(), point)
        np.testing.assert_allclose(through_lenses(fit.points[k]), through_lenses(best.x), atol=0.01)
        assert fit.rms[k] == pytest.approx(np.sqrt(np.square(best.fun).mean()), rel=2e-3)
    with pytest.raises(ValueError, match="that lens's K"):
        triangulate(Camera(np.eye(3), turns, shifts), pixels, lens=lenses)
    with pytest.raises(ValueError, match="3 views, but 2 lenses"):
        triangulate(cameras, pixels, lens=lenses[:2])
