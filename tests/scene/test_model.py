import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic

XY = synthetic.scene(8, 20, noise=0.1).xy


@pytest.fixture
def model():
    return r3.factorize(r3.Tracks.from_array(XY, frame_ids=list("abcdefgh")))


def test_the_mirror_and_other_axes_project_alike(model):
    for other in (model.mirrored(), model.relative_to("e")):
        np.testing.assert_allclose(other.project(), model.project())
        np.testing.assert_allclose(
            other.cameras[:, :2, :3], other.scales[:, None, None] * other.rotations[:, :2], atol=1e-14
        )
        np.testing.assert_allclose(np.linalg.det(other.rotations), 1)
        assert other.turn_degrees == pytest.approx(model.turn_degrees)
    np.testing.assert_array_equal(model.mirrored().points[:, 2], -model.points[:, 2])
    np.testing.assert_allclose(model.relative_to("e").rotations[4], np.eye(3), atol=1e-14)
    with pytest.raises(ValueError, match="no frame 'z'"):
        model.relative_to("z")


def test_residuals_are_matched_by_label(model):
    expected = XY - model.project()
    np.testing.assert_allclose(model.residuals(XY), expected.reshape(-1, 2), atol=1e-12)
    some = r3.Tracks.from_observations(["g", "b"], [3, 11], XY[[6, 1], [3, 11]])
    np.testing.assert_allclose(model.residuals(some), expected[[6, 1], [3, 11]], atol=1e-12)
    with pytest.raises(ValueError, match="8 frames of 20 points"):
        model.residuals(XY[1:])


def test_it_is_frozen_and_prints_briefly(model):
    with pytest.raises(AttributeError):
        model.rms = 0
    assert " ".join(repr(model).split()).startswith("Reconstruction frames 8 points 20 used of 20")
