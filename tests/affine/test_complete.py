import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankthree as r3
from rankthree import synthetic
from tests import naive


@given(
    frames=st.integers(4, 60),
    points=st.integers(5, 90),
    turn=st.sampled_from([3, 30, 170]),
    camera=st.sampled_from(["scaled", "orthographic"]),
    seed=st.integers(0, 999),
)
def test_noise_free_scenes_are_exact(frames, points, turn, camera, seed):
    scene = synthetic.scene(frames, points, turn=turn, zoom=0.2 * (camera == "scaled"), noise=0, seed=seed)
    model = r3.factorize(scene.xy, camera=camera, seed=seed)
    assert naive.shape_error(model.points, scene.points) < 1e-9
    assert naive.rotation_error(model.rotations, scene.rotations) < 1e-7
    np.testing.assert_allclose(abs(model.points), abs(scene.points), atol=1e-6)
    np.testing.assert_allclose(model.scales, scene.scales, rtol=1e-9)
    assert model.rms < 1e-9


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [(50, 200), (301, 4003)])
def test_noise_and_zoom(size, dtype):
    scene = synthetic.scene(*size, turn=30, zoom=0.2, noise=0.5, dtype=dtype)
    model = r3.factorize(scene.xy)
    assert naive.shape_error(model.points, scene.points) < 0.005
    assert model.points.dtype == model.cameras.dtype == model.track_rms.dtype == np.float64

    squares = (scene.xy - model.project()) ** 2
    for found, axes in [(model.rms, None), (model.frame_rms, (1, 2)), (model.track_rms, (0, 2))]:
        np.testing.assert_allclose(found, np.sqrt(squares.mean(axis=axes)), rtol=1e4 * np.finfo(dtype).eps)
    centered = (scene.xy - model.cameras[:, None, :2, 3]).transpose(0, 2, 1).reshape(-1, size[1])
    best = np.linalg.lstsq(model.cameras[:, :2, :3].reshape(-1, 3), centered)[0]
    np.testing.assert_allclose(model.points, best.T, atol=1e-3)


def test_a_shallow_scene_fits_at_the_noise():
    scene = synthetic.scene(turn=50, depth=0.1)
    model = r3.factorize(scene.xy)
    assert model.rms < 0.5
    assert naive.rotation_error(model.rotations, scene.rotations) < 1


def test_conventions():
    model = r3.factorize(synthetic.scene(zoom=0.1).xy)
    np.testing.assert_allclose(model.rotations[0], np.eye(3), atol=1e-14)
    np.testing.assert_allclose(model.rotations @ model.rotations.mT, np.tile(np.eye(3), (50, 1, 1)), atol=1e-14)
    np.testing.assert_allclose(np.linalg.det(model.rotations), 1)
    np.testing.assert_allclose(model.points.mean(axis=0), 0, atol=1e-11)
    np.testing.assert_allclose(model.cameras[:, :2, :3], model.scales[:, None, None] * model.rotations[:, :2])
    assert (model.cameras[:, 2] == [0, 0, 0, 1]).all()
    assert model.scales[0] == 1
    assert model.used.all()
    assert model.turn_degrees == pytest.approx(30, abs=0.5)


@pytest.mark.parametrize("turn", [-30, 30])
def test_the_mirror_follows_the_convention_for_any_seed(turn):
    xy = synthetic.scene(turn=turn).xy
    first = r3.factorize(xy)
    tilts = first.rotations[:, :2, 2]
    sizes = np.hypot(*tilts.T)
    assert max(tilts[np.argmax(sizes >= sizes.max() / 2)], key=abs) > 0
    for seed in range(1, 8):
        np.testing.assert_allclose(r3.factorize(xy, seed=seed).points, first.points, atol=1e-5)


def test_affine_cameras_give_the_best_rank_three_fit_even_without_depth():
    xy = synthetic.scene(depth=0).xy
    model = r3.factorize(xy, camera="affine")
    matrix = (xy - xy.mean(axis=1, keepdims=True)).transpose(0, 2, 1).reshape(100, 200)
    assert model.rms == pytest.approx(np.linalg.norm(np.linalg.svdvals(matrix)[3:]) / np.sqrt(xy.size))
    assert model.rotations is model.scales is model.turn_degrees is model.depth_uncertainty is None


def test_progress_rises_to_one():
    fractions = []
    r3.factorize(synthetic.scene().xy, progress=lambda _, fraction: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert (fractions[0], fractions[-1]) == (0, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_input_is_neither_copied_nor_changed(dtype):
    xy = synthetic.scene(1000, 4000, dtype=dtype).xy
    xy.flags.writeable = False
    r3.factorize(xy)
    tracemalloc.start()
    r3.factorize(xy)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * xy.nbytes


@pytest.mark.parametrize(("value", "message"), [(np.inf, "track 7 is infinite in frame 3"), (1e200, "rescale")])
def test_bad_values(value, message):
    xy = synthetic.scene().xy
    xy[3, 7, 1] = value
    with pytest.raises(ValueError, match=message):
        r3.factorize(xy)


def test_hotel(data):
    path = data / "hotel" / "measurement_matrix.txt"
    model = r3.factorize(r3.read_tracks(path, "interleaved"))
    assert (model.model, round(model.rms, 3), round(model.turn_degrees, 1)) == ("scaled", 0.833, 26.4)
    assert r3.factorize(r3.read_tracks(path, "interleaved"), camera="affine").rms == pytest.approx(0.811264)
    with pytest.raises(r3.DegenerateSceneError, match="layout"):
        r3.factorize(r3.read_tracks(path, "stacked"))


def test_tilt_series(data):
    import imodmodel

    folder = data / "tilt_series"
    table = imodmodel.read(folder / "BBa.fid")
    model = r3.factorize(r3.Tracks.from_observations(table.z.round(), table.contour_id, table[["x", "y"]]))
    tilts = np.loadtxt(folder / "BBa.tlt")
    views = model.rotations[:, 2]
    np.testing.assert_allclose(np.degrees(np.arccos(np.minimum(views @ views[0], 1))), tilts[0] - tilts, atol=0.15)
    assert naive.shape_error(model.points, np.loadtxt(folder / "BBafid.xyz", usecols=(1, 2, 3))) < 0.0012
