"""Matrices of numbers in text, in a named layout."""

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.tracks import Observations, Tracks, numbered_tracks
from ...storage.layouts import as_frames_points
from .arrays import missing_layout
from .grid import Grid, grid_of
from .request import Request
from .sheet import Body, Numbers, Sheet


def read(sheet: Sheet, request: Request) -> Tracks:
    grid = grid_of(sheet, request)
    rows, width = _rows(grid)
    if request.layout == "track-rows":
        return _from_track_rows(rows, width)
    for line, row in rows.items():
        if len(row) < width and not np.isnan(row).all():
            raise ValueError(
                f"line {line} has {len(row)} numbers where others have {width}; only the layout track-rows allows that"
            )
    if request.layout is None:
        raise missing_layout((len(rows), width))
    request.check_size(8 * len(rows) * width, "its matrix")
    matrix = np.full((len(rows), width), np.nan)
    for target, row in zip(matrix, rows.values(), strict=True):
        target[: len(row)] = row[:width]
    missing = as_frames_points(np.isnan(matrix), request.layout)
    if (halves := missing[..., 0] != missing[..., 1]).any():
        lines = as_frames_points(np.broadcast_to(np.array(list(rows))[:, None], matrix.shape), request.layout)
        raise ValueError(f"line {lines[halves][missing[halves]].min()}: a point has only one of x and y")
    return Tracks.from_matrix(matrix, request.layout)


def _rows(grid: Grid) -> tuple[dict[int, Array], int]:
    """By line, and the width without the empty columns that spreadsheets leave at the right."""
    numbers, rows, width = Numbers(grid.delimiter or " "), {}, grid.named - grid.start
    for line in grid.lines:
        cells = grid.cells(line)[grid.start :]
        rows[line] = numbers.read(Body(np.array([line]), np.array([cells], object)))[0]
        width = max(width, next((len(cells) - k for k, cell in enumerate(reversed(cells)) if cell), 0))
    numbers.check_commas()
    return rows, width


def _from_track_rows(rows: dict[int, Array], width: int) -> Tracks:
    """Rows may differ greatly in length, so no matrix is formed."""
    found = []
    for track, (line, row) in enumerate(rows.items()):
        if len(row := row[:width]) % 2 and not np.isnan(row[-1]):
            raise ValueError(f"line {line} has {len(row)} numbers, which is no whole number of x y pairs")
        xy = row[: len(row) // 2 * 2].reshape(-1, 2)
        if (np.isnan(xy[:, 0]) != np.isnan(xy[:, 1])).any():
            raise ValueError(f"line {line}: a point has only one of x and y")
        frames = np.flatnonzero(~np.isnan(xy[:, 0]) & (xy != -1).any(axis=1))
        found.append((frames, np.full(len(frames), track), xy[frames]))
    observations = Observations(*map(np.concatenate, zip(*found, strict=True)))
    return numbered_tracks(np.arange(width // 2), np.arange(len(rows)), observations)
