import cv2
import numpy as np
import pytest

import rankthree as r3


def test_distortion_is_opencvs(rng):
    lens, rays = (
        r3.Lens(800, (320, 240), (-0.2, 0.05, 0.003, -0.002, 0.01), aspect=1.2),
        rng.uniform(-0.5, 0.5, (20, 3)),
    )
    rays[:, 2] = 1
    expected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), lens.K, np.array(lens.distortion))[0][:, 0]
    np.testing.assert_allclose(lens.distort((rays @ lens.K.T)[:, :2], lens.focal), expected)


def test_a_matrix_and_back():
    K = np.array([[900, 3, 320], [0, 1000, 240], [0, 0, 1.0]])
    np.testing.assert_allclose(r3.Lens.from_matrix(2 * K).K, K)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"focal": -1}, "focal must be positive"),
        ({"focal": np.nan}, "finite"),
        ({"focal": [[1.0]]}, "one for each frame"),
        ({"focal": 900, "zoom": True}, "zoom=False"),
        ({"center": 5}, "pair"),
        ({"distortion": (1, 2, 3)}, "k1, k2"),
        ({"aspect": 0}, "aspect must be positive"),
        ({"zoom": "yes"}, "True, False or None"),
    ],
)
def test_bad_fields(fields, message):
    with pytest.raises(ValueError, match=message):
        r3.Lens(**fields)


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_project_is_opencvs_and_unproject_undoes_it(model, rng):
    lens = r3.Lens(400, (320, 240), (-0.05, 0.01, 0.002, -0.001), aspect=1.1, model=model)
    rays = np.column_stack([rng.uniform(-1, 1, (50, 2)) * (4 if model == "fisheye" else 0.6), np.ones(50)])
    theirs = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    expected = theirs(rays[:, None], np.zeros(3), np.zeros(3), lens.K, np.array(lens.distortion))[0][:, 0]
    np.testing.assert_allclose(lens.project(rays), expected, atol=1e-8)
    np.testing.assert_allclose(lens.unproject(expected), rays / np.linalg.norm(rays, axis=1, keepdims=True), atol=1e-9)


@pytest.mark.parametrize("count", [0, 1, 7, 129, 20_001])
@pytest.mark.parametrize("distortion", [(0,), (-0.05, 0.01, 0.002, -0.001), (0.2, -0.03)])
def test_a_fisheye_is_inverted_from_its_axis_to_a_right_angle(distortion, count, rng):
    lens = r3.Lens(400, (320, 240), distortion, aspect=0.9, skew=0.01, model="fisheye")
    angles, turns = np.linspace(0, np.pi / 2 - 1e-6, count), rng.uniform(0, 7, count)
    rays = np.column_stack([np.sin(angles) * np.cos(turns), np.sin(angles) * np.sin(turns), np.cos(angles)])
    pixels = lens.project(rays)
    pixels.flags.writeable = False
    np.testing.assert_allclose(lens.unproject(pixels), rays, atol=1e-11, rtol=0)


@pytest.mark.parametrize(("distortion", "edge"), [((0,), np.pi / 2), ((-1 / 3,), 2 / 3)])
def test_a_fisheye_shows_nothing_beyond_its_edge(distortion, edge):
    lens, radii = r3.Lens(400, (0, 0), distortion, model="fisheye"), np.r_[np.linspace(0.005, 3, 300), np.nan, np.inf]
    rays = lens.unproject(400 * edge * np.outer(radii, [0.6, -0.8]))
    np.testing.assert_array_equal(np.isfinite(rays).all(axis=1), radii < 1)
