"""Nerfstudio's `transforms.json`, with the points beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from . import ply
from .images import mask_name
from .job import Job
from .projects import all_distortion, export_of, pinhole_at
from .world import Z_UP

POINTS = "sparse_pc.ply"
TO_OPENGL = np.array([1, -1, -1])  # whose camera has y upwards, and looks along −z


def write(job: Job, folder: Path) -> None:
    export = export_of(job, folder, Z_UP)
    model, lens = export.model, export.model.lens
    assert lens and model.size and model.rotations is not None and model.centers is not None  # noqa: PT018

    def pinhole(frame: int) -> dict[str, float]:
        return dict(zip(("fl_x", "fl_y", "cx", "cy"), pinhole_at(lens, frame), strict=True))

    frames, to_world = [], np.tile(np.eye(4), (len(model.cameras), 1, 1))
    to_world[:, :3, :3], to_world[:, :3, 3] = model.rotations.mT * TO_OPENGL, model.centers
    for frame, name in zip(export.frames, export.names, strict=True):
        own: dict[str, Any] = {"file_path": f"images/{name}", "transform_matrix": to_world[frame].tolist()}
        own |= {"mask_path": f"masks/{mask_name(name)}"} if export.has_masks else {}
        frames.append(own | pinhole(frame) if lens.zoom else own)
    kind = "OPENCV_FISHEYE" if lens.model == "fisheye" else "OPENCV"
    content: dict[str, Any] = {"camera_model": kind, "w": model.size[0], "h": model.size[1]}
    content |= {} if lens.zoom else pinhole(0)
    content |= all_distortion(lens)
    (folder / "transforms.json").write_text(json.dumps(content | {"ply_file_path": POINTS, "frames": frames}, indent=1))
    with (folder / POINTS).open("wb") as file:
        ply.write(job._replace(bodies=[model]), file)
