"""Nerfstudio's `transforms.json`, with the points beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...scene.model import Model
from . import ply
from .images import mask_name
from .job import Job
from .projects import all_distortion, export_of
from .world import Z_UP

POINTS = "sparse_pc.ply"
TO_OPENGL = np.array([1, -1, -1])  # whose camera has y upwards, and looks along −z
CAMERA_MODELS = {"pinhole": "OPENCV", "fisheye": "OPENCV_FISHEYE"}


def write(job: Job, folder: Path) -> None:
    export = export_of(job, folder, Z_UP)
    model, lens = export.model, export.model.lens
    assert lens and model.rotations is not None and model.centers is not None  # noqa: PT018

    is_shared = not (lens.zoom or model.more_lenses)
    frames, to_world = [], np.tile(np.eye(4), (len(model.cameras), 1, 1))
    to_world[:, :3, :3], to_world[:, :3, 3] = model.rotations.mT * TO_OPENGL, model.centers
    for frame, name in zip(export.frames, export.names, strict=True):
        own: dict[str, Any] = {"file_path": f"images/{name}", "transform_matrix": to_world[frame].tolist()}
        own |= {"mask_path": f"masks/{mask_name(name)}"} if export.has_masks else {}
        frames.append(own if is_shared else own | _intrinsics(model, frame))
    if (kind := CAMERA_MODELS.get(lens.model or "pinhole")) is None:
        raise ValueError(f"Nerfstudio has no camera for a {lens.model} lens; give the footage, which is undistorted")
    content: dict[str, Any] = {"camera_model": kind}
    if is_shared:
        content |= _intrinsics(model, export.frames[0])
    elif not model.more_lenses:  # a zoom's frames differ in their pinholes alone
        content |= {"w": model.size[0], "h": model.size[1]} | all_distortion(lens)
    (folder / "transforms.json").write_text(json.dumps(content | {"ply_file_path": POINTS, "frames": frames}, indent=1))
    with (folder / POINTS).open("wb") as file:
        ply.write(job._replace(bodies=[model]), file)


def _intrinsics(model: Model, frame: int) -> dict[str, float]:
    """Nerfstudio puts the first pixel's centre at 0.5, where we have 0."""
    lens, size = model.lens_at(frame), model.size_at(frame)
    assert size is not None
    (fx, _, cx), (_, fy, cy), _ = lens.K.tolist()
    pinhole = {"fl_x": fx, "fl_y": fy, "cx": cx + 0.5, "cy": cy + 0.5}
    return {"w": size[0], "h": size[1]} | pinhole | all_distortion(lens)
