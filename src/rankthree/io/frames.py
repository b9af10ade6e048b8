"""The pictures of a video or a folder, one at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._kernels.jit import Array
from ..extras import require

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".avi", ".gif", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"}

COMPLETE = 0.9  # of the length that a container states, which is only an estimate


class Frame(NamedTuple):
    label: int | str
    picture: Array  # 8-bit blue, green, red
    progress: float


def is_footage(path: Path) -> bool:
    return (path.is_dir() and path.suffix.lower() != ".zarr") or path.suffix.lower() in VIDEO_SUFFIXES


def frames(path: Path) -> Iterator[Frame]:
    path.stat()  # only files: OpenCV would take a missing one for a URL or a pattern
    return _images(path) if path.is_dir() else _video(path)


def _images(folder: Path) -> Iterator[Frame]:
    from natsort import natsorted, ns

    cv2 = require("cv2")
    names = [path.name for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES]
    names = natsorted(sorted(name for name in names if not name.startswith(".")), alg=ns.IGNORECASE)
    if not names:
        raise ValueError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    gain = None
    for count, name in enumerate(names):
        content = np.fromfile(folder / name, np.uint8)
        picture = cv2.imdecode(content, cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH) if content.size else None
        if picture is None:
            raise ValueError(f"cannot read {folder / name}: it is damaged, or no image")
        if picture.dtype != np.uint8:  # scientific cameras fill only a part of their 16 bits
            gain = gain or 230 / (float(picture.max()) or 1)
            picture = cv2.convertScaleAbs(picture, alpha=gain)
        yield Frame(name, picture, count / len(names))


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
