"""Points and cameras as CSV."""

import re
from typing import BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ..._kernels.status import TrackStatus
from ...scene.model import Model
from ...storage.csv_columns import write_columns
from .job import Job

CAMERAS = re.compile(r"[-_.]?cameras$", re.IGNORECASE)  # the end of such a file's name


def write(job: Job, file: BinaryIO) -> None:
    write_columns((_cameras if CAMERAS.search(job.name) else _points)(job.model), file)


def _points(model: Model) -> dict[str, Array]:
    columns = {"track": model.track_ids, **dict(zip("xyz", model.points.T, strict=True)), "rms": model.track_rms}
    columns["status"] = np.array([status.name.lower() for status in TrackStatus])[model.track_status]
    if model.colors is not None:
        columns |= zip(("red", "green", "blue"), model.colors.T, strict=True)
    return columns


def _cameras(model: Model) -> dict[str, Array]:
    columns = {"frame": model.frame_ids, "rms": model.frame_rms}
    if model.scales is not None:
        columns["scale"] = model.scales
    if model.rotations is not None:
        columns |= _entries("r", model.rotations)
    columns |= _entries("p", model.cameras)
    if model.times is not None:
        columns["seconds"] = model.times
    if model.centers is not None:
        lenses, lens_of_frame = model.fixed_lenses()
        numbers = np.array([(lens.focal, lens.aspect, *lens.center, *lens.distortion) for lens in lenses])[
            lens_of_frame
        ]
        columns |= zip("xyz", model.centers.T, strict=True)
        columns |= zip(("focal", "aspect", "cx", "cy", *lenses[0].coefficients), numbers.T, strict=True)
        if lenses[0].readout:
            columns["readout"] = np.full(len(numbers), lenses[0].readout)
    if model.rotation_uncertainty is not None:
        columns["rotation_uncertainty"] = model.rotation_uncertainty
    return columns


def _entries(letter: str, matrices: Array) -> dict[str, Array]:
    return {f"{letter}{i + 1}{j + 1}": matrices[:, i, j] for i, j in np.ndindex(matrices.shape[1:])}
