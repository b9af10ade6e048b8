"""Outputs of models with several lenses, with a rolling shutter, or that were refused."""

import json

import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.io.write.undistort import Undistortion
from tests.checks import lens_numbers


@pytest.fixture(scope="module", params=["portrait", "stabilized", "rolling shutter"])
def model(request):
    return r3.factorize(synthetic.kind(request.param, 4).tracks)


def test_npz_keeps_every_lens(model, tmp_path):
    model.save(tmp_path / "a.npz")
    loaded = r3.Reconstruction.load(tmp_path / "a.npz")
    np.testing.assert_array_equal(lens_numbers([*loaded.lenses]), lens_numbers([*model.lenses]))
    np.testing.assert_array_equal(loaded.project(), model.project())
    np.testing.assert_array_equal(loaded.rotation_uncertainty, model.rotation_uncertainty)
    assert loaded.summary() == model.summary()


def test_colmap_gets_each_lens_and_keypoints_that_fit(model, tmp_path):
    model.save(tmp_path / "a", "colmap")
    problem = r3.Problem.read(tmp_path / "a")
    assert len(problem.lenses) == len(model.lenses)
    assert problem.rms == pytest.approx(model.rms, rel=0.1)


def test_nerfstudio_and_the_table_get_each_frames_lens(model, tmp_path):
    model.save(tmp_path / "a", "nerfstudio")
    model.save(tmp_path / "cameras.csv")
    content = json.loads((tmp_path / "a" / "transforms.json").read_text())
    table = np.genfromtxt(tmp_path / "cameras.csv", delimiter=",", names=True)
    for row, own in enumerate(content["frames"]):
        frame, lens = content | own, model.lens_at(row)
        assert (frame["w"], frame["h"]) == model.size_at(row)
        assert (frame["fl_x"], frame["cx"] - 0.5) == pytest.approx((lens.focal, lens.center[0]))
        assert (table["focal"][row], table["cx"][row]) == pytest.approx((lens.focal, lens.center[0]))


@pytest.mark.parametrize("suffix", ["html", "png", "glb"])
def test_the_other_formats_are_written(model, suffix, tmp_path):
    model.save(tmp_path / f"a.{suffix}")
    assert (tmp_path / f"a.{suffix}").stat().st_size > 10_000


def test_pictures_are_remapped_to_where_the_pinholes_see_the_points(model):
    """A picture whose colours are its own coordinates tells where each pixel came from."""
    undistorted, frame = Undistortion(model), 7
    width, height = model.size_at(frame)
    remapped = undistorted(np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32), frame)
    tracks = np.flatnonzero(model.used)
    frames = np.full(len(tracks), frame)
    ideal, filmed = undistorted.model.pixels(frames, tracks), model.pixels(frames, tracks)
    is_shown = ((ideal > 3) & (ideal < (width - 4, height - 4))).all(axis=1)
    rounded = ideal[is_shown].round()
    sources = remapped[*rounded[:, ::-1].astype(int).T] + ideal[is_shown] - rounded
    assert np.median(np.abs(sources - filmed[is_shown])) < 0.25
    if model.lens.readout:
        assert np.median(np.abs(model.global_pixels(frames, tracks) - filmed)[is_shown]) > 0.5
