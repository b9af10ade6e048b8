"""Models for the tools that come next, checked by projecting through what those would read."""

import dataclasses
import json
import pickle
import struct

import cv2
import numpy as np
import pandas as pd
import pycolmap
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from rankthree.io.footage.source import open_footage

LENSES = {"distortion": {"distortion": -0.15}, "zoom": {"fov": (40, 60)}, "aspect": {"aspect": 1.5}}


@pytest.fixture(scope="module", params=LENSES)
def solved(request):
    tracks = synthetic.shot("orbit", 60, 80, speed=2, **LENSES[request.param]).tracks
    tracks = tracks.select(frames=np.arange(60) > 2)
    return r3.factorize(tracks), tracks


@pytest.fixture(scope="module")
def filmed(room):
    return r3.factorize(r3.track_video(room[0], frames=slice(10, 70), features=300))


def ideal_pixels(model, frame):
    return r3.transform(model.cameras[frame], model.points[model.used])


def test_colmap_finds_the_same_errors_and_gives_the_tracks_back(solved, tmp_path):
    model, tracks = solved
    model.save(tmp_path / "model", "colmap")
    loaded = pycolmap.Reconstruction(tmp_path / "model")
    stated = loaded.compute_mean_reprojection_error()
    loaded.update_point_3d_errors()
    errors = np.linalg.norm(tracks.to_array() - model.project(), axis=2)[:, model.used]
    assert loaded.compute_mean_reprojection_error() == pytest.approx(stated, rel=1e-6)
    assert stated == pytest.approx(np.nanmean(errors, axis=0).mean(), rel=1e-6)
    again = r3.read_tracks(tmp_path / "model")
    np.testing.assert_allclose(again.to_array(), tracks.to_array()[:, model.used])
    assert again.size == tracks.size


def test_a_loaded_model_takes_its_tracks_again(solved, tmp_path):
    model, tracks = pickle.loads(pickle.dumps(solved[0])), solved[1]
    counts = []
    for given in (None, tracks):
        model.relative_to(30).save(tmp_path / "model", "colmap", tracks=given)
        loaded = pycolmap.Reconstruction(tmp_path / "model")
        counts.append((loaded.num_points3D(), loaded.compute_num_observations() > 0))
    assert counts == [(model.used.sum(), False), (model.used.sum(), True)]


def test_nerfstudio(solved, tmp_path):
    model = solved[0]
    model.save(tmp_path / "scene", "nerfstudio")
    content = json.loads((tmp_path / "scene" / "transforms.json").read_text())
    frame = content | content["frames"][20]
    to_folder = json.loads((tmp_path / "scene" / "source.json").read_text())["model_to_folder"]
    x, y, z = r3.transform(np.linalg.inv(frame["transform_matrix"]) @ to_folder, model.points[model.used]).T
    pixels = np.column_stack([frame["cx"] - frame["fl_x"] * x / z, frame["cy"] + frame["fl_y"] * y / z])
    np.testing.assert_allclose(pixels - 0.5, ideal_pixels(model, 20), atol=1e-6)
    assert (frame["k1"], frame["w"], (z < 0).all()) == (model.lens.distortion[0], 1280, True)
    assert (tmp_path / "scene" / frame["ply_file_path"]).is_file()


def read_glb(path):
    """Its JSON, and each accessor's values."""
    content = path.read_bytes()
    magic, _, length, text_length = struct.unpack("<4s3I", content[:16])
    gltf, binary = json.loads(content[20 : 20 + text_length]), content[28 + text_length :]
    assert (magic, length) == (b"glTF", len(content))
    views = [binary[view["byteOffset"] :][: view["byteLength"]] for view in gltf["bufferViews"]]
    return gltf, [np.frombuffer(views[a["bufferView"]], "<f4").reshape(a["count"], -1) for a in gltf["accessors"]]


def in_camera(path, frame):
    gltf, (points, _, _, positions, turns, *rest) = read_glb(path)
    return Rotation.from_quat(turns[frame]).inv().apply(points - positions[frame]), gltf["cameras"][0], rest


def test_glb(solved, tmp_path):
    (model := solved[0]).save(tmp_path / "a.glb")
    seen, camera, zoom = in_camera(tmp_path / "a.glb", 20)
    half = np.tan((zoom[0][20, 0] if model.lens.zoom else camera["perspective"]["yfov"]) / 2)
    across = seen[:, :2] / -seen[:, 2:] / (half * camera["perspective"]["aspectRatio"], -half)
    np.testing.assert_allclose(across * (640, 360) + model.lens.center, ideal_pixels(model, 20), atol=0.01)


