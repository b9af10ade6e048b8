"""Rendered streets, through `track_video` and `factorize`."""

import tracemalloc

import cv2
import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.features import pairs
from rankthree.io.write.video import write_video
from tests import renders

SIZE = 400, 300


def street(places, **options):
    pictures, truth = synthetic.street(places, SIZE, **options)
    return list(pictures), truth


def as_video(pictures, folder):
    with (folder / "street.mp4").open("wb") as file:
        write_video(file, pictures, np.arange(len(pictures)) / 30)
    return folder / "street.mp4"


def as_photographs(pictures, folder):
    return renders.save((picture[..., 1] for picture in pictures), folder)


def solved(path, truth, degrees=0.2):
    """Every frame is placed, and turned as it should be."""
    tracks = r3.track_video(path)
    model = r3.factorize(tracks)
    assert model.placed.all()
    assert np.median(synthetic.rotation_errors(model.rotations, truth.rotations)) < degrees
    return tracks, model


def is_seen(tracks):
    return np.isfinite(tracks.to_array()[..., 0])


def misses(tracks, truth):
    """How far each observation lies from where the true cameras show its track's best point."""
    frame, track, xy = tracks.observations()
    cameras = truth.lens.K @ np.concatenate([truth.rotations, -truth.rotations @ truth.centers[..., None]], axis=2)
    rows, sums = xy[:, :, None] * cameras[frame, 2:] - cameras[frame, :2], np.zeros((track.max() + 1, 4, 4))
    np.add.at(sums, track, rows.mT @ rows)
    pixels = (cameras[frame] @ np.linalg.eigh(sums)[1][track, :, :1])[..., 0]
    return np.hypot(*(pixels[:, :2] / pixels[:, 2:] - xy).T)


@pytest.fixture(scope="module")
def walk():
    return street(0.12 * np.arange(45))


def test_a_loop_is_closed(tmp_path):
    pictures, truth = street(np.r_[0:9:0.3, 9:-0.1:-0.25])
    tracks, _ = solved(as_video(pictures, tmp_path), truth)
    seen = is_seen(tracks)
    assert np.sum(seen[:3].all(axis=0) & ~seen[30] & seen[-3:].all(axis=0)) > 20


@pytest.mark.parametrize("saved", [as_video, as_photographs])
def test_jumps_of_a_third_of_the_picture(saved, tmp_path):
    pictures, truth = street(2.1 * np.arange(8))
    solved(saved(pictures, tmp_path), truth)


def test_a_cut_back_to_the_same_place(tmp_path):
    pictures, truth = street(np.r_[0:8:0.25, 0.5:-1.5:-0.2])
    solved(as_video(pictures, tmp_path), truth)


def test_shuffled_photographs_are_matched_as_precisely_as_a_video_is_followed(walk, rng, tmp_path):
    pictures, truth = street(1.2 * rng.permutation(14))
    matched, _ = solved(as_photographs(pictures, tmp_path / "photographs"), truth)
    followed = r3.track_video(as_photographs(walk[0], tmp_path / "walk"))
    assert max(np.median(misses(matched, truth)), np.median(misses(followed, walk[1]))) < 0.02


def test_each_picture_is_matched_with_a_bounded_number(rng, tmp_path, monkeypatch):
    tried, link = [], pairs.link
    monkeypatch.setattr(pairs, "link", lambda *arguments: tried.append(arguments[1:]) or link(*arguments))
    pictures, truth = synthetic.street(1.2 * rng.permutation(50), (280, 210))
    solved(as_photographs(pictures, tmp_path), truth, degrees=0.5)
    assert len(set(tried)) == len(tried) < 9 * 50


@pytest.mark.parametrize("saved", [as_video, as_photographs])
def test_blur(saved, walk, tmp_path):
    pictures = [
        cv2.blur(picture, (15, 1)) if k % 12 in (5, 6, 7) else picture for k, picture in enumerate(walk[0][:24])
    ]
    truth = synthetic.street(0.12 * np.arange(24), SIZE)[1]
    seen = is_seen(solved(saved(pictures, tmp_path), truth)[0])
    assert np.sum(seen[4] & seen[8]) > 300
    if saved is as_video:
        assert seen[4:9].all(axis=0).sum() > 400


def test_a_lens_that_is_covered_for_a_while(walk, tmp_path):
    pictures = [0 * picture if 18 <= k < 26 else picture for k, picture in enumerate(walk[0])]
    model = r3.factorize(r3.track_video(as_video(pictures, tmp_path)))
    assert np.flatnonzero(~model.placed).tolist() == list(range(18, 26))
    assert np.nanmedian(synthetic.rotation_errors(model.rotations, walk[1].rotations)) < 0.15


