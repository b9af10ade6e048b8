"""The pictures of a video, a stack or a folder, one at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array

IMAGE_SUFFIXES = {".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
STACK_SUFFIXES = {".tif", ".tiff"}
VIDEO_SUFFIXES = {".3gp", ".avi", ".dv", ".flv", ".gif", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
VIDEO_SUFFIXES |= {".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"}


class Frame(NamedTuple):
    label: int | str
    gray: Array  # of any depth, as is
    color: Callable[[], Array]  # (H, W, 3) red, green and blue in 8 bits, as a viewer shows them. They cost more
    alpha: Callable[[], Array | None] = lambda: None  # (H, W) in 8 bits, if the file has any
    time: float | None = None


class Footage(NamedTuple):
    """What a header says, and the frames that were asked for."""

    frames: Iterator[Frame]
    length: int  # in those frames; an estimate, and 0 if unknown
    aspect: float | None = None  # a pixel's width over its height, if that is not 1
    focal_guess: float | None = None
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
        if len(some := (some := picture[::4, ::4])[np.isfinite(some)]):
            low, high = np.percentile(some.astype(np.float64), [0.5, 99.5])
            self.low, self.high = min(self.low, low), max(self.high, high)
        scaled = 20 + (picture - np.float32(self.low)) * np.float32(200 / (self.high - self.low or 1))
        return np.nan_to_num(scaled).clip(0, 255).astype(np.uint8)


def is_footage(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in VIDEO_SUFFIXES | STACK_SUFFIXES
