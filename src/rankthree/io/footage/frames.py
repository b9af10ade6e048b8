"""The pictures of a video, a stack or a folder, one at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from .exif import Exif

IMAGE_SUFFIXES = {".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
HEIF_SUFFIXES = {".heic", ".heif", ".hif"}
IMAGE_SUFFIXES |= HEIF_SUFFIXES
STACK_SUFFIXES = {".tif", ".tiff"}
VIDEO_SUFFIXES = {".3gp", ".avi", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
VIDEO_SUFFIXES |= {".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"}
SAMPLED_ROWS = 100  # of a deep picture, which tell its range


class Header(NamedTuple):
    """What is known of a frame without its pixels."""

    label: int | str
    size: tuple[int, int]
    time: float | None
    exif: Exif


class Frame(NamedTuple):
    label: int | str
    number: int  # its place in the whole footage
    gray: Array  # of any depth, as is
    color: Callable[[], Array]  # (H, W, 3) red, green and blue in 8 bits, as a viewer shows them. They cost more
    colors_at: Callable[[Array], Array]  # the same for some whole pixels, (N, 2)
    alpha: Callable[[], Array | None] = lambda: None  # (H, W) in 8 bits, if the file has any
    time: float | None = None
    exif: Exif = Exif()

    @property
    def header(self) -> Header:
        return Header(self.label, (self.gray.shape[1], len(self.gray)), self.time, self.exif)


class Footage(NamedTuple):
    """What a header says, and the frames that were asked for."""

    frames: Iterator[Frame]
    length: int  # in those frames; an estimate, and 0 if unknown
    aspect: float | None = None  # a pixel's width over its height, if that is not 1
    undecoded: Sequence[int] = ()  # the numbers of the frames that `frames` has had to skip so far


def chosen_frames(frames: slice | None, count: Callable[[], int]) -> slice:
    """Without negative bounds, which need the `count`."""
    if not isinstance(frames := slice(None) if frames is None else frames, slice):
        raise TypeError(f"frames must be a slice, such as slice(100, 400), not {frames!r}")
    if frames.step is not None and frames.step < 1:
        raise ValueError("frames must go forwards, by a step of 1 or more")
    return slice(*frames.indices(count())) if min(frames.start or 0, frames.stop or 0) < 0 else frames


class EightBits:
    """Gray for the tracker, stretched to the range that the pictures fill. That widens, since they may fade in."""

    def __init__(self) -> None:
        self.low, self.high = np.inf, -np.inf

    def __call__(self, picture: Array) -> Array:
        if picture.dtype == np.uint8:
            return picture
        stride = max(min(picture.shape) // SAMPLED_ROWS, 1)
        some = picture[::stride, ::stride]
        if len(some := some[np.isfinite(some)]):
            low, high = np.percentile(some.astype(np.float64), [0.5, 99.5])
            self.low, self.high = min(self.low, low), max(self.high, high)
        cv2, gain = require("cv2"), 200 / (self.high - self.low or 1)
        if picture.dtype == np.uint16:  # deep video, which has to be fast
            return cv2.addWeighted(picture, gain, picture, 0, 20 - gain * self.low, dtype=cv2.CV_8U)
        scaled = 20 + (picture - np.float32(self.low)) * np.float32(gain)
        return np.nan_to_num(scaled).clip(0, 255).astype(np.uint8)


def is_footage(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES | STACK_SUFFIXES
