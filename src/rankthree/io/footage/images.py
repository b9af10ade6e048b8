"""Folders of images, and TIFF stacks."""

import contextlib
import itertools
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ..order import in_order
from .frames import IMAGE_SUFFIXES, STACK_SUFFIXES, Footage, Frame, chosen_frames

FILM_DIAGONAL = math.hypot(36, 24)  # millimetres
_EXIF, _FOCAL_ON_FILM, _FOCAL, _PIXELS_PER_UNIT, _UNIT, _FULL_WIDTH = 0x8769, 0xA405, 0x920A, 0xA20E, 0xA210, 0xA002
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}
_UNREAD_SUFFIXES = {".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".gif", ".heic", ".heif", ".jxl", ".nef", ".tga"}


def open_folder(folder: Path, frames: slice | None) -> Footage:
    files = [path for path in folder.iterdir() if not path.name.startswith(".")]
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    stems = {path.stem for path in images}  # a raw file beside its JPEG is no further frame
    if unread := sorted(p.name for p in files if p.suffix.lower() in _UNREAD_SUFFIXES and p.stem not in stems):
        raise ValueError(
            f"{folder} holds {len(unread)} images of a kind that is not read, such as {unread[0]}; convert or move them"
        )
    if not images:
        raise ValueError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    names = in_order(sorted(path.name for path in images))[chosen_frames(frames, lambda: len(images))]
    pictures = (_as_frame(name, read_image(folder / name)) for name in names)
    return Footage(pictures, len(names), None, _focal_length(folder / names[0]) if names else None)


def read_image(path: Path) -> Array:
    """Gray, or red, green and blue, and upright."""
    if path.suffix.lower() in STACK_SUFFIXES:
        first, *others = itertools.islice(_pages(path), 2)
        if others:
            raise ValueError(f"{path} is a stack of several pictures; give that file, not its folder")
        return first
    cv2, content = require("cv2"), np.fromfile(path, np.uint8)
    picture = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if content.size else None
    if picture is None:
        raise ValueError(f"cannot read {path}: it is damaged, or no image")
    return picture if picture.ndim == 2 else picture[..., 2::-1]


def open_stack(path: Path, frames: slice | None) -> Footage:
    with _tiff(path) as series:
        count = sum(len(_frame_pages(each, path)) for each in series)
    numbers = range(count)[chosen_frames(frames, lambda: count)]
    pages = itertools.islice(enumerate(_pages(path)), numbers.start, numbers.stop, numbers.step)
    return Footage(itertools.starmap(_as_frame, pages), len(numbers))


def _as_frame(label: int | str, picture: Array) -> Frame:
    if picture.ndim == 2:
        return Frame(label, picture, lambda: np.dstack([picture] * 3))
    gray = picture.mean(axis=2, dtype=np.float32)
    return Frame(label, gray.round().astype(np.uint8) if picture.dtype == np.uint8 else gray, lambda: picture)


@contextlib.contextmanager
def _tiff(path: Path) -> Iterator[list[Any]]:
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
    return (
        np.moveaxis(pages, axes.index("C"), -1).reshape(-1, pages.shape[axes.index("C")])
        if "C" in axes
        else pages.reshape(-1, 1)
    )


def _pages(path: Path) -> Iterator[Array]:
    """A frame's channels are averaged, unless they are three or four colours of one page."""
    with _tiff(path) as every_series:
        for series in every_series:
            page, whole = series.keyframe, None
            if series.dataoffset is not None:  # ImageJ lists only the first page of a large stack
                whole = np.memmap(
                    path, series.parent.byteorder + series.dtype.char, "r", series.dataoffset, series.size
                )
            for numbers in _frame_pages(series, path):
                planes = (
                    [series.asarray(key=int(k)) for k in numbers]
                    if whole is None
                    else whole.reshape(-1, *page.shape)[numbers]
                )
                picture = np.mean(planes, axis=0) if len(planes) > 1 else planes[0].astype(series.dtype)
                picture = np.moveaxis(picture, page.axes.index("S"), -1) if "S" in page.axes else picture
                yield picture if picture.ndim == 2 else picture[..., :3] if picture.shape[2] > 2 else picture[..., 0]


def _focal_length(path: Path) -> float | None:
    """In pixels, from the EXIF data."""
    with contextlib.suppress(OSError, ValueError, ZeroDivisionError), require("PIL.Image").open(path) as image:
        tags = image.getexif().get_ifd(_EXIF)
        if on_film := tags.get(_FOCAL_ON_FILM):
            return float(on_film) * math.hypot(*image.size) / FILM_DIAGONAL
        resized = image.width / (tags.get(_FULL_WIDTH) or image.width)
        focal = (
            float(tags.get(_FOCAL, 0)) * float(tags.get(_PIXELS_PER_UNIT, 0)) / _MILLIMETRES.get(tags.get(_UNIT), 25.4)
        )
        return resized * focal if focal > 0 else None
    return None
