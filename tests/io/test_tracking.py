import tracemalloc

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from tests import renders

ROTATIONS = synthetic.scene(60, turn=35).rotations


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "cube.avi"
    synthetic.cube_video(path)
    return path


def test_a_video_of_a_known_scene(video):
    r3.track_video(video, frames=slice(3))  # imports and compiles
    tracemalloc.start()
    tracks = r3.track_video(video)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 480 * 640 * 3
    model = r3.factorize(tracks)
    assert model.frame_ids.tolist() == list(range(60))
    errors = [Rotation.from_matrix(m.rotations @ ROTATIONS.mT).magnitude().max() for m in (model, model.mirrored())]
    assert np.degrees(min(errors)) < 0.2
    red, green, blue = np.median(model.colors[model.used], axis=0)
    assert red > green > blue


@pytest.mark.parametrize("depth", [1, 16])
def test_a_folder_is_read_in_natural_order(depth, tmp_path):
    for number, picture in zip(range(8, 12), synthetic.cube_pictures(ROTATIONS), strict=False):
        cv2.imencode(".png", picture if depth == 1 else picture.astype(np.uint16) * depth)[1].tofile(
            tmp_path / f"é{number}.PNG"
        )
    for litter in ["._é8.PNG", "notes.txt"]:
        (tmp_path / litter).write_text("no picture")
    tracks = r3.track_video(tmp_path, features=50)
    assert tracks.frame_ids.tolist() == ["é8.PNG", "é9.PNG", "é10.PNG", "é11.PNG"]
    assert np.isfinite(tracks.to_array()).all(axis=(0, 2)).sum() > 40
    tracks.save(tmp_path / "tracks.csv")
    np.testing.assert_array_equal(r3.read_tracks(tmp_path / "tracks.csv").colors, tracks.colors)


def test_a_stack_of_floats(tmp_path):
    pages = [picture[..., 2].astype(np.float32) / 1000 - 3 for picture in synthetic.cube_pictures(ROTATIONS[:3])]
    cv2.imwritemulti(tmp_path / "stack.tif", pages)
    assert r3.track_video(tmp_path / "stack.tif").frame_ids.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="is a stack"):
        r3.track_video(tmp_path)


def test_bad_footage(video, tmp_path):
    def assert_refused(path, message):
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            r3.track_video(path)

    assert_refused(tmp_path, "no images")
    assert_refused(tmp_path / "absent.mp4", "No such file")
    (tmp_path / "half.avi").write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    assert_refused(tmp_path / "half.avi", "breaks off after")
    for name in "12":
        cv2.imwrite(tmp_path / f"{name}.png", np.zeros((40, 60), np.uint8))
    assert_refused(tmp_path, "no feature")
    for name in "12":
        cv2.imwrite(tmp_path / f"{name}.png", renders.texture((200, 300), seed=int(name)).astype(np.uint8))
    assert_refused(tmp_path, "have nothing in common")
    (tmp_path / "3.png").write_text("no picture")
    assert_refused(tmp_path, "3.png: it is damaged")


def test_the_hotel(data):
    tracks = r3.track_video(data / "hotel" / "frames")
    model, lasting = r3.factorize(tracks), np.isfinite(tracks.to_array()).all(axis=(0, 2))
    assert (model.used.sum() > 600, model.rms < 0.45, 25 < model.turn_degrees < 29) == (True,) * 3
    assert lasting.sum() >= 200
    assert r3.factorize(tracks.select(tracks=lasting), camera="affine", robust=False).rms < 0.45


def test_features_do_not_drift_under_a_changing_exposure(tmp_path):
    rotations = synthetic.scene(101, turn=35).rotations
    gains = 0.75 + 0.25 * np.sin(np.arange(101) / 9)
    pictures = (
        picture[..., 2] * gain + 10 for picture, gain in zip(synthetic.cube_pictures(rotations), gains, strict=True)
    )
    xy = r3.track_video(
        renders.save((picture.clip(0, 255).astype(np.uint8) for picture in pictures), tmp_path)
    ).to_array()
    xy, motion = xy[:, np.isfinite(xy).all(axis=(0, 2))] - (320, 240), rotations[:, :2].reshape(-1, 3)
    points = np.linalg.lstsq(motion[:140], xy[:70].transpose(0, 2, 1).reshape(140, -1))[0]
    assert xy.shape[1] > 200
    assert np.median(np.linalg.norm(xy[-1] - (motion[-2:] @ points).T, axis=1)) < 0.15


@pytest.mark.parametrize("solid", [renders.ball, renders.box])
def test_tracks_end_as_their_surface_turns_away(solid, tmp_path):
    rotations = renders.turning(360, 181)
    model = r3.factorize(r3.track_video(renders.save(solid(rotations), tmp_path)))
    options = [model] if model.lens else [model, model.mirrored()]
    assert model.placed.mean() > 0.97  # a box that shows one face may leave that frame open
    assert min(np.nanmax(synthetic.rotation_errors(option.rotations, rotations)) for option in options) < 1
    assert model.summary()["turn"].startswith(("35", "36", "37"))


def test_a_fade_a_flash_a_title_and_a_cut(tmp_path):
    cube, title = [picture[..., 2] for picture in synthetic.cube_pictures(ROTATIONS)], np.zeros((480, 640), np.uint8)
    cube[:8] = [
        (picture * share).astype(np.uint8)
        for picture, share in zip(cube, [0, 0, 0, 0.1, 0.3, 0.5, 0.7, 0.9], strict=False)
    ]
    cube[30] = np.full_like(title, 255)
    cv2.putText(title, "Take two", (60, 240), 0, 3, 255, 5)
    upside_down = [picture[::-1, :, 2] for picture in synthetic.cube_pictures(ROTATIONS[::2])]
    tracks = r3.track_video(renders.save([*cube, *[title] * 70, *upside_down], tmp_path))
    assert np.isfinite(tracks.to_array()[[29, 31]]).all(axis=(0, 2)).sum() > 300
    longest, both = r3.factorize(tracks), r3.factorize_all(tracks)
    assert longest.summary()["not placed"] in [f"0.pgm to {k}.pgm, 30.pgm, 60.pgm to 159.pgm" for k in (2, 3)]
    assert "130.pgm to 159.pgm" in longest.summary()["other pieces"]
    assert sorted(int(model.placed[130:].sum()) for model in both) == [0, 30]


def test_frames_and_a_mask(video, tmp_path):
    mask = np.zeros((480, 640), bool)
    mask[:, :320] = True
    cv2.imwrite(tmp_path / "mask.jpg", 255 * mask.astype(np.uint8))
    for given in (mask, tmp_path / "mask.jpg"):
        tracks = r3.track_video(video, frames=slice(-20, None, 2), mask=given)
        assert tracks.frame_ids.tolist() == list(range(40, 60, 2))
        assert 300 < np.nanmax(tracks.to_array()[..., 0]) < 313
    np.testing.assert_allclose(tracks.times, tracks.frame_ids / 25)
    with pytest.raises(ValueError, match="the mask is 480×640"):
        r3.track_video(video, mask=mask.T)
    with pytest.raises(ValueError, match="none of the frames"):
        r3.track_video(video, frames=slice(99, None))
