"""What a COLMAP project and a Nerfstudio data set share: the chosen frames, their names, and their pictures."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ...scene.lens import Lens
from ...scene.model import Model
from ..colmap.cameras import COEFFICIENTS
from ..colmap.convert import image_names
from . import views
from .job import Job

KEYFRAME_STEP, MOST_KEYFRAMES = 0.02, 400  # the first in radians of turn, or of parallax at the scene's distance
JPEG_QUALITY = 97


class Export(NamedTuple):
    frames: Array
    names: list[str]
    lens: Lens  # of the pictures that go with it
    size: tuple[int, int]


def check_exportable(model: Model, target: str) -> None:
    if model.lens is None or model.model == "tripod":
        lack = "its points are only directions" if model.lens else "its cameras have no perspective"
        raise ValueError(f"{target} cannot hold this {model.model} model: {lack}. Save it as .ply, .glb or .npz")
    if model.lens.skew:
        raise ValueError(f"{target} cannot hold a lens with skew. Save the model as .npz")
    if model.size is None:
        raise ValueError(f"{target} needs the picture's size; give the tracks a size (--size)")


def export_of(job: Job, folder: Path) -> Export:
    """With footage, its keyframes go to `images`, undistorted, as Gaussian splatting and dense stereo need them."""
    model, lens = job.model, job.model.lens
    assert lens is not None and model.size is not None  # noqa: PT018
    frames = _keyframes(model) if job.footage else np.flatnonzero(model.placed)
    names = image_names(model.frame_ids[frames])
    if job.footage is None:
        return Export(frames, names, lens, model.size)
    cv2, names = require("cv2"), [name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg" for name in names]
    (folder / "images").mkdir()
    for frame, name, picture in zip(frames.tolist(), names, job.pictures(frames), strict=True):
        ideal = _undistorted(picture, lens, frame)
        cv2.imencode(".jpg", ideal[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tofile(
            folder / "images" / name
        )
    return Export(frames, names, replace(lens, distortion=(0, 0), model="pinhole"), model.size)


def _undistorted(picture: Array, lens: Lens, frame: int) -> Array:
    """As a pinhole with the same K would show it. That crops a fisheye's edges."""
    cv2 = require("cv2")
    matrix = matrix_at(lens, frame)
    coefficients = np.array(list(all_distortion(lens).values()))
    if lens.model == "fisheye":
        return cv2.fisheye.undistortImage(picture, matrix, coefficients, Knew=matrix)
    return cv2.undistort(picture, matrix, coefficients) if coefficients.any() else picture


def matrix_at(lens: Lens, frame: int) -> Array:
    return lens.K[frame] if lens.zoom else lens.K


def pinhole_at(lens: Lens, frame: int) -> list[float]:
    """fx, fy, cx, cy. Both programs put the first pixel's centre at 0.5, where we have 0."""
    (fx, _, cx), (_, fy, cy), _ = matrix_at(lens, frame).tolist()
    return [fx, fy, cx + 0.5, cy + 0.5]


def all_distortion(lens: Lens) -> dict[str, float]:
    """By name and in OpenCV's order, with zeros for those that the lens lacks."""
    own = dict(zip(lens.coefficients, lens.distortion, strict=True))
    return dict.fromkeys(COEFFICIENTS[lens.model or "pinhole"], 0.0) | own


def _keyframes(model: Model) -> Array:
    """Evenly along the way that the camera turns and moves, so that a pause gives one."""
    assert model.rotations is not None and model.centers is not None  # noqa: PT018
    placed = np.flatnonzero(model.placed)
    distance = np.median(np.linalg.norm(model.centers[placed] - views.Bounds.of(model).middle, axis=1))
    distance = min(distance, 2 * float(np.nanmedian(model.lens.focal)))  # type: ignore[union-attr]
    poses = np.hstack([model.rotations[placed].reshape(-1, 9) / np.sqrt(2), model.centers[placed] / distance])
    step, chosen = max(KEYFRAME_STEP, np.linalg.norm(np.diff(poses, axis=0), axis=1).sum() / MOST_KEYFRAMES), [0]
    for place in range(1, len(placed)):
        if np.linalg.norm(poses[place] - poses[chosen[-1]]) >= step or place == len(placed) - 1:
            chosen.append(place)
    return placed[chosen]
