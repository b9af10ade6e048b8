import numpy as np
import pytest
import scipy.optimize
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree.geometry import resect

LENS = r3.Lens(800, (320, 240), distortion=[-0.2, 0.05, 1e-3, -1e-3, 0], aspect=1.1, skew=0.01)
FISHEYE = r3.Lens(300, (320, 240), distortion=[-0.02, 0.005], model="fisheye")


def views(rng, count, size, thickness=1.0, distance=5.0, lens=LENS):
    """Points, their exact pixels, rotations and centres. The cameras have any roll."""
    points = rng.uniform(-1, 1, (count, size, 3)) * [1, 1, thickness]
    tilts, rolls = rng.normal(0, 0.4, (count, 3)) * [1, 1, 0], rng.uniform(-3, 3, (count, 3)) * [0, 0, 1]
    rotations = (Rotation.from_rotvec(tilts) * Rotation.from_rotvec(rolls)).as_matrix()
    shifts = rng.normal([0, 0, distance], 0.05 * distance, (count, 1, 3))
    return points, lens.project(points @ rotations.mT + shifts), rotations, -(shifts @ rotations)[:, 0]


def degrees_between(a, b):
    return np.degrees(Rotation.from_matrix(a @ b.mT).magnitude())


def least_rms(points, pixels, lens, rotation, center):
    def residuals(pose):
        return (lens.project(Rotation.from_rotvec(pose[:3]).apply(points - pose[3:])) - pixels).ravel()

    start = np.r_[Rotation.from_matrix(rotation).as_rotvec(), center]
    return np.sqrt(np.square(scipy.optimize.least_squares(residuals, start, method="lm").fun).mean())


@pytest.mark.parametrize("lens", [LENS, FISHEYE])
@pytest.mark.parametrize("thickness", [0, 1])
@pytest.mark.parametrize("size", [4, 9, 100])
def test_exact_pixels_give_the_exact_pose(size, thickness, lens, rng):
    points, pixels, rotations, centers = views(rng, 200, size, thickness, lens=lens)
    fit = resect(points, pixels, lens)
    np.testing.assert_allclose(fit.rotations, rotations, atol=1e-7)
    np.testing.assert_allclose(fit.centers, centers, atol=1e-6)
    np.testing.assert_allclose(fit.cameras[..., :3], lens.K @ rotations, atol=1e-4)
    np.testing.assert_allclose(r3.geometry.Camera.from_matrix(fit.cameras).center, centers, atol=1e-6)
    assert fit.inliers.all()


@pytest.mark.parametrize(("size", "thickness", "distance"), [(6, 1, 5), (20, 0, 5), (12, 0, 30), (12, 0.02, 20)])
def test_no_worse_than_the_minimum_near_the_truth(size, thickness, distance, rng):
    """From afar, a flat target has two minima."""
    points, pixels, rotations, centers = views(rng, 40, size, thickness, distance)
    pixels += rng.normal(0, 0.5, pixels.shape)
    fit = resect(points, pixels, LENS)
    misses = LENS.project((points - fit.centers[:, None]) @ fit.rotations.mT) - pixels
    np.testing.assert_allclose(fit.rms, np.sqrt(np.square(misses).mean(axis=(1, 2))), rtol=1e-3)
    for k, rms in enumerate(fit.rms):
        assert rms < 1.001 * least_rms(points[k], pixels[k], LENS, rotations[k], centers[k])


@pytest.mark.parametrize("thickness", [0, 1])
@pytest.mark.parametrize(("size", "wrong"), [(50, 15), (300, 240)])
def test_wrong_points_do_no_harm(size, wrong, thickness, rng):
    points, pixels, *_ = views(rng, 30, size, thickness)
    pixels += rng.normal(0, 0.5, pixels.shape)
    pixels[:, :wrong] += rng.choice([-1, 1], (30, wrong, 2)) * rng.uniform(10, 200, (30, wrong, 2))
    fit, clean = resect(points, pixels, LENS, threshold=3), resect(points[:, wrong:], pixels[:, wrong:], LENS)
    assert (fit.inliers == (np.arange(size) >= wrong)).all()
    assert degrees_between(fit.rotations, clean.rotations).max() < 0.02
    np.testing.assert_array_equal(resect(points[7], pixels[7], LENS, threshold=3).centers, fit.centers[7])


