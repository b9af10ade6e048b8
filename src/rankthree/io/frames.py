"""The pictures of a video or a folder, one at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
STACK_SUFFIXES = {".tif", ".tiff"}
VIDEO_SUFFIXES = {".3gp", ".flv", ".m2ts", ".mxf", ".ts", ".y4m"} | {
    ".avi",
    ".gif",
    ".m4v",
    ".mkv",
    ".mov",
    ".mp4",
    ".mpeg",
    ".mpg",
    ".mts",
    ".ogv",
    ".webm",
    ".wmv",
}

COMPLETE = 0.9  # of the length that a container states, which is only an estimate


class Frame(NamedTuple):
    label: int | str
    picture: Array  # 8-bit blue, green, red
    progress: float


def is_footage(path: Path) -> bool:
    return (path.is_dir() and path.suffix.lower() != ".zarr") or path.suffix.lower() in VIDEO_SUFFIXES | STACK_SUFFIXES


def frames(path: Path) -> Iterator[Frame]:
    path.stat()  # only files: OpenCV would take a missing one for a URL or a pattern
    if path.is_dir():
        return _as_eight_bits(_images(path))
    return _as_eight_bits(_pages(path)) if path.suffix.lower() in STACK_SUFFIXES else _video(path)


def in_natural_order(names: Iterable[str]) -> list[str]:
    from natsort import natsorted, ns

    return natsorted(sorted(names), alg=ns.IGNORECASE)


def _images(folder: Path) -> Iterator[Frame]:
    cv2 = require("cv2")
    names = [path.name for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES]
    names = in_natural_order(name for name in names if not name.startswith("."))
    if not names:
        raise ValueError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    for count, name in enumerate(names):
        path = folder / name
        if path.suffix.lower() in STACK_SUFFIXES and cv2.imcount(str(path)) > 1:
            raise ValueError(f"{path} is a stack of several pictures; give that file, not its folder")
        content = np.fromfile(path, np.uint8)
        picture = cv2.imdecode(content, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if content.size else None
        if picture is None:
            raise ValueError(f"cannot read {path}: it is damaged, or no image")
        yield Frame(name, picture, count / len(names))


def _pages(stack: Path) -> Iterator[Frame]:
    cv2 = require("cv2")
    total = max(cv2.imcount(str(stack)), 1)
    for page in range(total):
        found, pictures = cv2.imreadmulti(str(stack), page, 1, flags=cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
        if not found:
            raise ValueError(f"cannot read page {page + 1} of {stack}: it is damaged, or no image")
        yield Frame(page, pictures[0], page / total)


def _as_eight_bits(images: Iterator[Frame]) -> Iterator[Frame]:
    """Scientific cameras fill only a part of their range, so the first picture that is not blank sets it."""
    low = high = 0.0
    for label, picture, progress in images:
        if picture.dtype != np.uint8:
            low, high = (low, high) if high > low else np.nanpercentile(picture, [0.5, 99.5]).tolist()
            picture = np.nan_to_num(20 + 200 * (picture - low) / (high - low or 1)).clip(0, 255).astype(np.uint8)
        yield Frame(label, np.dstack([picture] * 3) if picture.ndim == 2 else picture, progress)


def _video(path: Path) -> Iterator[Frame]:
    cv2 = require("cv2")
    capture: Any = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        stated, count, seconds = capture.get(cv2.CAP_PROP_FRAME_COUNT), 0, 0.0
        while (picture := capture.read()[1]) is not None:
            seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield Frame(count, picture, min(count / stated, 1) if stated > 0 else 0.0)
            count += 1
        if not count:
            raise ValueError(f"cannot read {path}: it is damaged, or no video")
        if max(count, seconds * capture.get(cv2.CAP_PROP_FPS) + 1) < COMPLETE * stated - 1:
            raise ValueError(f"cannot read {path}: it breaks off after {count} of its {stated:.0f} frames")
    finally:
        capture.release()
