"""Which way is down, in shots whose truth has y downwards."""

import numpy as np
import pytest

import rankthree as r3
from rankthree.io.write.upright import upright
from tests.shots import GROUND, filmed_from

STEPS = np.linspace(0, 1, 30)[:, None]
CLOUD = np.random.default_rng(0).uniform((-6, -1, 4), (6, 8, 13), (600, 3))
WALL = np.random.default_rng(0).uniform((-6, -4, 8), (6, 4, 8.2), (600, 3))
ARC = np.radians(60 * STEPS[:, 0] - 30)
AROUND = 7 * np.column_stack([-np.sin(ARC), 0 * ARC, 1 - np.cos(ARC)])


@pytest.mark.parametrize(
    ("points", "centers", "pitch", "yaw"),
    [
        pytest.param(GROUND, STEPS * (0, 0, 3), 45, 0, id="forwards over the ground"),
        pytest.param(GROUND, STEPS * (3, 0, 0), 45, 0, id="sideways over the ground"),
        pytest.param(GROUND, STEPS * (0, -1.5, 2), 30, 0, id="climbing"),
        pytest.param(CLOUD, STEPS * (0, 0, 3), 30, 0, id="forwards without a ground"),
        pytest.param(CLOUD, AROUND, 30, ARC, id="an arc"),
        pytest.param(GROUND, STEPS * (2, 0, 2) + (0, 0, 5), 90, ARC, id="turning while looking straight down"),
        pytest.param(WALL, STEPS * (3, 0, 0), 0, 0, id="along a wall"),
        pytest.param(WALL, STEPS * (0, -2, 0), 0, 0, id="up a wall"),
    ],
)
def test_down(points, centers, pitch, yaw):
    tracks, lens, rotations = filmed_from(points, centers, pitch, yaw)
    model = r3.factorize(tracks, intrinsics=lens)
    axes = upright(model)
    assert np.linalg.det(axes) == pytest.approx(1)
    assert np.degrees(np.arccos(axes[1] @ model.rotations[0].T @ rotations[0][:, 1] - 1e-12)) < 2
