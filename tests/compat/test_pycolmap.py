import copy

import numpy as np
import pycolmap
import pytest

from rankthree import compat
from rankthree.compat.pycolmap import bundle_adjustment
from tests.naive_bundle import LOSSES
from tests.problems import CAMERAS, colmap_residuals, reconstruction, with_a_rig

NAME = "pycolmap.bundle_adjustment"
MIXED = [(name, CAMERAS[name]) for name in ("SIMPLE_RADIAL", "PINHOLE", "RADIAL_FISHEYE")]
FULL_OPENCV = "FULL_OPENCV", [*CAMERAS["OPENCV"], 0.01, 0, 0, 0]


def both(model, calls=(1, 0), **settings):
    """Ours and the original's, each from a copy."""
    options = pycolmap.BundleAdjustmentOptions(print_summary=False, **settings)
    ours, theirs = copy.deepcopy(model), copy.deepcopy(model)
    compat.stats(reset=True)
    assert bundle_adjustment(ours, options) is None
    assert compat.stats()[NAME] == calls
    pycolmap.bundle_adjustment(theirs, options)
    return ours, theirs


def poses(model):
    return np.array([model.image(number).cam_from_world().matrix() for number in sorted(model.reg_image_ids())])


def points(model):
    return np.array([model.point3D(number).xyz for number in sorted(model.point3D_ids())])


def lenses(model):
    return np.concatenate([model.camera(number).params for number in sorted(model.cameras)])


def cost(model, loss=None, scale=1.0):
    return LOSSES[loss](np.square(colmap_residuals(model) / scale).sum(axis=1)).sum()


def assert_alike(ours, theirs, start):
    """The same numbers have moved, and to the same place."""
    assert ours.is_valid()
    assert cost(ours) == pytest.approx(cost(theirs), rel=1e-4)
    assert ours.compute_mean_reprojection_error() == pytest.approx(theirs.compute_mean_reprojection_error(), rel=1e-3)
    np.testing.assert_allclose(poses(ours), poses(theirs), atol=1e-3)
    np.testing.assert_allclose(points(ours), points(theirs), atol=1e-3)
    np.testing.assert_array_equal(lenses(ours) == lenses(start), lenses(theirs) == lenses(start))


@pytest.mark.parametrize("name", CAMERAS)
def test_each_camera_model(name):
    start = reconstruction((name, CAMERAS[name]))
    assert_alike(*both(start), start)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refine_focal_length": False},
        {"refine_extra_params": False},
        {"refine_principal_point": True},
        {"refine_focal_length": False, "refine_extra_params": False},
        {"refine_rig_from_world": False},
        {"refine_rig_from_world": False, "refine_points3D": False},
        {"min_track_length": 6},
    ],
    ids=str,
)
def test_the_flags(settings):
    start = reconstruction(*MIXED)
    assert_alike(*both(start, **settings), start)


def test_with_constant_points_the_second_image_is_wholly_free():
    start = reconstruction(*MIXED)
    ours, theirs = both(start, refine_points3D=False)
    np.testing.assert_array_equal(points(ours), points(start))
    np.testing.assert_array_equal(poses(ours)[0], poses(start)[0])
    assert 0.9 * cost(theirs) < cost(ours) <= cost(theirs)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_the_losses(loss):
    ceres = {"loss_function_type": loss.upper(), "loss_function_scale": 3}
    ours, theirs = both(reconstruction(*MIXED, outliers=True), ceres=ceres)
    assert cost(ours, loss, 3) == pytest.approx(cost(theirs, loss, 3), rel=1e-4)


def test_the_limit_on_iterations():
    start = reconstruction(*MIXED)
    short = both(start, ceres={"solver_options": {"max_num_iterations": 1}})[0]
    assert cost(start) > cost(short) > 1.0001 * cost(both(start)[0])


def test_observations_behind_their_camera_are_deleted():
    start = reconstruction(*MIXED)
    start.point3D(2010).xyz = 3 * start.image(3).projection_center()
    ours, theirs = both(start, ceres={"loss_function_type": "CAUCHY"})
    assert ours.compute_num_observations() == theirs.compute_num_observations() < start.compute_num_observations()
    assert ours.point3D_ids() == theirs.point3D_ids()


def test_an_image_that_is_not_registered_stays():
    start = reconstruction(*MIXED)
    start.deregister_frame(3)
    ours, theirs = both(start)
    assert_alike(ours, theirs, start)
    assert (ours.image(3).has_pose, ours.image(3).num_points2D()) == (False, start.image(3).num_points2D())


def test_constant_coefficients_of_full_opencv_are_covered():
    start = reconstruction(FULL_OPENCV)
    assert_alike(*both(start, refine_extra_params=False), start)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (with_a_rig, {}),
        (lambda: reconstruction(("FOV", [900, 900, 640, 480, 0.1])), {}),
        (lambda: reconstruction(FULL_OPENCV), {}),
        (lambda: reconstruction(*MIXED), {"constant_rig_from_world_rotation": True}),
        (lambda: reconstruction(*MIXED), {"ceres": {"solver_options": {"max_solver_time_in_seconds": 60}}}),
        (pycolmap.Reconstruction, {}),
    ],
)
def test_the_rest_goes_to_the_original(make, settings):
    ours, theirs = both(make(), (0, 1), **settings)
    np.testing.assert_allclose(points(ours), points(theirs), atol=1e-6)


def test_a_cancelled_call_goes_to_the_original():
    model, token = reconstruction(*MIXED), pycolmap.CancellationToken()
    token.cancel()
    with pytest.raises(InterruptedError):
        bundle_adjustment(model, cancellation_token=token)


def test_a_patch_takes_it_in_and_references_stay_good():
    model, original = reconstruction(*MIXED), pycolmap.bundle_adjustment
    point, image = model.point3D(10), model.image(7)
    before = point.xyz.copy()
    compat.stats(reset=True)
    with compat.patch():
        pycolmap.bundle_adjustment(model)
        pycolmap.bundle_adjustment(with_a_rig())
    assert (compat.stats()[NAME], pycolmap.bundle_adjustment) == ((1, 1), original)
    assert (point.xyz != before).all()
    np.testing.assert_array_equal(point.xyz, points(model)[0])
    np.testing.assert_array_equal(image.cam_from_world().matrix(), poses(model)[2])


@pytest.mark.parametrize("name", ["photos_23", "two_sizes", "six_lenses"])
def test_real_models(name, data, rng):
    start = pycolmap.Reconstruction(data / "problems" / name)
    spread = points(start).std()
    for point in start.points3D.values():
        point.xyz = rng.normal(point.xyz, 1e-3 * spread)
    ours, theirs = both(start)
    assert cost(ours) == pytest.approx(cost(theirs), rel=1e-4)
    assert np.median(np.abs(points(ours) - points(theirs))) < 1e-3 * spread
