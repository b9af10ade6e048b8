"""A model whose lens is a fisheye, in the formats that hold a lens."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pycolmap
import pytest

import rankthree as r3
from tests import naive_bundle
from tests.problems import colmap_residuals

COEFFICIENTS = {"k1": 0.05, "k2": -0.02, "k3": 0.01, "k4": 0.003}


@pytest.fixture(scope="module")
def fisheye():
    """With tracks that it fits exactly. Its frames are labelled from 0."""
    model = r3.Reconstruction.load(Path(__file__).with_name("data") / "pinhole_v2.npz")
    lens = r3.Lens(600.0, (159.5, 119.5), list(COEFFICIENTS.values()), 1.0, False, model="fisheye")
    poses = np.concatenate([model.rotations, -model.rotations @ model.centers[..., None]], axis=2)
    model = replace(model, model="fisheye", lens=lens, cameras=lens.K @ poses, size=(320, 240), frame_ids=np.arange(24))
    rays = np.einsum("fij,fpj->fpi", model.rotations, model.points - model.centers[:, None])
    return model, r3.Tracks.from_array(naive_bundle.project(lens, rays), track_ids=model.track_ids)


def test_colmap(fisheye, tmp_path):
    model, tracks = fisheye
    model.save(tmp_path / "model", "colmap", tracks=tracks)
    loaded = pycolmap.Reconstruction(tmp_path / "model")
    assert loaded.camera(1).model.name == "OPENCV_FISHEYE"
    assert np.abs(colmap_residuals(loaded)).max() < 1e-6
    assert loaded.compute_mean_reprojection_error() < 1e-6


def test_nerfstudio_and_the_cameras_table(fisheye, tmp_path):
    fisheye[0].save(tmp_path / "scene", "nerfstudio")
    content = json.loads((tmp_path / "scene" / "transforms.json").read_text())
    assert (content["camera_model"], "p1" in content) == ("OPENCV_FISHEYE", False)
    assert {name: content[name] for name in COEFFICIENTS} == COEFFICIENTS
    fisheye[0].save(tmp_path / "cameras.csv")
    assert pd.read_csv(tmp_path / "cameras.csv").loc[0, list(COEFFICIENTS)].to_dict() == COEFFICIENTS


def test_a_project_gets_the_pictures_of_a_pinhole(fisheye, tmp_path):
    model, tracks = fisheye
    rows, columns = np.indices((240, 320))
    stripes = 128 + 100 * np.sin(columns / 3)
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"FFV1"), 25, (320, 240), False)
    for _ in model.frame_ids:
        video.write(stripes.round().astype(np.uint8))
    video.release()
    model.save(tmp_path / "project", "colmap", tracks=tracks, footage=tmp_path / "clip.avi")
    loaded = pycolmap.Reconstruction(tmp_path / "project" / "sparse" / "0")
    assert loaded.camera(1).model.name == "PINHOLE"
    assert np.abs(colmap_residuals(loaded)).max() < 1e-6
    rays = np.stack([columns - 159.5, rows - 119.5, np.full(rows.shape, 600)], axis=-1)
    expected = 128 + 100 * np.sin(naive_bundle.project(model.lens, rays)[..., 0] / 3)
    picture = cv2.imread(min((tmp_path / "project" / "images").iterdir()), cv2.IMREAD_GRAYSCALE)
    assert np.abs(picture - expected).mean() < 3
