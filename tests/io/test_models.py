import dataclasses

import numpy as np
import plyfile
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.io import models

TRACKS = r3.Tracks.from_array(synthetic.scene(5, 30, noise=0.1).xy, frame_ids=np.array(list("äbcde"), object))


@pytest.mark.parametrize("camera", ["scaled", "affine"])
def test_npz_holds_everything(camera, tmp_path):
    model = r3.factorize(TRACKS, camera=camera)
    model.save(tmp_path / "model.NPZ")
    loaded = r3.Reconstruction.load(tmp_path / "model.NPZ")
    for field in dataclasses.fields(model):
        np.testing.assert_array_equal(getattr(loaded, field.name), getattr(model, field.name), strict=True)


def test_ply(tmp_path):
    model = r3.factorize(TRACKS)
    model.save(str(tmp_path / "model.ply"))
    vertices = plyfile.PlyData.read(tmp_path / "model.ply", mmap=False)["vertex"]
    np.testing.assert_array_equal(np.column_stack([vertices[axis] for axis in "xyz"]), model.points)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(_, file):
        file.write(b"half")
        raise OSError("disk full")

    path = tmp_path / "model.ply"
    path.write_text("old")
    monkeypatch.setitem(models._WRITERS, ".ply", fail)
    with pytest.raises(OSError, match="disk full"):
        r3.factorize(TRACKS).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_overwriting_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real.ply", tmp_path / "link.ply"
    real.touch(0o600)
    link.symlink_to(real)
    r3.factorize(TRACKS).save(link)
    assert link.is_symlink()
    assert (real.stat().st_mode & 0o777, real.read_bytes()[:3]) == (0o600, b"ply")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"points": np.eye(3)}, "not a saved reconstruction"),
        ({"format_version": 99}, "newer rankthree"),
        ({"format_version": 1}, "lacks cameras"),
        ({"format_version": 1, "points": np.array([{}])}, "allow_pickle"),
    ],
)
def test_foreign_archives_are_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        r3.Reconstruction.load(tmp_path / "other.npz")


def test_a_truncated_archive_is_refused(tmp_path):
    path = tmp_path / "model.npz"
    r3.factorize(TRACKS).save(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="cannot read"):
        r3.Reconstruction.load(path)
