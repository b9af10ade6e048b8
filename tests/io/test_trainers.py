"""Folders that go on to Gaussian splatting or Nerfstudio."""

import json
from dataclasses import replace

import cv2
import numpy as np
import plyfile
import pycolmap
import pytest
from click.testing import CliRunner

import rankthree as r3
from rankthree.cli.commands import app
from tests.io.test_exports import read_glb
from tests.renders import texture
from tests.shots import GROUND, filmed_from

FRAMES = 24
CENTERS = np.linspace(0, 1, FRAMES)[:, None] * (1, 0, 1.5)
ROWS, COLUMNS = np.indices((480, 640))
RAMPS = np.dstack([np.full(ROWS.shape, 200), ROWS / 2, COLUMNS / 3]).round().astype(np.uint8)  # blue, green, red


@pytest.fixture(scope="module")
def tracks():
    return filmed_from(GROUND, CENTERS, 30)[0]


@pytest.fixture(scope="module")
def model(tracks):
    return r3.factorize(tracks, intrinsics=r3.Lens(500, (319.5, 239.5), (0, 0)))


def footage_of(pictures, folder, names=None):
    folder.mkdir()
    for number, picture in enumerate(pictures):
        cv2.imencode(".png", picture)[1].tofile(folder / (names[number] if names else f"{number}.png"))
    return folder


@pytest.fixture(scope="module")
def ramps(tmp_path_factory):
    """Footage in which a pixel's colour tells where it is."""
    return footage_of([RAMPS] * FRAMES, tmp_path_factory.mktemp("ramps") / "frames")


def with_lens(model, /, **numbers):
    """The model through another lens, and tracks that it fits exactly."""
    lens = replace(model.lens, **numbers)
    model = replace(model, lens=lens, cameras=lens.K @ np.linalg.inv(model.lens.K) @ model.cameras)
    xy = model.project()
    xy[~((xy >= 0) & (xy < (639, 479))).all(axis=2)] = np.nan
    return model, r3.Tracks.from_array(xy)


def source_of(folder):
    return json.loads((folder / "source.json").read_text())


@pytest.mark.parametrize(
    "lens",
    [
        {"distortion": (0.08, 0)},
        {"center": (370, 220)},
        {"center": (300, 260), "distortion": (0.4, 0, 0, 0), "model": "fisheye"},
        {"distortion": (0.08, 0), "focal": np.linspace(450, 550, FRAMES), "zoom": True},
    ],
)
def test_pictures_are_those_of_a_centred_pinhole_and_nowhere_blank(lens, model, ramps, tmp_path):
    model, tracks = with_lens(model, **lens)
    model.save(tmp_path, "colmap", tracks=tracks, footage=ramps)
    loaded, frames = pycolmap.Reconstruction(tmp_path / "sparse" / "0"), source_of(tmp_path)["frames"]
    loaded.update_point_3d_errors()
    assert loaded.compute_mean_reprojection_error() < 1e-6
    for image in loaded.images.values():
        assert (image.camera.model.name, *image.camera.params[2:]) == ("PINHOLE", 320, 240)
        picture = cv2.imread(tmp_path / "images" / image.name).astype(float)
        assert picture[..., 0].min() > 190
        shown = picture[..., :0:-1] * (3, 2)  # the footage's pixel
        assert min(shown.min(), (639 - shown[..., 0]).min(), (479 - shown[..., 1]).min()) < 4  # no needless crop
        columns, rows = np.array([point.xy for point in image.points2D]).astype(int).T
        truth = model.project()[frames[image.name], [point.point3D_id - 1 for point in image.points2D]]
        assert np.abs(shown[rows, columns] - truth).mean() < 1.5


def test_a_centre_at_the_edge_is_refused(model, ramps, tmp_path):
    with pytest.raises(ValueError, match="too near the picture's edge"):
        with_lens(model, center=(0, 0))[0].save(tmp_path / "out", "colmap", footage=ramps)
    assert not any(tmp_path.iterdir())


