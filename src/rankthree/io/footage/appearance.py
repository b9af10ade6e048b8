"""From pixels as a file stores them to the picture that a viewer shows: its orientation and its levels."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array

LEAST_FILLED = 1 / 16  # of a type's range. Pictures that stay under it, as 12 bits in 16 do, would look black


class Orientation(NamedTuple):
    """The steps that bring a picture upright, in their order."""

    transposes: bool = False
    flips_x: bool = False
    flips_y: bool = False

    @classmethod
    def of_tag(cls, tag: int) -> "Orientation":
        """From that of TIFF and EXIF."""
        return cls(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))

    @classmethod
    def of_matrix(cls, matrix: Array) -> "Orientation":
        """From a video's display matrix, which takes (x, y) to (ax + cy, bx + dy). It is rounded to quarter turns."""
        (a, b), (c, d) = matrix[:2, :2].tolist()
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def upright(self, picture: Array) -> Array:
        picture = picture.swapaxes(0, 1) if self.transposes else picture
        return picture[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1]

    def stored(self, xy: Array, shape: tuple[int, ...]) -> Array:
        """Where the file has some pixels, (N, 2), of an upright picture of that shape."""
        xy = np.where([self.flips_x, self.flips_y], np.subtract(shape[::-1], 1) - xy, xy)
        return xy[:, ::-1] if self.transposes else xy


class Levels(NamedTuple):
    """The values that are black and white, in every frame alike."""

    black: float
    white: float

    @classmethod
    def of(cls, samples: Iterable[Array]) -> "Levels":
        """The range of the pictures' type. Measurements that do not fill it, or exceed it, get their own range."""
        values = np.concatenate([picture[::4, ::4].ravel() for picture in samples])
        white = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1.0
        if not len(values := values[np.isfinite(values)]):
            return cls(0.0, white)
        low, high = np.percentile(values.astype(np.float64), [0.1, 99.9])
        return cls(0.0, white) if low >= 0 and LEAST_FILLED * white < high <= white else cls(low, high)

    def in_eight_bits(self, picture: Array) -> Array:
        scaled = (picture - np.float32(self.black)) * np.float32(255 / (self.white - self.black or 1))
        return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)
