"""The ways in which people lay tracks out in an array, each turned into a view of shape (F, P, 2)."""

import numpy as np

from .._kernels.runtime.jit import Array
from .inputs import check_choice

ARRAY_LAYOUTS = ("frames-points", "points-frames")
MATRIX_LAYOUTS = ("stacked", "interleaved", "track-rows")
LAYOUTS = MATRIX_LAYOUTS + ARRAY_LAYOUTS

_MEANINGS = {
    "stacked": "all x rows, then all y rows",
    "interleaved": "rows x1, y1, x2, y2, ...",
    "track-rows": "a track per row",
    "frames-points": "frames, points, xy",
    "points-frames": "points, frames, xy",
}


def allowed_layouts(shape: tuple[int, ...]) -> list[str]:
    if len(shape) == 2:
        return ["stacked", "interleaved"] * (shape[0] % 2 == 0) + ["track-rows"] * (shape[1] % 2 == 0)
    return list(ARRAY_LAYOUTS) if len(shape) == 3 and shape[2] == 2 else []


def describe_options(shape: tuple[int, ...]) -> str:
    """A sentence on the layouts that `shape` allows."""
    options = ", ".join(f"{name} ({_MEANINGS[name]})" for name in allowed_layouts(shape))
    if options:
        return f"Its shape {shape} allows: {options}."
    return f"Its shape {shape} fits no layout: x and y need an even number of rows or columns, or a last axis of 2."


def without_leading_ones(shape: tuple[int, ...], ndim: int) -> tuple[int, ...]:
    while len(shape) > ndim and shape[0] == 1:
        shape = shape[1:]
    return shape


def drop_leading_ones(array: Array, ndim: int) -> Array:
    return array.reshape(without_leading_ones(array.shape, ndim))


def check_layout(shape: tuple[int, ...], layout: str) -> None:
    check_choice(layout, "layout", LAYOUTS)
    if layout not in allowed_layouts(shape):
        raise ValueError(f"the array cannot have the layout {layout!r}. {describe_options(shape)}")


def as_frames_points(array: Array, layout: str) -> Array:
    check_layout(array.shape, layout)
    rows, columns = array.shape[:2]
    if layout == "stacked":
        return array.reshape(2, rows // 2, columns).transpose(1, 2, 0)
    if layout == "interleaved":
        return array.reshape(rows // 2, 2, columns).transpose(0, 2, 1)
    if layout == "track-rows":
        array = array.reshape(rows, columns // 2, 2)
        unseen = (array[..., 0] == -1) & (array[..., 1] == -1)
        array = np.where(unseen[..., None], np.nan, array) if unseen.any() else array
    return array if layout == "frames-points" else array.transpose(1, 0, 2)


def pad_short_rows(rows: list[Array]) -> Array:
    """Ragged `"track-rows"` as a matrix: a short row ends early."""
    matrix = np.full((len(rows), max(map(len, rows), default=0)), np.nan)
    for index, row in enumerate(rows):
        if len(row) % 2:
            raise ValueError(f"track row {index + 1} has {len(row)} numbers, which is no whole number of x y pairs")
        matrix[index, : len(row)] = row
    return matrix