def test_the_sharp_frames_are_chosen(tmp_path):
    tracks, lens, _ = filmed_from(GROUND, np.linspace(0, 1, 48)[:, None] * (1, 0, 0), 30)
    sharp = texture((480, 640)).astype(np.uint8)
    # The sharp frames are the darker ones.
    footage = footage_of([cv2.blur(sharp, (7, 1)), sharp // 2] * 24, tmp_path / "frames")
    r3.factorize(tracks, intrinsics=lens).save(tmp_path / "out", "colmap", footage=footage)
    chosen = np.array(list(source_of(tmp_path / "out")["frames"].values()))
    assert len(chosen) > 6
    assert np.mean(chosen % 2) > 0.75


def test_reductions_alpha_and_ascii_names(model, tmp_path):
    names = [f"{number // 2:02}café {'写真'[number % 2]}.png" for number in range(FRAMES)]
    footage = footage_of([np.dstack([RAMPS, 255 * (COLUMNS < 320)]).astype(np.uint8)] * FRAMES, tmp_path / "in", names)
    order = np.arange(FRAMES) % 2 * 12  # to and fro, so that every frame is a keyframe
    poses = {"cameras": model.cameras[order], "rotations": model.rotations[order]}
    replace(model, frame_ids=np.array(names), **poses).save(tmp_path / "out", "nerfstudio", footage=footage)
    originals = source_of(tmp_path / "out")["frames"]
    assert list(originals.values()) == names
    assert list(originals)[:2] == ["00cafe _.png", "00cafe _-2.png"]
    for folder, factor in [("images", 1), ("images_2", 2), ("images_4", 4), ("images_8", 8)]:
        assert {path.name for path in (tmp_path / "out" / folder).iterdir()} == set(originals)
        picture = cv2.imread(tmp_path / "out" / folder / "00cafe _.png", cv2.IMREAD_UNCHANGED)
        np.testing.assert_array_equal(picture[..., 3], 255 * (COLUMNS < 320)[::factor, ::factor])


def test_a_file_of_tracks_with_its_footage_and_a_mask(tracks, ramps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tracks.flipped().save("tracks.csv")
    cv2.imwrite("mask.png", 255 * (ROWS >= 80).astype(np.uint8))
    options = f"--y-up --footage {ramps} --mask mask.png --focal 500 -o out --format nerfstudio -o a.npz -o a.mp4"
    CliRunner().invoke(app, f"reconstruct tracks.csv {options}".split(), catch_exceptions=False)
    model, content = r3.Reconstruction.load("a.npz"), json.loads((tmp_path / "out" / "transforms.json").read_text())
    first = content["frames"][0]
    assert (content["w"], first["file_path"], first["mask_path"]) == (640, "images/0.png.jpg", "masks/0.png.png")
    np.testing.assert_array_equal(cv2.imread("out/masks_8/0.png.png", 0), 255 * (ROWS >= 80)[::8, ::8])
    points = plyfile.PlyData.read("out/sparse_pc.ply", mmap=False)["vertex"]
    errors = (
        np.column_stack([3.0 * points["red"], 2.0 * points["green"]])
        - tracks.to_array()[0, model.track_ids[model.used]]
    )
    assert np.nanmedian(np.abs(errors)) < 2
    assert (tmp_path / "a.mp4").is_file()


def test_the_trackers_mask_goes_along(room, tmp_path):
    mask = np.indices((540, 960))[1] >= 96
    model = r3.factorize(r3.track_video(room[0], frames=slice(40), features=300, mask=mask))
    model.save(tmp_path, "colmap", footage=room[0])
    masks = sorted((tmp_path / "masks").iterdir())
    assert [path.stem for path in masks] == sorted(path.stem for path in (tmp_path / "images").iterdir())
    assert np.mean((cv2.imread(masks[0], 0) > 0) == mask) > 0.99


def test_footage_of_another_size_is_refused_before_the_solve(tracks, ramps, tmp_path):
    tracks.save(tmp_path / "a.csv")
    arguments = ["reconstruct", str(tmp_path / "a.csv"), "--size", "1280", "960", "--footage", str(ramps)]
    assert "is 640×480, but the tracks are of pictures of 1280×960" in str(CliRunner().invoke(app, arguments).exception)


def test_a_folder_is_not_replaced_from_its_own_pictures(model, ramps, tmp_path):
    model.save(tmp_path, "colmap", footage=ramps)
    with pytest.raises(ValueError, match="it holds the footage"):
        model.save(tmp_path, "colmap", footage=tmp_path / "images")


def exported(model, tracks, kind, folder):
    """Its points and the cameras' positions, turned so that z is up."""
    if kind == "glb":
        model.save(folder / "a.glb")
        points, _, _, centers, *_ = read_glb(folder / "a.glb")[1]
        return (values[:, [0, 2, 1]] * (1, -1, 1) for values in (points, centers))
    model.save(folder, kind, tracks=tracks)
    if kind == "colmap":
        problem = r3.Problem.read(folder)
        axes = np.eye(3) if model.is_aligned else [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
        return problem.points @ axes, problem.centers @ axes
    points = plyfile.PlyData.read(folder / "sparse_pc.ply", mmap=False)["vertex"]
    assert set(points["red"]) == {128}
    frames = json.loads((folder / "transforms.json").read_text())["frames"]
    return np.column_stack([points[axis] for axis in "xyz"]), np.array([f["transform_matrix"] for f in frames])[
        :, :3, 3
    ]


@pytest.mark.parametrize("kind", ["colmap", "nerfstudio", "glb"])
def test_the_floor_is_level_under_the_cameras_and_a_few_units_wide(kind, model, tracks, tmp_path):
    points, centers = exported(model, tracks, kind, tmp_path)
    slopes = np.linalg.lstsq(np.column_stack([points[:, :2], np.ones(len(points))]), points[:, 2])[0][:2]
    assert np.degrees(np.hypot(*slopes)) < 1
    assert centers[:, 2].min() > points[:, 2].max()
    assert 1 < np.abs(points).max() < 10


@pytest.mark.parametrize("kind", ["colmap", "nerfstudio", "glb"])
def test_exports_keep_an_aligned_models_coordinates(kind, model, tracks, tmp_path):
    truth, path = (values[:, [0, 2, 1]] * (1, 1, -1) + (100, 200, 4) for values in (GROUND, CENTERS))
    known = np.where(np.arange(len(truth))[:, None] % 20, np.nan, truth)
    model.aligned(points=known).save(tmp_path / "a.npz")
    (tmp_path / "out").mkdir()
    points, centers = exported(r3.Reconstruction.load(tmp_path / "a.npz"), tracks, kind, tmp_path / "out")
    assert np.median(np.abs(points - truth[model.used])) < 0.02
    np.testing.assert_allclose(centers, path, atol=0.05)
