import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.pipeline import many
from rankthree.pipeline.factorize import solve
from tests.checks import assert_agree


def batch(count=6, frames=20, points=37, **options):
    return np.array([synthetic.scene(frames, points, seed=seed, **options).xy for seed in range(count)])


def assert_matches(result, xy, tolerance=1e-5, **options):
    for k, clip in enumerate(xy):
        try:
            expected = r3.factorize(clip, **options)
        except ValueError as error:
            assert not result.ok[k] and not result.used[k].any() and np.isnan(result.points[k]).all()  # noqa: PT018
            with pytest.raises(type(error)):
                result[k]
            continue
        assert result.status[k] == r3.Status.OK
        assert_agree(result[k], expected, tolerance)
        np.testing.assert_array_equal(result.used[k], expected.used)
        np.testing.assert_array_equal(result[k].points, result.points[k])


@pytest.mark.parametrize("camera", ["scaled", "orthographic", "affine"])
@pytest.mark.parametrize(("dtype", "order", "tolerance"), [("f8", "C", 1e-5), ("f8", "F", 1e-5), ("f4", "C", 0.02)])
def test_clean_clips_match_factorize_without_calling_it(camera, dtype, order, tolerance, monkeypatch):
    xy = np.asarray(batch(), dtype, order)[::-1]
    monkeypatch.delattr(many, "solve")
    assert_matches(r3.factorize_many(xy, camera=camera), xy, tolerance, camera=camera)


@pytest.mark.parametrize("robust", [True, False])
def test_one_bad_clip_disturbs_no_other(robust):
    xy = batch(10, points=60)
    xy[1] = synthetic.scene(20, 60, depth=0).xy
    xy[2, 3:9, 5] = np.nan
    xy[3, 10:, :4] += 20
    xy[4, 7, 7], xy[5], xy[6] = np.inf, np.nan, 1.0
    xy[7, :, :20] = synthetic.scene(20, 20, turn=-20, seed=9).xy
    result = r3.factorize_many(xy, robust=robust)
    assert_matches(result, xy, robust=robust)
    assert [r3.Status(result.status[k]).name for k in (1, 4, 5, 6)] == ["DEGENERATE", *["NOT_FINITE"] * 2, "DEGENERATE"]
    assert "planar" in str(result.errors[1])


@pytest.mark.parametrize("size", [(3, 5), (3, 12), (4, 13), (2, 9), (9, 4), (400, 400)])
def test_sizes_at_the_edges(size):
    xy = batch(3, *size, noise=0.01, turn=60)
    assert_matches(r3.factorize_many(xy), xy)


def test_poorly_fixed_clips_get_the_same_verdicts():
    xy = np.concatenate([batch(6, turn=turn, depth=depth) for turn in (4, 12) for depth in (0.1, 1)])
    result = r3.factorize_many(xy)
    assert 2 < result.ok.sum() < 22
    assert_matches(result, xy, 1e-4)


@pytest.mark.parametrize("intrinsics", [None, r3.Lens(center=(639.5, 359.5), distortion=(0, 0))])
def test_each_clip_gets_its_own_model_and_lens(intrinsics):
    shots = [synthetic.shot("orbit", 20, 37, fov=fov, life=np.inf, speed=4) for fov in (40, 80)]
    xy = np.array([*batch(1), *(shot.xy.reshape(20, 37, 2) for shot in shots)])
    result = r3.factorize_many(xy, intrinsics=intrinsics, size=(1280, 720))
    assert (result.models, result.model) == (["scaled", "pinhole", "pinhole"], "mixed")
    assert [lens.focal for lens in result.lens[1:]] == pytest.approx([shot.lens.focal for shot in shots], rel=0.02)
    for k, clip in enumerate(xy):
        assert_agree(result[k], r3.factorize(r3.Tracks.from_array(clip, size=(1280, 720)), intrinsics=intrinsics))
    np.testing.assert_array_equal(result.centers[1], result[1].centers)


def test_shapes():
    assert r3.factorize_many(np.empty((0, 9, 9, 2))).points.shape == (0, 9, 3)
    with pytest.raises(ValueError, match="clips, frames, points, 2"):
        r3.factorize_many(batch()[0])


def test_processes_give_the_same_bits(monkeypatch):
    xy = batch(5, points=60)
    xy[:, 3:9, 5], xy[3] = np.nan, 1.0
    expected, here = r3.factorize_many(xy), []
    monkeypatch.setattr(many, "CLIPS_FOR_PROCESSES", 2)
    monkeypatch.setattr(many, "usable_threads", lambda: 2)
    monkeypatch.setattr(many, "solve", lambda *arguments: here.append(1) or solve(*arguments))
    found = r3.factorize_many(xy)
    np.testing.assert_array_equal(found.points, expected.points)
    assert (len(here), str(found.errors)) == (1, str(expected.errors))


@pytest.mark.parametrize("size", [None, (1280, 720)])
def test_short_clips_with_perspective_match_factorize_without_calling_it(size, monkeypatch):
    shots = [synthetic.shot("orbit", 30, 100, life=np.inf, speed=3, seed=seed) for seed in range(5)]
    xy = np.array([shot.tracks.to_array() for shot in shots])
    xy[:, 15:, :10], xy[1, :9, 20:50] = xy[:, 15:, :10] + np.random.default_rng(0).normal(0, 20, (10, 2)), np.nan
    result = r3.factorize_many(np.concatenate([np.ones_like(xy[:1]), xy]), size=size)
    monkeypatch.setattr(many, "solve", None)
    np.testing.assert_array_equal(result.points[1:], (result := r3.factorize_many(xy, size=size)).points)
    for found, clip, shot in zip(result, xy, shots, strict=True):
        expected = r3.factorize(r3.Tracks.from_array(clip, size=size))
        assert_agree(found, expected, 1e-12)
        assert (found.lens.focal, found.used[10:].mean() > 0.97) == (expected.lens.focal, True)
        assert synthetic.shape_error(found.points[found.used], shot.points[found.used]) < 0.01
