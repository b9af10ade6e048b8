import tracemalloc

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic

ROTATIONS = synthetic.scene(60, turn=35).rotations


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "cube.avi"
    synthetic.cube_video(path)
    return path


def test_a_video_of_a_known_scene(video):
    tracemalloc.start()
    tracks = r3.track_video(video)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 480 * 640 * 3
    model = r3.factorize(tracks)
    assert model.frame_ids.tolist() == list(range(60))
    errors = [Rotation.from_matrix(m.rotations @ ROTATIONS.mT).magnitude().max() for m in (model, model.mirrored())]
    assert np.degrees(min(errors)) < 1.5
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
    cv2.imwrite(tmp_path / "3.png", np.zeros((60, 40), np.uint8))
    assert_refused(tmp_path, "3.png .* is 40×60")
    (tmp_path / "3.png").write_text("no picture")
    assert_refused(tmp_path, "3.png: it is damaged")


def test_the_hotel(data):
    model = r3.factorize(r3.track_video(data / "hotel" / "frames"))
    assert model.used.sum() >= 800
    assert model.rms < 0.7
    assert 25 < model.turn_degrees < 29
