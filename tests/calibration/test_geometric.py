import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree.calibration import calibrate_camera
from rankthree.geometry import Camera

CAMERA = Camera(
    [[900, 1, 320], [0, 880, 240], [0, 0, 1]], Rotation.from_rotvec([0.3, -0.5, 0.1]).as_matrix(), [0, 1, 6]
)


@pytest.mark.parametrize("shape", [(6, 3), (2, 3, 30, 3)])
def test_recovers_the_camera(shape, rng):
    points = rng.uniform(-1, 1, shape)
    fit = calibrate_camera(points, CAMERA.project(points))
    np.testing.assert_allclose(fit.camera.K - CAMERA.K, 0, atol=1e-7)
    np.testing.assert_allclose(fit.camera.center - CAMERA.center, 0, atol=1e-9)
    assert np.max(fit.rms) < 1e-9


def test_published_center(data):
    points, pixels = (np.loadtxt(data / "calibration" / name) for name in ("pts3d-norm.txt", "pts2d-norm-pic_a.txt"))
    np.testing.assert_allclose(
        calibrate_camera(points, pixels).camera.center, [-1.5125, -2.3515, 0.2826], atol=2.3e-4, rtol=0
    )


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("decimals", [3, 16])
def test_coplanar_points(decimals, noise, rng):
    points = rng.uniform(-1, 1, (20, 2)) @ [[1, 0, 0.37], [0, 1, -0.61]]
    pixels = CAMERA.project(points) + rng.normal(0, noise, (20, 2))
    with pytest.raises(ValueError, match="coplanar"):
        calibrate_camera(points.round(decimals), pixels)
    fit = calibrate_camera([points.round(decimals)], pixels)
    assert fit.status.tolist() == [r3.Status.DEGENERATE]
    assert np.isnan(fit.camera.matrix).all()


def test_too_few_points_and_no_perspective(rng):
    points = rng.uniform(-1, 1, (9, 3))
    with pytest.raises(ValueError, match="at least 6"):
        calibrate_camera(points[:5], CAMERA.project(points[:5]))
    with pytest.raises(ValueError, match="no perspective"):
        calibrate_camera(points, points[:, :2])
    with pytest.raises(ValueError, match="equally many"):
        calibrate_camera(points, points[1:, :2])


def test_left_handed_points_and_a_transposed_k(rng):
    points = rng.uniform(-1, 1, (20, 3))
    with pytest.raises(ValueError, match="left-handed"):
        calibrate_camera(points * [1, 1, -1], CAMERA.project(points))
    assert calibrate_camera([points, -points], CAMERA.project(points)).ok.tolist() == [True, False]
    with pytest.raises(ValueError, match=r"K\.T"):
        Camera(CAMERA.K.T, CAMERA.R, CAMERA.t)
