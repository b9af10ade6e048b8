"""Photographs of several cameras, masks for each frame, and files of tracks that keep all of it."""

import dataclasses
import json

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import rankthree as r3
from rankthree import synthetic
from rankthree.cli.commands import app
from rankthree.io.footage.tracking import with_footage

PLACES = 1.1 * np.arange(8)
PICTURES, TRUTH = synthetic.street(PLACES, (400, 300))
PICTURES = list(PICTURES)
ON_FILM = round(TRUTH.lens.focal * np.hypot(36, 24) / 500)


def tags(model, details):
    exif = Image.Exif()
    exif[0x0110], exif[0x8769] = model, details
    return exif


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Two are held upright, two are larger and of a camera that gives no focal length, and one is black."""
    folder = tmp_path_factory.mktemp("mixed")
    for k, picture in enumerate([*PICTURES, 0 * PICTURES[0]]):
        exif = tags("phone", {0xA405: ON_FILM})
        if k in (1, 4):
            exif[0x0112] = 6
        if k in (2, 6):
            picture, exif = cv2.resize(picture, (600, 450)), tags("camera", {})
        Image.fromarray(picture).save(folder / f"{k}.jpg", exif=exif, quality=95)
    return folder, r3.track_video(folder)


def test_photographs_differ_in_size_orientation_and_camera(mixed):
    tracks = mixed[1]
    assert tracks.size[:3].tolist() == [[400, 300], [300, 400], [600, 450]]
    assert tracks.camera_of_frame.tolist() == [0, 0, 1, 0, 0, 0, 1, 0, 0]
    np.testing.assert_allclose(tracks.focal_guess[:3], [TRUTH.lens.focal, TRUTH.lens.focal, np.nan], rtol=0.02)
    model = r3.factorize(tracks)
    assert model.placed[:8].all()
    focals = [model.lenses[lens].focal for lens in model.lens_of_frame[:3]]
    np.testing.assert_allclose(focals, np.array([1, 1, 1.5]) * TRUTH.lens.focal, rtol=0.01)


def assert_same(tracks, other):
    for name in ("frame_ids", "size", "times", "aspect", "focal_guess", "camera_of_frame", "center", "colors"):
        np.testing.assert_array_equal(getattr(tracks, name), getattr(other, name), err_msg=name)
    np.testing.assert_array_equal(tracks.to_array(), other.to_array())


def test_a_file_of_tracks_keeps_what_is_known_of_the_frames(mixed, tmp_path):
    tracks = dataclasses.replace(mixed[1], times=np.arange(9) / 29.97, aspect=4 / 3, center=(201.5, 148.25))
    tracks.save(tmp_path / "a.csv")
    assert_same(r3.read_tracks(tmp_path / "a.csv"), tracks)


def test_track_and_then_reconstruct_equals_reconstruct(room, tmp_path, capsys):
    def run(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    run("track", room[0], "--frames", ":40", "-o", tmp_path / "a.csv")
    alone = run("reconstruct", room[0], "--frames", ":40", "--json")
    assert json.loads(run("reconstruct", tmp_path / "a.csv", "--json")) == json.loads(alone)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["0,1,5,5,640,480", "0,2,6,6,320,480"], "line 2: picture_width is not the same"),
        (["0,1,5,5,640,480", "1,1,6,6,,"], "for every frame"),
    ],
)
def test_a_file_that_contradicts_itself_on_a_frame(rows, message, tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(["frame,track,x,y,picture_width,picture_height", *rows]))
    with pytest.raises(ValueError, match=message):
        r3.read_tracks(tmp_path / "a.csv")


def test_the_footage_gives_its_lenses_to_another_trackers_tracks(mixed):
    folder, tracks = mixed
    bare = dataclasses.replace(tracks, size=None, focal_guess=None, camera_of_frame=None)
    assert_same(with_footage(bare, folder, None), tracks)
    with pytest.raises(ValueError, match="is 300×400, but the tracks are of pictures of 400×300"):
        with_footage(dataclasses.replace(bare, size=(400, 300)), folder, None)


@pytest.mark.parametrize(
    ("details", "focal"),
    [({0xA405: 65535}, None), ({0xA405: 1}, None), ({0xA405: 0, 0x920A: 5.0, 0xA20E: 800.0, 0xA210: 3}, 400.0)],
)
def test_an_absurd_focal_length_is_ignored(details, focal, tmp_path):
    for k in range(2):
        Image.fromarray(PICTURES[k]).save(tmp_path / f"{k}.jpg", exif=tags("phone", details))
    assert r3.track_video(tmp_path).focal_guess == focal


def test_heic(tmp_path):
    for k in range(3):
        exif = tags("phone", {0xA405: ON_FILM})
        exif[0x0112] = 6
        pillow_heif.from_bytes("RGB", (400, 300), PICTURES[k].tobytes()).save(
            tmp_path / f"{k}.HEIC", exif=exif.tobytes()
        )
    tracks = r3.track_video(tmp_path)
    assert (tracks.size, tracks.focal_guess) == ((300, 400), pytest.approx(TRUTH.lens.focal, rel=0.02))
    assert np.isfinite(tracks.to_array()).all(axis=(0, 2)).sum() > 100
    (tmp_path / "1.HEIC").write_bytes((tmp_path / "1.HEIC").read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"1\.HEIC: it is damaged"):
        r3.track_video(tmp_path)


def stripe(frame, shape):
    """White but for a band that moves on with each frame."""
    mask = np.full(shape, 255, np.uint8)
    mask[:, 100 + 20 * frame : 160 + 20 * frame] = 0
    return mask


def assert_masked(tracks, shape):
    frame, _, xy = tracks.observations()
    assert len(xy) > 500
    assert np.array([stripe(k, shape) for k in range(frame.max() + 1)])[frame, *xy.T[::-1].round().astype(int)].all()


@pytest.mark.parametrize("name", ["{}.png", "{}.jpg.png", "mask_{:03}.png"])
def test_a_folder_of_masks_for_photographs(name, tmp_path):
    (tmp_path / "masks").mkdir()
    for k, picture in enumerate(PICTURES[:5]):
        cv2.imwrite(tmp_path / f"{k}.jpg", picture)
        cv2.imwrite(tmp_path / "masks" / name.format(k), stripe(k, (300, 400)))
    assert_masked(r3.track_video(tmp_path, mask=tmp_path / "masks"), (300, 400))
    (tmp_path / "masks" / name.format(3)).unlink()
    with pytest.raises(ValueError, match=r"no mask for frame 3\.jpg"):
        r3.track_video(tmp_path, mask=tmp_path / "masks")


@pytest.mark.parametrize("first", [0, 1])
def test_a_folder_of_masks_for_a_video(first, room, tmp_path):
    for k in range(6):
        cv2.imwrite(tmp_path / f"{first + k:05}.png", stripe(k, (540, 960)))
    assert_masked(r3.track_video(room[0], frames=slice(6), mask=tmp_path), (540, 960))


def test_an_export_gets_each_frames_mask(tmp_path):
    for folder in ("pictures", "masks"):
        (tmp_path / folder).mkdir()
    for k, picture in enumerate(PICTURES):
        cv2.imwrite(tmp_path / "pictures" / f"{k}.jpg", picture)
        cv2.imwrite(tmp_path / "masks" / f"{k}.png", stripe(k, (300, 400)))
    model = r3.factorize(r3.track_video(tmp_path / "pictures", mask=tmp_path / "masks"))
    model.save(tmp_path / "scene", format="colmap", footage=tmp_path / "pictures")
    for k in (0, 7):
        assert np.mean(cv2.imread(tmp_path / "scene" / "masks" / f"{k}.png", 0) == stripe(k, (300, 400))) > 0.98


def test_a_pictures_alpha_is_its_mask(tmp_path):
    for k, picture in enumerate(PICTURES[:5]):
        cv2.imwrite(tmp_path / f"{k}.png", np.dstack([picture, stripe(k, (300, 400))]))
    assert_masked(r3.track_video(tmp_path), (300, 400))


def test_large_pictures_are_tracked_in_their_own_pixels(tmp_path):
    large = cv2.resize(PICTURES[0], (2401, 1801), interpolation=cv2.INTER_CUBIC)
    cv2.imwrite(tmp_path / "0.bmp", large)
    cv2.imwrite(tmp_path / "1.bmp", large[::-1, ::-1])
    xy = r3.track_video(tmp_path).to_array()
    np.testing.assert_allclose(np.median(xy.sum(axis=0), axis=0), (2400, 1800), atol=0.1)
