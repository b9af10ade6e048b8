import dataclasses
import math

import numpy as np
import pytest

from benchmarks.cases.datasets import FOOTAGE, PROBLEM, TRACKS, Dataset, datasets_in
from benchmarks.scoreboard import __main__ as scoreboard
from benchmarks.scoreboard import ours, peers
from benchmarks.scoreboard.score import Score
from rankthree import synthetic


def save_shot(path, shot, **reference):
    np.savez(path, frame=shot.frame, track=shot.track, xy=shot.xy, size=shot.size, **reference)
    return Dataset(path.name, TRACKS, path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A user's: a video whose reference has every other frame, and a problem."""
    (folder := tmp_path / "data").mkdir()
    truth = synthetic.room_video(folder / "my_room.mp4", 30, (480, 270))
    frames = np.arange(1, 30, 2)
    np.savez(folder / "my_room_poses.npz", frames=frames, rotations=truth.rotations[frames], focal=truth.lens.focal)
    synthetic.photographs(8, in_view=100).problem().save(folder / "street.txt")
    monkeypatch.setattr(scoreboard, "DATA", folder)
    monkeypatch.setattr(peers, "SAVED", tmp_path / "saved")
    return folder


def test_data_are_known_by_their_layout(tmp_path):
    for name in ("a/clip.mov", "b/1.jpg", "b/2.jpg", "c/sparse/0/points3D.bin", "d_tracks.csv", "notes.txt", "e/1.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("1 2 3\n")
    save_shot(tmp_path / "f.npz", synthetic.shot("walk", 5, 20))
    np.savez(tmp_path / "other.npz", frames=[1])
    found = {each.name: each.kind for each in datasets_in(tmp_path)}
    assert found == {"a/clip.mov": FOOTAGE, "b": FOOTAGE, "c/sparse/0": PROBLEM, "d": TRACKS, "f.npz": TRACKS}


def test_an_error_is_measured_against_the_reference_and_the_uncertainty(tmp_path):
    shot = synthetic.shot("orbit", 40, 100, speed=2)
    reference = {"rotations": shot.rotations, "centers": shot.centers, "focal": shot.lens.focal}
    right = ours.score(save_shot(tmp_path / "right.npz", shot, **reference))
    assert (right.placed, right.frames, set(right.errors)) == (40, 40, {"rotation", "path", "focal"})
    assert max(ratio for _, ratio in right.errors.values()) < 4
    assert sum(right.stages.values()) == pytest.approx(right.seconds, rel=0.2, abs=0.05)
    shuffled = {"rotations": shot.rotations[::-1], "focal": 1.5 * shot.lens.focal}
    wrong = ours.score(save_shot(tmp_path / "wrong.npz", shot, **shuffled))
    assert min(ratio for _, ratio in wrong.errors.values()) > 10


def test_a_refusal_places_nothing(tmp_path):
    score = ours.score(save_shot(tmp_path / "pan.npz", synthetic.shot("pan", 30, 100)))
    assert (score.placed, score.frames, math.isnan(score.error)) == (0, 30, True)
    assert "tripod" in score.refusal
    (tmp_path / "empty.mp4").touch()
    assert "empty.mp4" in ours.score(Dataset("empty", FOOTAGE, tmp_path / "empty.mp4")).refusal


def test_the_readme_gets_its_tables_and_the_peers_run_once(folder, tmp_path, monkeypatch):
    runs, good = [], Score("good", 7.0, 0.5, 15, 15)
    quicker = [dataclasses.replace(good, seconds=1.0, **fault) for fault in ({"placed": 9}, {"error": 3.0})]
    slower = dataclasses.replace(good, seconds=9.0, error=0.45)
    monkeypatch.setattr(peers, "_scores", lambda dataset: runs.append(dataset.name) or [*quicker, slower, good])
    monkeypatch.setattr(scoreboard, "ROOT", tmp_path)
    readme = tmp_path / "README.md"
    readme.write_text("".join(f"<!-- results: {part} -->\n<!-- end -->\n" for part in ("footage", "problems")))
    for _ in range(2):
        scoreboard.main([], no_peers=False, publishing=True)
    assert runs == ["my_room.mp4", "street.txt"]
    footage, problem = (row.strip("| ").split(" | ") for row in readme.read_text("utf-8").splitlines()[3::5])
    assert footage[:3] + footage[4::2] == ["my room, video", "30 of 30", "15 of 15", "0.50°", "7"]
    assert float(footage[3].removesuffix("°")) < 0.2
    assert (problem[0], float(problem[1]) < 0.5) == ("street, a BAL file, 8 pictures", True)


def test_colmap_is_scored_on_the_frames_of_the_reference(folder):
    pytest.importorskip("pycolmap")
    truth = np.load(folder / "my_room_poses.npz")
    np.savez(folder / "my_room_poses.npz", frames=truth["frames"][::3], rotations=truth["rotations"][::3])
    score = peers.best_score(datasets_in(folder)[0])
    assert (score.placed, score.frames) == (5, 5)
    assert score.error < 1
