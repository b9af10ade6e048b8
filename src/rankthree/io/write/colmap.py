"""A model in COLMAP's binary format. Images and points are numbered as the model's rows are, from 1."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import Observations
from ..colmap.binary import write_binary
from ..colmap.cameras import MODELS, Camera
from ..colmap.convert import Images, Points, assemble, mean_errors
from . import views
from .job import Job
from .projects import Export, export_of
from .world import Y_DOWN

# Gaussian splatting and Nerfstudio know these best.
EXPORTED = [model for model in MODELS if model.name in ("PINHOLE", "OPENCV", "FULL_OPENCV", "OPENCV_FISHEYE")]


def write(job: Job, folder: Path) -> None:
    """With footage it is a project, which has `images` and `sparse/0`."""
    export = export_of(job, folder, Y_DOWN)
    model = export.model
    assert model.rotations is not None and model.centers is not None  # noqa: PT018
    seen, errors = _observations(job, export)
    rows = np.flatnonzero(model.used)
    colors = views.point_colors(model)
    if len(seen.xy):
        is_seen = np.isin(rows, seen.track)
        rows, colors = rows[is_seen], colors[is_seen]
    else:
        errors = model.track_rms * np.sqrt(np.pi / 2)  # the mean length that normal errors of that RMS have
    frames = export.frames
    cameras = _cameras(export)
    camera_of_frame = np.resize(list(cameras), len(frames))
    images = Images(frames, export.names, model.rotations[frames], model.centers[frames], camera_of_frame)
    if job.footage:
        folder = folder / "sparse" / "0"
    folder.mkdir(parents=True, exist_ok=True)
    write_binary(assemble(cameras, images, Points(rows, model.points[rows], colors, errors[rows]), seen), folder)


def _observations(job: Job, export: Export) -> tuple[Observations, Array]:
    """Those of the points that two exported frames see, as the exported lens shows them; and each point's error."""
    model = job.model
    assert model.size is not None
    frame, track, xy = job.observations(model)
    residuals = xy - model.pixels(frame, track)
    xy = export.model.pixels(frame, track) + residuals
    is_kept = np.isin(frame, export.frames) & np.isfinite(xy[:, 0])
    if job.footage:  # its pictures are cropped
        is_kept &= ((xy >= -0.5) & (xy <= np.subtract(model.size, 0.5))).all(axis=1)
    is_kept &= (np.bincount(track[is_kept], minlength=len(model.points)) > 1)[track]
    errors = mean_errors(track[is_kept], residuals[is_kept], len(model.points))
    return Observations(frame[is_kept], track[is_kept], xy[is_kept]), errors


def _cameras(export: Export) -> dict[int, Camera]:
    lens, size = export.model.lens, export.model.size
    assert lens is not None and size is not None  # noqa: PT018
    if not lens.zoom:
        return {1: Camera.of(lens, size, EXPORTED)}
    lenses = {frame + 1: replace(lens, focal=lens.focal[frame], zoom=False) for frame in export.frames.tolist()}
    return {number: Camera.of(own, size, EXPORTED) for number, own in lenses.items()}
