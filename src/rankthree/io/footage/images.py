"""Folders of images, and TIFF stacks."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ..order import in_order
from . import tiff
from .appearance import Levels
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
    every_name = in_order(sorted(path.name for path in images))
    names = every_name[chosen_frames(frames, lambda: len(images))]
    as_frame = _Frames(lambda number: read_image(folder / every_name[number]), len(images))
    pictures = (
        as_frame(name, read_image(folder / name))._replace(alpha=functools.partial(_alpha, folder / name))
        for name in names
    )
    return Footage(pictures, len(names), None, _focal_length(folder / names[0]) if names else None)


def read_image(path: Path) -> Array:
    """Gray, or red, green and blue, and upright."""
    if path.suffix.lower() in STACK_SUFFIXES:
        first, *others = tiff.read_pictures(path, range(min(tiff.count_pictures(path), 2)))
        if others:
            raise ValueError(f"{path} is a stack of several pictures; give that file, not its folder")
        return first
    cv2, content = require("cv2"), np.fromfile(path, np.uint8)
    picture = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if content.size else None
    if picture is None:
        raise ValueError(f"cannot read {path}: it is damaged, or no image")
    return picture if picture.ndim == 2 else picture[..., 2::-1]


def open_stack(path: Path, frames: slice | None) -> Footage:
    count = tiff.count_pictures(path)
    numbers = range(count)[chosen_frames(frames, lambda: count)]
    as_frame = _Frames(lambda number: next(tiff.read_pictures(path, [number])), count)
    return Footage(map(as_frame, numbers, tiff.read_pictures(path, numbers)), len(numbers))


class _Frames:
    """Makes frames of pictures. Deep ones share the levels of the footage's first, middle and last."""

    def __init__(self, read: Callable[[int], Array], count: int) -> None:
        self._read = read
        self._sampled = {0, count // 2, count - 1}
        self._levels: dict[str, Levels] = {}  # by type, of which a folder may have several

    def __call__(self, label: int | str, picture: Array) -> Frame:
        if picture.ndim == 2:
            return Frame(label, picture, lambda: np.dstack([self._shown(picture)] * 3))
        gray = picture.mean(axis=2, dtype=np.float32)
        gray = gray.round().astype(np.uint8) if picture.dtype == np.uint8 else gray
        return Frame(label, gray, lambda: self._shown(picture))

    def _shown(self, picture: Array) -> Array:
        if picture.dtype == np.uint8:
            return picture
        if (kind := picture.dtype.name) not in self._levels:
            self._levels[kind] = Levels.of([each for each in self._samples() if each.dtype.name == kind] or [picture])
        return self._levels[kind].in_eight_bits(picture)

    def _samples(self) -> Iterator[Array]:
        for number in self._sampled:
            with contextlib.suppress(ValueError):  # a damaged picture counts only if it was asked for
                yield self._read(number)


def _alpha(path: Path) -> Array | None:
    pillow = require("PIL.Image")
    with contextlib.suppress(pillow.UnidentifiedImageError), pillow.open(path) as image:
        if image.has_transparency_data:
            return np.asarray(require("PIL.ImageOps").exif_transpose(image).convert("RGBA").getchannel("A"))
    return None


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
