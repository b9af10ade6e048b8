"""Folders of images, and TIFF stacks."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ..order import in_order
from . import tiff
from .appearance import Levels, Orientation
from .exif import Exif
from .frames import HEIF_SUFFIXES, IMAGE_SUFFIXES, STACK_SUFFIXES, Footage, Frame, Header, chosen_frames

_ORIENTATION = 0x0112
_UNREAD_SUFFIXES = {".arw", ".avif", ".cr2", ".cr3", ".dng", ".exr", ".gif", ".jxl", ".nef", ".tga"}


def open_folder(folder: Path, frames: slice | None) -> Footage:
    files = _in_order(folder)
    numbers = range(len(files))[chosen_frames(frames, lambda: len(files))]
    as_frame = _Frames(lambda number: read_image(files[number]), len(files))

    def read(number: int) -> Frame:
        path = files[number]
        frame = as_frame(number, read_image(path))
        return frame._replace(label=path.name, alpha=functools.partial(_alpha, path), exif=_exif(path))

    return Footage(map(read, numbers), len(numbers))


def read_headers(folder: Path) -> list[Header]:
    return [Header(path.name, _size(path), None, _exif(path)) for path in _in_order(folder)]


def _in_order(folder: Path) -> list[Path]:
    return [folder / name for name in in_order(sorted(path.name for path in image_files(folder)))]


def image_files(folder: Path) -> list[Path]:
    files = [path for path in folder.iterdir() if not path.name.startswith(".")]
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    stems = {path.stem for path in images}  # a raw file beside its JPEG is no further frame
    if unread := sorted(p.name for p in files if p.suffix.lower() in _UNREAD_SUFFIXES and p.stem not in stems):
        raise ValueError(
            f"{folder} holds {len(unread)} images of a kind that is not read, such as {unread[0]}; convert or move them"
        )
    if not images:
        raise ValueError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    others = {path.stem for path in images if path.suffix.lower() not in HEIF_SUFFIXES}
    return [path for path in images if path.suffix.lower() not in HEIF_SUFFIXES or path.stem not in others]


def read_image(path: Path) -> Array:
    """Gray, or red, green and blue, and upright."""
    if path.suffix.lower() in STACK_SUFFIXES:
        first, *others = tiff.read_pictures(path, range(min(tiff.count_pictures(path), 2)))
        if others:
            raise ValueError(f"{path} is a stack of several pictures; give that file, not its folder")
        return first
    if path.suffix.lower() in HEIF_SUFFIXES:
        return _read_heif(path)
    cv2, content = require("cv2"), np.fromfile(path, np.uint8)
    picture = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if content.size else None
    if picture is None:
        raise ValueError(f"cannot read {path}: it is damaged, or no image")
    return picture if picture.ndim == 2 else cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)


def _read_heif(path: Path) -> Array:
    with _opened(path) as image:
        if image is not None:
            with contextlib.suppress(OSError, ValueError, EOFError, RuntimeError):
                return np.asarray(image.convert("RGB"))
    raise ValueError(f"cannot read {path}: it is damaged, or no image")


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

    def __call__(self, number: int, picture: Array) -> Frame:
        def shown(part: Array) -> Array:
            part = part if part.dtype == np.uint8 else self._levels_of(picture).in_eight_bits(part)
            return part if picture.ndim == 3 else np.stack([part] * 3, axis=-1)

        return Frame(number, number, _gray(picture), lambda: shown(picture), lambda xy: shown(picture[*xy.T[::-1]]))

    def _levels_of(self, picture: Array) -> Levels:
        if (kind := picture.dtype.name) not in self._levels:
            self._levels[kind] = Levels.of([each for each in self._samples() if each.dtype.name == kind] or [picture])
        return self._levels[kind]

    def _samples(self) -> Iterator[Array]:
        for number in self._sampled:
            with contextlib.suppress(ValueError):  # a damaged picture counts only if it was asked for
                yield self._read(number)


def _gray(picture: Array) -> Array:
    if picture.ndim == 2:
        return picture
    if picture.dtype == np.uint8:
        return require("cv2").cvtColor(picture, require("cv2").COLOR_RGB2GRAY)
    return picture.mean(axis=2, dtype=np.float32)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Pillow's image, of which only the header is read so far; or `None` if Pillow cannot read that."""
    is_heif = path.suffix.lower() in HEIF_SUFFIXES
    opener = require("pillow_heif").HeifImageFile if is_heif else require("PIL.Image").open
    with contextlib.ExitStack() as stack:
        try:
            image = stack.enter_context(opener(path))
        except (OSError, ValueError, SyntaxError, require("PIL.Image").DecompressionBombError):
            image = None
        yield image


def _alpha(path: Path) -> Array | None:
    with _opened(path) as image:
        if image is None or not image.has_transparency_data:
            return None
        return np.asarray(require("PIL.ImageOps").exif_transpose(image).convert("RGBA").getchannel("A"))


def _exif(path: Path) -> Exif:
    with _opened(path) as image:
        return Exif() if image is None else Exif.of(image)


def _size(path: Path) -> tuple[int, int]:
    """Of the upright picture. A JPEG's header tells, and the rarer kinds are decoded."""
    with _opened(path) as image:
        if image is not None and image.format in ("JPEG", "MPO"):
            return image.size[:: -1 if Orientation.of_tag(image.getexif().get(_ORIENTATION, 1)).transposes else 1]
    height, width = read_image(path).shape[:2]
    return width, height
