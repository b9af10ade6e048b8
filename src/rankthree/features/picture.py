"""A frame as features are sought in it: a pyramid of bounded size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking.patches import SIDE, Pyramid
from ..extras import require

MOST_SIDE = 1_600  # pixels of the finest level. Larger footage is seldom sharp to the pixel
LEAST_SIDE = 20  # of the coarsest
SMOOTHING = 0.6  # pixels. It takes out aliasing and noise, which no other view repeats
NOISE_SAMPLES = 50  # along the longer side
MEDIAN_DIFFERENCE, MOST_NOISE = 6 * 0.6745, 10.0  # under a noise of 1; and grey levels, beyond which it is speckle


class Picture(NamedTuple):
    """Positions are in the pixels of the pyramid's finest level, unless they are said to be the footage's."""

    pyramid: Pyramid
    reduction: int  # the footage's pixels along one of ours
    contrast: float  # the standard deviation of the coarsest level
    noise: float  # that of a pixel, before the smoothing
    allowed: Array | None  # where a whole patch lies within the mask
    colors_in_footage: Callable[[Array], Array]  # from (N, 2) whole pixels

    @classmethod
    def of(cls, gray: Array, mask: Array | None, colors_in_footage: Callable[[Array], Array]) -> "Picture":
        """From 8 bits, and booleans of the same shape."""
        cv2, reduction = require("cv2"), 1
        allowed = None if mask is None else 255 * mask.astype(np.uint8)
        while max(gray.shape) > MOST_SIDE and min(gray.shape) > 2 * LEAST_SIDE:
            gray = _halved(gray)
            allowed = None if allowed is None else _halved(allowed)
            reduction *= 2
        pyramid = _pyramid_of(gray)
        if allowed is not None:
            allowed = cv2.erode(allowed, np.ones((SIDE + 1, SIDE + 1), np.uint8)) == 255
        contrast = cv2.meanStdDev(level_of(pyramid, -1))[1].item()
        return cls(pyramid, reduction, max(contrast, 1.0), _noise(gray), allowed, colors_in_footage)

    @property
    def shape(self) -> tuple[int, ...]:
        return level_of(self.pyramid, 0).shape

    def contains(self, xy: Array, margin: Array | float = 0.0) -> Array:
        (height, width), (x, y) = self.shape, xy.T
        return (x >= margin) & (x < width - 1 - margin) & (y >= margin) & (y < height - 1 - margin)

    def allows(self, xy: Array) -> Array:
        """For positions that it contains."""
        return np.ones(len(xy), bool) if self.allowed is None else self.allowed[*xy[:, ::-1].astype(int).T]

    def colors(self, xy: Array) -> Array:
        if not len(xy):
            return np.zeros((0, 3), np.uint8)
        return self.colors_in_footage(in_footage(xy, self.reduction).astype(int))


def in_footage(xy: Array, reduction: Array | int) -> Array:
    return (xy + 0.5) * reduction - 0.5


def level_of(pyramid: Pyramid, level: int) -> Array:
    start, height, width = pyramid.levels[level].tolist()
    return pyramid.pixels[start : start + height * width].reshape(height, width)


def finest_level_within(pyramid: Pyramid, pixels: int) -> int:
    """Or else the coarsest."""
    return int(np.sum(pyramid.levels[:-1, 1:].prod(axis=1) > pixels))


def similarities(xy: Array, axes: Array | float) -> Array:
    """Warps to those centres, from each patch's x axis as a complex number."""
    warps, axes = np.empty((len(xy), 2, 3)), np.asarray(axes)
    warps[:, 0, 0] = warps[:, 1, 1] = axes.real
    warps[:, 1, 0], warps[:, 0, 1] = axes.imag, -axes.imag
    warps[:, :, 2] = xy
    return warps


def _halved(picture: Array) -> Array:
    cv2, (height, width) = require("cv2"), (side // 2 for side in picture.shape)
    return cv2.resize(picture[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def _noise(gray: Array) -> float:
    """By second differences both ways, which edges and gradients hardly affect (Immerkær, 1996)."""
    if min(gray.shape) < 3:
        return 0.0
    stride = max(gray.shape) // NOISE_SAMPLES + 1
    windows = np.lib.stride_tricks.sliding_window_view(gray, (3, 3))[::stride, ::stride]
    differences = np.abs(np.einsum("yxij,ij->yx", windows, np.outer([1, -2, 1], [1, -2, 1]))).ravel()
    middle = len(differences) // 2
    return min(float(np.partition(differences, middle)[middle]) / MEDIAN_DIFFERENCE, MOST_NOISE)


def _pyramid_of(gray: Array) -> Pyramid:
    cv2, (height, width) = require("cv2"), gray.shape
    levels = [(0, height, width)]
    size = height * width
    while min(height, width) >= 2 * LEAST_SIDE:
        height, width = (height + 1) // 2, (width + 1) // 2
        levels.append((size, height, width))
        size += height * width
    pyramid = Pyramid(np.empty(size, np.uint8), np.array(levels, np.int64))
    cv2.GaussianBlur(gray, (3, 3), SMOOTHING, dst=level_of(pyramid, 0))
    for level in range(1, len(levels)):
        cv2.pyrDown(level_of(pyramid, level - 1), dst=level_of(pyramid, level))
    return pyramid
