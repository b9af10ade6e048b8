"""`data/*_v1.npz` and `*_v2.npz` were written from synthetic scenes, by the code that had those format versions."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from tests.checks import assert_agree


@pytest.mark.parametrize("name", ["scaled", "affine", "pinhole"])
def test_version_1_loads_whole(name, tmp_path):
    path = Path(__file__).with_name("data") / f"{name}_v1.npz"
    model = r3.Reconstruction.load(path)
    with np.load(path) as stored:
        assert stored["format_version"] == 1
        for field in set(stored) - {"format_version"}:
            np.testing.assert_array_equal(getattr(model, field), stored[field])
        np.testing.assert_allclose(model.project(), r3.transform(stored["cameras"], stored["points"]))
    assert model.placed.all()
    if name == "pinhole":
        np.testing.assert_allclose(model.lens.K, [[900, 0, 320], [0, 900, 240], [0, 0, 1]], atol=1e-9)
        np.testing.assert_allclose(model.centers[0, 2], -900)
        assert model.lens.model == "pinhole"
    model.save(tmp_path / "again.npz")
    assert_agree(r3.Reconstruction.load(tmp_path / "again.npz"), model, 0)


def assert_holds(model, stored):
    """Every array of a file is a field of the model or of its lens, and every field that is set is in the file."""
    for name in set(stored) - {"format_version"}:
        value = getattr(model, name) if hasattr(model, name) else getattr(model.lens, name.removeprefix("lens_"))
        np.testing.assert_array_equal(value, stored[name], err_msg=name)
    fields = {field.name for field in dataclasses.fields(model) if getattr(model, field.name) is not None}
    assert fields - set(stored) <= {"lens", "is_aligned", "more_lenses", "lens_of_frame", "outside"}


@pytest.mark.parametrize("name", ["scaled", "pinhole"])
def test_version_2_loads_whole(name, tmp_path):
    path = Path(__file__).with_name("data") / f"{name}_v2.npz"
    model = r3.Reconstruction.load(path)
    with np.load(path) as stored:
        assert stored["format_version"] == 2
        assert_holds(model, stored)
    assert model.colors.any()
    assert model.times.any()
    if name == "pinhole":
        assert (model.lens.model, model.lens.zoom, model.lens.distortion) == ("pinhole", True, (-0.1, 0.01))
        assert (len(model.rejected), len(model.others), model.placed.sum(), model.size) == (3, 1, 23, (1280, 720))
    else:
        assert model.lens is None
    model.save(tmp_path / "again.npz")
    with np.load(tmp_path / "again.npz") as stored:
        assert stored["format_version"] == 3
        assert_holds(model, stored)
        assert_holds(r3.Reconstruction.load(tmp_path / "again.npz"), stored)


def test_a_fisheye_loads_as_one(tmp_path):
    model = r3.Reconstruction.load(Path(__file__).with_name("data") / "pinhole_v2.npz")
    lens = dataclasses.replace(model.lens, model="fisheye", distortion=(0.1, 0.2, 0.3, 0.4))
    dataclasses.replace(model, model="fisheye", lens=lens).save(tmp_path / "a.npz")
    loaded = r3.Reconstruction.load(tmp_path / "a.npz")
    assert (loaded.model, loaded.lens.model, loaded.lens.distortion) == ("fisheye", "fisheye", lens.distortion)


@pytest.mark.parametrize(
    ("motion", "camera", "fov"), [("walk", "auto", 65), ("walk", "auto", (50, 65)), ("pan", "tripod", 65)]
)
def test_a_lens_and_a_missing_frame_reach_every_format(motion, camera, fov, tmp_path):
    shot = synthetic.shot(motion, 80, 100, fov=fov, distortion=-0.1)
    xy = shot.tracks.to_array()
    xy[0] = np.nan
    model = r3.factorize(r3.Tracks.from_array(xy, size=shot.size), camera=camera)
    for name in ["a.npz", "a.html", "a.png", "a.ply", "a.csv", "cameras.csv"]:
        model.save(tmp_path / name)
    loaded = r3.Reconstruction.load(tmp_path / "a.npz")
    assert_agree(loaded, model, 0)
    assert (loaded.size, loaded.summary(), loaded.placed[0]) == (shot.size, model.summary(), False)
    np.testing.assert_array_equal(loaded.project(), model.project())
