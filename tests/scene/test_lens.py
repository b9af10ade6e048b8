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