def test_glb_without_perspective(tmp_path):
    model = r3.factorize(r3.Tracks.from_array(synthetic.scene().xy, size=(640, 480)))
    model.save(tmp_path / "a.glb")
    seen, _, (xmag, ymag) = in_camera(tmp_path / "a.glb", 20)
    pixels = seen[:, :2] / (xmag[20, 0], -ymag[20, 0]) * (320, 240) + (319.5, 239.5)
    np.testing.assert_allclose(pixels, ideal_pixels(model, 20), atol=0.01)


def test_the_cameras_table_holds_positions_and_the_lens(solved, tmp_path):
    (model := solved[0]).save(tmp_path / "cameras.csv")
    table = pd.read_csv(tmp_path / "cameras.csv")
    np.testing.assert_allclose(table[["x", "y", "z"]], model.centers)
    np.testing.assert_allclose(table.focal, model.lens.focal)
    assert table.loc[0, ["cx", "cy", "k1"]].tolist() == pytest.approx([*model.lens.center, model.lens.distortion[0]])


def test_a_project_gets_undistorted_keyframes(filmed, room, tmp_path):
    bent = dataclasses.replace(filmed, lens=dataclasses.replace(filmed.lens, distortion=(-0.1, 0)))
    bent.save(
        tmp_path / "project",
        "colmap",
        footage=room[0],
        tracks=r3.track_video(room[0], frames=slice(10, 70), features=300),
    )
    loaded = pycolmap.Reconstruction(tmp_path / "project" / "sparse" / "0")
    names = sorted(image.name for image in loaded.images.values())
    assert names == sorted(path.name for path in (tmp_path / "project" / "images").iterdir())
    assert (names[0] < "000015.jpg", names[-1] > "000064.jpg", 10 < len(names) < 40) == (True, True, True)
    assert loaded.cameras[1].model.name == "PINHOLE"
    first = next(open_footage(room[0], slice(int(names[0][:6]), None)).frames).color()
    expected = cv2.undistort(first, bent.lens.K, np.array([-0.1, 0, 0, 0]))
    assert np.abs(cv2.imread(tmp_path / "project" / "images" / names[0])[..., ::-1] - 1.0 * expected).mean() < 2


def test_the_clips_own_times_and_the_check_video(filmed, room, tmp_path):
    filmed.save(tmp_path / "a.glb")
    np.testing.assert_allclose(read_glb(tmp_path / "a.glb")[1][2][:, 0], np.arange(60) / 30, atol=1e-4)
    for _ in range(2):  # our own may be replaced
        filmed.save(tmp_path / "check.mp4", footage=room[0])
    drawn, plain = (next(open_footage(*at).frames).gray for at in [(tmp_path / "check.mp4",), (room[0], slice(10, 11))])
    rows, columns = np.nonzero(np.abs(1.0 * drawn - plain)[40:] > 40)
    pixels = np.nan_to_num(filmed.project()[0])
    assert len(rows) > 1000
    assert np.median(np.hypot(columns[:, None] - pixels[:, 0], rows[:, None] + 40 - pixels[:, 1]).min(axis=1)) < 5


@pytest.mark.parametrize(
    ("camera", "target", "message"),
    [
        ("scaled", ("out", "colmap"), "as colmap, cannot hold this scaled model"),
        ("affine", ("a.glb",), "cannot hold affine cameras"),
        ("scaled", ("a.mp4",), "drawn on the footage"),
    ],
)
def test_a_format_says_what_it_cannot_hold(camera, target, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        r3.factorize(synthetic.scene().xy, camera=camera).save(tmp_path / target[0], *target[1:])
    assert not any(tmp_path.iterdir())


def test_a_model_replaces_neither_tracks_nor_footage_nor_a_strange_folder(filmed, room, tmp_path):
    tracks = r3.Tracks.from_array(synthetic.scene().xy)
    tracks.save(tmp_path / "a.csv")
    np.savetxt(tmp_path / "b.csv", tracks.dense[0].T, delimiter=",")
    np.savez(tmp_path / "a.npz", xy=tracks.dense)
    (tmp_path / "a.mp4").write_bytes(room[0].read_bytes())
    filmed.save(tmp_path / "ours", "colmap")
    (tmp_path / "ours" / "notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name, kind in [
        ("a.csv", None),
        ("b.csv", None),
        ("a.npz", None),
        ("a.mp4", None),
        ("ours", "colmap"),
        (".", "colmap"),
    ]:
        with pytest.raises(FileExistsError, match="it holds"):
            filmed.save(tmp_path / name, kind, footage=room[0])
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ["model.csv", "cameras.csv", "model.npz"] * 2:
        filmed.save(tmp_path / name)
