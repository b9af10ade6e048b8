"""Points and cameras as CSV."""

from typing import BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ..._kernels.status import TrackStatus
from ...scene.model import Model
from ...storage.csv_columns import write_columns


def write(model: Model, file: BinaryIO, name: str) -> None:
    write_columns((_cameras if name.lower().endswith("cameras") else _points)(model), file)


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
    return columns | _entries("p", model.cameras)


def _entries(letter: str, matrices: Array) -> dict[str, Array]:
    return {f"{letter}{i + 1}{j + 1}": matrices[:, i, j] for i, j in np.ndindex(matrices.shape[1:])}
