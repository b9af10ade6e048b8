"""Points, cameras and tracks as CSV."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ..._kernels.status import TrackStatus
from ...pipeline.reconstruction import Reconstruction
from ...scene.tracks import Tracks

# A spreadsheet would run a label that starts like this, so it gets an apostrophe, which the readers take off.
FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r\n]")

ROWS_AT_A_TIME = 2**16


def write_model(model: Reconstruction, file: BinaryIO, name: str) -> None:
    _write((_cameras if name.lower().endswith("cameras") else _points)(model), file)


def write_tracks(tracks: Tracks, file: BinaryIO, _: str) -> None:
    _write(tracks.columns(), file)


def _points(model: Reconstruction) -> dict[str, Array]:
    columns = {"track": model.track_ids, **dict(zip("xyz", model.points.T, strict=True)), "rms": model.track_rms}
    columns["status"] = np.array([status.name.lower() for status in TrackStatus])[model.track_status]
    if model.colors is not None:
        columns |= zip(("red", "green", "blue"), model.colors.T, strict=True)
    return columns


def _cameras(model: Reconstruction) -> dict[str, Array]:
    columns = {"frame": model.frame_ids, "rms": model.frame_rms}
    if model.rotations is not None and model.scales is not None:
        columns |= {"scale": model.scales} | _entries("r", model.rotations)
    return columns | _entries("p", model.cameras)


def _entries(letter: str, matrices: Array) -> dict[str, Array]:
    return {f"{letter}{i + 1}{j + 1}": matrices[:, i, j] for i, j in np.ndindex(matrices.shape[1:])}


def _write(columns: Mapping[str, Array], file: BinaryIO) -> None:
    text = io.TextIOWrapper(file, "utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(columns)
    for start in range(0, len(next(iter(columns.values()))), ROWS_AT_A_TIME):
        parts = (_cells(column[start : start + ROWS_AT_A_TIME]) for column in columns.values())
        writer.writerows(zip(*parts, strict=True))
    text.detach()  # flushes, and leaves the file open for its owner


def _cells(column: Array) -> list[Any]:
    if column.dtype.kind in "iu":
        return column.tolist()
    if column.dtype.kind == "f":  # NumPy gives float32 its own shortest digits
        return np.where(np.isnan(column), "", column.astype(str)).tolist()
    return [f"'{label}" if FORMULA.match(label) else label for label in column.astype(str).tolist()]
