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


@pytest.mark.parametrize("by", ["centers", "points", "points without perspective"])
def test_aligning_moves_the_world_and_no_pixel(by):
    model = r3.factorize(synthetic.scene().xy if "without" in by else synthetic.shot("orbit", 40, 60, speed=3).tracks)
    name = by.split()[0]
    truth = 0.01 * getattr(model, name)[:, [1, 2, 0]] + (4e5, 5e6, 30)
    aligned = model.aligned(**{name: np.where(np.arange(len(truth))[:, None] % 5, np.nan, truth)})
    np.testing.assert_allclose(getattr(aligned, name), truth, rtol=0, atol=1e-6)
    np.testing.assert_allclose(aligned.project(), model.project(), atol=1e-4)
    np.testing.assert_allclose(aligned.rotations, model.rotations[..., [1, 2, 0]], atol=1e-6)
    np.testing.assert_allclose(aligned.scales, 100 * model.scales)
    np.testing.assert_allclose(aligned.point_uncertainty, 0.01 * model.point_uncertainty)


@pytest.mark.parametrize(
    ("camera", "known", "message"),
    [
        ("scaled", {}, "needs three known positions"),
        ("scaled", {"points": np.zeros((5, 3))}, r"shape \(200, 3\)"),
        ("scaled", {"points": np.outer(range(200), (1, 2, 3))}, "lie on a line"),
        ("scaled", {"centers": np.zeros((50, 3))}, "align it by points"),
        ("affine", {"points": np.zeros((200, 3))}, "cannot be aligned"),
    ],
)
def test_aligning_says_what_it_lacks(camera, known, message):
    with pytest.raises(ValueError, match=message):
        r3.factorize(synthetic.scene().xy, camera=camera).aligned(**known)