def test_a_board_seen_head_on_in_map_coordinates():
    board, origin = np.mgrid[:3, :3, :1].reshape(3, -1).T - [1.0, 1, 0], np.array([612_345, 5_234_567, 300])
    for points in (board, board[[0, 2, 6, 8]]):
        fit = resect(points + origin, LENS.project(points + np.array([0, 0, 6])), LENS)
        np.testing.assert_allclose(fit.centers - origin, [0, 0, -6], atol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_any_units_and_a_wild_first_point(unit, rng):
    lens = r3.Lens(1, (0, 0), distortion=[-0.2])
    points, pixels, _, centers = views(rng, 20, 30, lens=lens)
    points[:, 0] = 1e15
    fit = resect(unit * points, pixels, lens, threshold=1e-4)
    np.testing.assert_allclose(fit.centers / unit, centers, atol=1e-6)
    assert (fit.inliers == (np.arange(30) > 0)).all()


def test_far_points_that_noise_has_put_behind_the_camera(rng):
    points = rng.uniform([-5, -3, 8], [5, 3, 40], (20, 30, 3))
    pixels = LENS.project(points)
    points[:, :4] *= [[-1e4], [1e5], [-300], [1e3]]
    np.testing.assert_allclose(resect(points, pixels, LENS).centers, 0, atol=1e-6)


def test_one_target_in_the_frames_of_a_zoom_with_gaps(rng):
    points, focals = rng.uniform(-1, 1, (12, 3)), np.array([500, np.nan, 900])
    pixels = focals[:, None, None] * points[:, :2] / (points[:, 2:] + 7)
    pixels[0, :5], pixels[1], points[11] = np.nan, 1, np.nan
    fit = resect(points, pixels, r3.Lens(focals, (0, 0)))
    np.testing.assert_allclose(fit.centers[::2], [[0, 0, -7]] * 2, atol=1e-9)
    assert fit.inliers.sum(axis=1).tolist() == [6, 0, 11]
    assert resect(points, pixels[:0], np.eye(3)).rotations.shape == (0, 3, 3)


def test_random_pixels_give_no_pose(rng):
    assert not resect(rng.uniform(-1, 1, (30, 40, 3)), rng.uniform(0, 500, (30, 40, 2)), LENS, threshold=2).ok.any()


def test_failures_are_named(rng):
    (points,), (pixels,), *_ = views(rng, 1, 8)
    cases = {
        "collinear": (points[:, :1] * [1, 2, 3], pixels),
        "4 distinct": (points[np.arange(8) % 3], pixels[np.arange(8) % 3]),
        "infinity": (points, pixels * np.inf),
    }
    for message, inputs in cases.items():
        with pytest.raises(ValueError, match=message):
            resect(*inputs, LENS)
    fit = resect(*map(np.array, zip(*cases.values(), (points, pixels), strict=True)), LENS)
    assert [r3.Status(status).name for status in fit.status] == ["DEGENERATE", "DEGENERATE", "NOT_FINITE", "OK"]
    assert np.isnan(fit.centers[:3]).all()
    assert not resect([points], np.ones((8, 2)), LENS).ok.any()
    with pytest.raises(ValueError, match="equally many rows"):
        resect(points, pixels[1:], LENS)
    with pytest.raises(ValueError, match="focal length and a center"):
        resect(points, pixels, r3.Lens(800))
    with pytest.raises(ValueError, match="threshold must be a positive"):
        resect(points, pixels, LENS, threshold=0)


def test_a_real_shot_by_triangulation_and_resection(data, rng):
    """The reference's cameras give the points, and those give the cameras back, with a tenth of the pixels wrong."""
    shot = np.load(data / "shots" / "temple.npz")
    lens = r3.Lens.from_matrix(shot["K"])
    pixels = np.full((shot["frame"].max() + 1, shot["track"].max() + 1, 2), np.nan)
    pixels[shot["frame"], shot["track"]] = shot["xy"]
    rotations = shot["rotations"]
    cameras = r3.geometry.Camera(lens.K, rotations, -(rotations @ shot["centers"][..., None])[..., 0])
    points = r3.geometry.triangulate(cameras, pixels.swapaxes(0, 1), lens=lens, threshold=2).points
    pixels += rng.normal(0, 100, pixels.shape) * (rng.random(pixels.shape[:2]) < 0.1)[..., None]
    assert np.median(degrees_between(resect(points, pixels, lens, threshold=2).rotations, rotations)) < 0.1