def test_a_passer_by_stays_out_and_what_it_hid_is_found_again(walk, tmp_path):
    coat, pictures, covered = (
        renders.texture((200, 50, 1), seed=1).reshape(200, 50, 1),
        [],
        np.zeros((45, 300, 400), bool),
    )
    for k, picture in enumerate(walk[0]):
        left, top = 10 + 7 * k, 50 + round(12 * np.sin(k))
        pictures.append(picture.copy())
        pictures[k][top : top + 200, left : left + 50] = coat
        covered[k, top + 4 : top + 196, left + 4 : left + 46] = True
    tracks, model = solved(as_video(pictures, tmp_path), walk[1])
    frame, track, xy = tracks.observations()
    on_coat = np.unique(track[covered[frame, *xy.T[::-1].astype(int)]])
    assert len(on_coat) > 30
    assert model.used[on_coat].mean() < 0.05
    seen, hidden = is_seen(tracks), model.pixels(np.full(len(model.points), 20), np.arange(len(model.points)))
    rows = np.flatnonzero(model.used & (hidden > 0).all(axis=1) & (hidden < SIZE).all(axis=1))
    rows = rows[covered[20, *hidden[rows].T[::-1].astype(int)]]
    assert np.sum(seen[13:16, rows].all(axis=0) & seen[25:28, rows].all(axis=0)) > 15


@pytest.mark.parametrize("saved", [as_video, as_photographs])
def test_repeated_windows_are_not_linked_falsely(saved, rng, tmp_path):
    places = 0.9 * np.arange(12) if saved is as_video else 1.3 * rng.permutation(14)
    pictures, truth = street(places, windows=True)
    tracks, model = solved(saved(pictures, tmp_path), truth)
    frame, track, _ = tracks.observations()
    least, most = np.full(len(model.points), np.inf), np.full(len(model.points), -np.inf)
    np.minimum.at(least, track, places[frame])
    np.maximum.at(most, track, places[frame])
    assert np.mean(most - least > 8) < 0.01  # no two pictures so far apart overlap
    assert model.used.mean() > 0.95


def test_a_template_is_renewed_without_drift_as_the_camera_comes_near(tmp_path):
    texture, zooms = renders.texture((600, 800)), np.geomspace(0.5, 2.0, 50)
    warps = [np.array([[zoom, 0, 200 - 400 * zoom], [0, zoom, 150 - 300 * zoom]]) for zoom in zooms]
    pictures = (cv2.warpAffine(texture, warp, SIZE, flags=cv2.INTER_CUBIC).astype(np.uint8) for warp in warps)
    xy = r3.track_video(renders.save(pictures, tmp_path)).to_array() - (200, 150)
    lasting = xy[:, np.isfinite(xy).all(axis=(0, 2))]
    assert lasting.shape[1] > 15
    assert np.median(np.hypot(*(lasting[-1] - 4 * lasting[0]).T)) < 0.2


def test_a_small_object_before_a_noisy_background_is_followed(rng, tmp_path):
    cube = (np.pad(picture[..., 2], 150) for picture in synthetic.cube_pictures(synthetic.scene(8, turn=5).rotations))
    pictures = ((0.6 * picture + rng.normal(60, 8, picture.shape)).astype(np.uint8) for picture in cube)
    tracks = r3.track_video(renders.save(pictures, tmp_path))
    assert is_seen(tracks).all(axis=0).sum() > 150
    assert len(tracks.track_ids) < 400  # so nothing was matched, and nothing follows the noise


def test_slow_footage_gives_thousands_of_points(room):
    assert r3.factorize(r3.track_video(room[0])).used.sum() > 3_500


def test_memory_does_not_grow_with_the_pictures(tmp_path):
    texture, peaks = renders.texture((480, 1000)).astype(np.uint8), []
    folder = renders.save((texture[:, 2 * k : 2 * k + 640] for k in range(160)), tmp_path)
    for frames in (5, 40, 160):
        tracemalloc.start()
        r3.track_video(folder, frames=slice(frames), features=50)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 10 * 480 * 640


def test_each_stage_reports_its_progress(tmp_path):
    reports = []
    r3.track_video(
        as_photographs(street(2.0 * np.arange(5))[0], tmp_path), progress=lambda *report: reports.append(report)
    )
    stages = list(dict.fromkeys(" ".join(stage.split()[:2]) for stage, _ in reports))
    assert stages[:3] == ["tracking frame", "recognising places", "matching neighbours,"]
    assert ("tracking frame 5 of 5", 1.0) in reports
    assert stages[-1] == "joining tracks"


@pytest.mark.parametrize(
    ("name", "degrees", "points"), [("fountain", 0.29, 2_489), ("brighton", 2.0, 1_101), ("backpack.mp4", 0.5, 1_866)]
)
def test_real_footage(name, degrees, points, data):
    """The points are COLMAP's, from 1,500 features a picture."""
    reference = np.load(data / "footage" / f"{name.removesuffix('.mp4')}_poses.npz")
    model = r3.factorize(r3.track_video(data / "footage" / name))
    assert model.placed.all()
    assert np.median(synthetic.rotation_errors(model.rotations[reference["frames"]], reference["rotations"])) < degrees
    assert model.used.sum() > points
