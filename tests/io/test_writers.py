import dataclasses

import numpy as np
import pandas as pd
import plyfile
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.io import write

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
    np.testing.assert_array_equal(
        np.column_stack([vertices[axis] for axis in "xyz"]), np.float32(model.points), strict=True
    )


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(job, file):
        file.write(b"half")
        raise OSError("disk full")

    path = tmp_path / "model.ply"
    path.write_text("old")
    monkeypatch.setitem(write.MODEL_FORMATS, ".ply", write.Format(fail))
    with pytest.raises(OSError, match=r"model\.ply: disk full"):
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


def test_csv_of_points_and_of_cameras(tmp_path):
    xy = synthetic.scene(10, 30).xy
    xy[5:, 0] += 30
    model = r3.factorize(r3.Tracks.from_array(xy, frame_ids=range(-5, 5), track_ids=[f"={n}" for n in range(30)]))
    model.save(tmp_path / "a.csv")
    model.save(tmp_path / "a_cameras.csv")
    points, cameras = (pd.read_csv(tmp_path / name) for name in ("a.csv", "a_cameras.csv"))
    assert points.loc[:1, ["track", "status"]].to_numpy().tolist() == [["'=0", "outlier"], ["'=1", "used"]]
    np.testing.assert_allclose(points[["x", "y", "z"]], model.points)
    assert cameras.frame.tolist() == list(range(-5, 5))
    np.testing.assert_allclose(cameras.loc[:, "p11":"p34"], model.cameras.reshape(10, 12))
    np.testing.assert_allclose(cameras.loc[:, "r11":"r33"], model.rotations.reshape(10, 9))


def test_colours_reach_the_ply(tmp_path, rng):
    colors = rng.integers(0, 256, (200, 3), np.uint8)
    r3.factorize(dataclasses.replace(r3.Tracks.from_array(synthetic.scene().xy), colors=colors)).save(
        tmp_path / "a.ply"
    )
    vertices = plyfile.PlyData.read(tmp_path / "a.ply", mmap=False)["vertex"]
    np.testing.assert_array_equal(np.column_stack([vertices[name] for name in ("red", "green", "blue")]), colors)


@pytest.mark.parametrize("camera", ["scaled", "affine"])
def test_png(camera, tmp_path):
    r3.factorize(synthetic.scene().xy, camera=camera).save(tmp_path / "$\\bad$.png")
    assert (tmp_path / "$\\bad$.png").read_bytes().startswith(b"\x89PNG")
