"""A COLMAP model in its binary format. Images and points are numbered as the model's rows are, from 1."""

import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.model import Model
from ...scene.tracks import Observations
from . import views
from .job import Job
from .projects import Export, all_distortion, export_of, pinhole_at

PINHOLE, OPENCV, FULL_OPENCV = 1, 4, 6


def write(job: Job, folder: Path) -> None:
    """With footage it is a project, which has `images` and `sparse/0`."""
    model, export = job.model, export_of(job, folder)
    frame, track, xy = job.observations(model)
    is_kept = np.isin(frame, export.frames)
    is_kept &= (np.bincount(track[is_kept], minlength=len(model.points)) > 1)[track]
    frame, track, xy = frame[is_kept], track[is_kept], xy[is_kept]
    residuals = xy - model.pixels(frame, track)
    seen = Observations(frame, track, model.pixels(frame, track, export.lens) + residuals + 0.5)
    errors = np.linalg.norm(residuals, axis=1)
    files = {
        "cameras": _cameras(export),
        "images": _images(model, export, seen),
        "points3D": _points(model, seen, errors),
    }
    (folder := folder / "sparse" / "0" if job.footage else folder).mkdir(parents=True, exist_ok=True)
    for name, records in files.items():
        content = list(records)
        (folder / f"{name}.bin").write_bytes(struct.pack("<Q", len(content)) + b"".join(content))


def _camera_of(export: Export, frame: int) -> int:
    return frame + 1 if export.lens.zoom else 1


def _cameras(export: Export) -> Iterator[bytes]:
    distortion = all_distortion(export.lens).tolist()
    kind, extra = (
        (FULL_OPENCV, [*distortion, 0, 0, 0])
        if distortion[4]
        else (OPENCV, distortion[:4])
        if any(distortion)
        else (PINHOLE, [])
    )
    for frame in export.frames if export.lens.zoom else export.frames[:1]:
        numbers = [*pinhole_at(export.lens, frame), *extra]
        yield struct.pack(f"<IiQQ{len(numbers)}d", _camera_of(export, frame), kind, *export.size, *numbers)


def _images(model: Model, export: Export, seen: Observations) -> Iterator[bytes]:
    from scipy.spatial.transform import Rotation

    assert model.rotations is not None and model.centers is not None  # noqa: PT018
    keypoints = np.rec.fromarrays([*seen.xy.T, seen.track + 1], formats="<f8,<f8,<i8")
    for frame, name in zip(export.frames, export.names, strict=True):
        (x, y, z, w), shift = (
            Rotation.from_matrix(model.rotations[frame]).as_quat(),
            -model.rotations[frame] @ model.centers[frame],
        )
        own = keypoints[slice(*seen.frame.searchsorted([frame, frame + 1]))]
        pose = struct.pack("<I7dI", frame + 1, w, x, y, z, *shift, _camera_of(export, frame))
        yield pose + name.replace("\0", "").encode(errors="replace") + struct.pack("<xQ", len(own)) + own.tobytes()


def _points(model: Model, seen: Observations, errors: Array) -> Iterator[bytes]:
    """Without any observation, each point's error is what its RMS implies."""
    order, keypoint = (
        np.argsort(seen.track, kind="stable"),
        np.arange(len(errors)) - seen.frame.searchsorted(seen.frame),
    )
    views_of, ends = np.column_stack([seen.frame + 1, keypoint])[order].astype("<u4"), seen.track[order]
    for track, color in zip(np.flatnonzero(model.used), views.point_colors(model), strict=True):
        rows = slice(*ends.searchsorted([track, track + 1]))
        if len(own := views_of[rows]) or not len(errors):
            error = errors[order[rows]].mean() if len(own) else model.track_rms[track] * np.sqrt(np.pi / 2)
            yield struct.pack("<Q3d3BdQ", track + 1, *model.points[track], *color, error, len(own)) + own.tobytes()
