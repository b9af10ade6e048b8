"""`data/*_v1.npz` were written by the release with format version 1, from synthetic scenes."""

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
    model.save(tmp_path / "again.npz")
    assert_agree(r3.Reconstruction.load(tmp_path / "again.npz"), model, 0)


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
