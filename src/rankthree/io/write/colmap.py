"""A model in COLMAP's binary format. Images and points are numbered as the model's rows are, from 1."""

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
    cameras, camera_of_frame = _cameras(export)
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
    xy = export.model.global_pixels(frame, track) + residuals
    is_kept = np.isin(frame, export.frames) & np.isfinite(xy[:, 0])
    if job.footage:  # its pictures are cropped
        sizes = np.broadcast_to(model.size, (len(model.cameras), 2))[frame]
        is_kept &= ((xy >= -0.5) & (xy <= sizes - 0.5)).all(axis=1)
    is_kept &= (np.bincount(track[is_kept], minlength=len(model.points)) > 1)[track]
    errors = mean_errors(track[is_kept], residuals[is_kept], len(model.points))
    return Observations(frame[is_kept], track[is_kept], xy[is_kept]), errors


def _cameras(export: Export) -> tuple[dict[int, Camera], Array]:
    """Those that the exported frames have, by their numbers, and each frame's number."""
    lenses, lens_of_frame = export.model.fixed_lenses()
    numbers, cameras = lens_of_frame[export.frames] + 1, {}
    for number, frame in dict(zip(numbers.tolist(), export.frames.tolist(), strict=True)).items():
        size = export.model.size_at(frame)
        assert size is not None
        cameras[number] = Camera.of(lenses[number - 1], size, EXPORTED)
    return dict(sorted(cameras.items())), numbers
