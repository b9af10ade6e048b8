import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import rankthree as r3
from tests import naive

CAMERAS = ["scaled", "orthographic"]


def mixed_motion(rng, frames=12, camera="scaled", noise=0.0):
    rotations = Rotation.random(frames, rng=rng).as_matrix()
    scales = rng.uniform(0.5, 2, (frames, 1, 1)) if camera == "scaled" else np.ones((frames, 1, 1))
    mixing = naive.with_spectrum((3, 3), [1, 0.3, 0.02], rng)
    rows = scales / scales[0] * (rotations @ rotations[0].T)[:, :2]
    return (rows + rng.normal(0, noise, rows.shape)) @ mixing, rows


@given(st.integers(3, 40), st.sampled_from(CAMERAS), st.sampled_from([1e-150, 1, 1e150]), st.integers(0, 999))
def test_recovers_exact_motion(frames, camera, unit, seed):
    motion, rows = mixed_motion(np.random.default_rng(seed), frames, camera)
    result = r3.metric_matrix(motion * unit, camera=camera)
    found = motion * unit @ result.q
    np.testing.assert_allclose(found * [1, 1, np.sign(np.sum(found[..., 2] * rows[..., 2]))], rows, atol=1e-9, rtol=0)
    assert result.rms < 1e-11


@pytest.mark.parametrize("camera", CAMERAS)
def test_reaches_the_least_squares_optimum(camera, rng):
    motion, _ = mixed_motion(rng, 30, camera, noise=0.02)
    result = r3.metric_matrix(motion, camera=camera)
    assert result.rms == pytest.approx(np.sqrt(np.mean(naive.metric_residuals(motion, result.q, camera) ** 2)))
    assert result.rms == pytest.approx(naive.metric_rms(motion, result.q + 0.01, camera), rel=1e-9)


def test_each_problem_in_a_batch_has_its_own_status(rng):
    batch = np.array([mixed_motion(rng)[0] for _ in range(1200)])
    batch[1, 2, 0, 0], batch[2], batch[3] = np.nan, 0, np.tile(batch[3, :2], (6, 1, 1))
    result = r3.metric_matrix(batch.reshape(2, 600, 12, 2, 3))
    assert result.status[0, :4].tolist() == [r3.Status.OK, r3.Status.NOT_FINITE] + [r3.Status.DEGENERATE] * 2
    assert result.ok.sum() == 1197
    assert np.isnan(result.q[0, 1:4]).all()
    np.testing.assert_array_equal(result.q[1, 599], r3.metric_matrix(batch[-1]).q)


def test_an_indefinite_metric_is_not_clipped():
    t = np.linspace(0, 1, 9)  # hyperbolic turns keep x² + y² − z²
    boosts = [[[np.cosh(a), 0, np.sinh(a)], [0, 1, 0]] for a in t]
    with pytest.raises(r3.DegenerateSceneError, match="no metric matrix"):
        r3.metric_matrix(boosts)


def test_types_and_shapes(rng):
    motion, _ = mixed_motion(rng)
    assert r3.metric_matrix(motion.astype("f4")).q.dtype == np.float32
    assert r3.metric_matrix(np.empty((0, 5, 2, 3))).q.shape == (0, 3, 3)
    assert not r3.metric_matrix(np.empty((1, 0, 2, 3))).ok
    with pytest.raises(ValueError, match="reshape"):
        r3.metric_matrix(motion.reshape(-1, 3))
    with pytest.raises(ValueError, match="camera must be"):
        r3.metric_matrix(motion, camera="affine")


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("count", [1, 7, 63, 65, 131])
def test_awkward_sizes(count, camera, rng):
    """Around the lanes, and the counts at which a batch is cut into more blocks."""
    for frames in [1, 2, 3, 4, 5, 7, 8, 9, 17, 257]:
        motion = np.array([mixed_motion(rng, frames, camera)[0] for _ in range(count)])
        result = r3.metric_matrix(motion, camera=camera)
        assert (result.status == (r3.Status.OK if frames > 2 else r3.Status.DEGENERATE)).all()
        for one, q in zip(motion[result.ok], result.q[result.ok], strict=True):
            np.testing.assert_allclose(naive.metric_residuals(one, q, camera), 0, atol=1e-9)
