"""The pictures of a TIFF file."""

import contextlib
import math
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from .appearance import Orientation

_WHITE_IS_ZERO, _PALETTE, _CMYK = 0, 3, 5


def count_pictures(path: Path) -> int:
    with _opened(path) as every_series:
        return sum(len(_frame_pages(series, path)) for series in every_series)


def read_pictures(path: Path, numbers: Iterable[int]) -> Iterator[Array]:
    """Gray, or red, green and blue, and upright. Channels on pages of their own are averaged."""
    with _opened(path) as every_series:
        frames = [(series, pages) for series in every_series for pages in _frame_pages(series, path)]
        for number in numbers:
            series, pages = frames[number]
            planes = [_plane(path, series, int(page)) for page in pages]
            picture = _as_shown(planes[0], series.keyframe) if len(planes) == 1 else np.mean(planes, axis=0)
            if picture.ndim == 3:
                picture = picture[..., :3] if picture.shape[2] > 2 else picture[..., 0]
            yield Orientation.of_tag(series.keyframe.tags.valueof("Orientation", 1)).upright(picture)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[list[Any]]:
    """Its series: a writer that appends pages makes one of each. Thumbnails are left out."""
    tifffile = require("tifffile")
    try:
        with tifffile.TiffFile(path) as file:
            yield [each for each in file.series if each.keyframe.shape == file.series[0].keyframe.shape]
    except (tifffile.TiffFileError, IndexError, struct.error) as error:
        raise ValueError(f"cannot read {path}: it is damaged, or no image ({error})") from None


def _frame_pages(series: Any, path: Path) -> Array:
    """(frames, channels): the number of each page."""
    outer = len(series.axes) - len(series.keyframe.axes)
    axes, pages = series.axes[:outer], np.arange(math.prod(series.shape[:outer])).reshape(series.shape[:outer])
    if len(axes.replace("C", "")) > 1:
        raise ValueError(f"{path} has the axes {series.axes}, so it is no one sequence; save one slice or projection")
    if "C" not in axes:
        return pages.reshape(-1, 1)
    return np.moveaxis(pages, axes.index("C"), -1).reshape(-1, pages.shape[axes.index("C")])


def _plane(path: Path, series: Any, number: int) -> Array:
    """One page's values, with any samples last."""
    page = series.keyframe
    if series.dataoffset is None:
        plane = series.asarray(key=number)
    else:  # ImageJ lists only the first page of a large stack
        stored_type = series.parent.byteorder + series.dtype.char
        plane = np.fromfile(path, stored_type, page.size, offset=series.dataoffset + number * page.nbytes)
        if plane.size < page.size:
            raise ValueError(f"cannot read {path}: it breaks off in page {number}")
    plane = plane.astype(series.dtype).reshape(page.shape)
    return np.moveaxis(plane, page.axes.index("S"), -1) if "S" in page.axes else plane


def _as_shown(plane: Array, page: Any) -> Array:
    white = 1.0 if plane.dtype.kind == "f" else 2**page.bitspersample - 1
    if page.photometric == _PALETTE:
        return (page.colormap.T >> 8).astype(np.uint8).take(np.atleast_3d(plane)[..., 0], axis=0)
    if page.photometric == _WHITE_IS_ZERO:
        return ~plane if plane.dtype.kind in "bi" else white - plane
    if page.photometric == _CMYK and plane.ndim == 3 and plane.shape[2] >= 4:
        paper = 1 - plane / np.float32(white)
        return (white * paper[..., :3] * paper[..., 3:4]).astype(plane.dtype)
    return plane
