"""Blobs at any scale: the peaks of differences of Gaussians (Lowe, 2004)."""

import functools
import math

import numpy as np

from .._kernels.matching.blur import blur
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros, round_up
from .._kernels.runtime.pixels import ROW
from .._kernels.tracking import peaks
from ..extras import require
from .corners import find_peaks
from .picture import LEAST_SIDE, Picture, finest_level_within, level_of

FIRST_BLUR, OWN_BLUR = 1.3, 0.7  # Gaussian widths in pixels: of an octave's first layer, and of a picture as it comes
LAYERS = 3  # in an octave. Their differences need two more
MOST_ENLARGEMENT = 2.0
LEAST_RESPONSE, LEAST_ROUNDNESS = 0.5, 0.08  # the first in grey levels
WIDTH, RESPONSE = 2, 3  # a blob's columns, after x and y. A dark one's response is positive


class BlobFinder:
    """It keeps its memory from one picture to the next, since fresh pages cost more than the filters do."""

    def __init__(self) -> None:
        self._memory = aligned_zeros((0,), np.float32)

    def __call__(self, picture: Picture, pixels: int) -> Array:
        """A row for each blob in a copy of the picture that has about so many pixels."""
        level = finest_level_within(picture.pyramid, 3 * pixels)
        source = level_of(picture.pyramid, level)
        zoom = min(math.sqrt(pixels / source.size), MOST_ENLARGEMENT)
        found = [np.zeros((0, 4))]
        if zoom * min(source.shape) < LEAST_SIDE:
            return found[0]
        octave = require("cv2").resize(source, None, fx=zoom, fy=zoom)
        missing = max(FIRST_BLUR**2 - (OWN_BLUR * zoom) ** 2, 0.25)
        unit, origin = 2**level / zoom, 2**level * (0.5 / zoom - 0.5)
        while min(octave.shape) >= LEAST_SIDE:
            differences, octave = self._differences(octave, missing)
            rows = find_peaks(differences, LEAST_RESPONSE)
            rows = rows[rows[:, peaks.ROUNDNESS] > LEAST_ROUNDNESS]
            widths = FIRST_BLUR * 2 ** ((rows[:, peaks.LAYER] + 0.5) / LAYERS)
            found.append(np.column_stack([origin + unit * rows[:, :2], unit * widths, rows[:, peaks.VALUE]]))
            unit, missing = 2 * unit, 0.0
        return np.vstack(found)

    def _differences(self, octave: Array, missing: float) -> tuple[Array, Array]:
        """Between an octave's layers, whose first lacks a blur of that variance; and the next octave's first layer."""
        height, width = octave.shape
        planes = self._planes((LAYERS + 4, height, round_up(width, ROW)))
        layer, wider, differences = planes[0], planes[1], planes[2:]
        line = aligned_zeros((1, planes.shape[2] + 2 * ROW), np.float32)
        layer[:, :width], layer[:, width:] = octave, octave[:, -1:]
        if missing:
            blur(layer, _gaussian(missing), line, wider, differences[0])
            layer, wider = wider, layer
        for number, difference in enumerate(differences):
            variance = FIRST_BLUR**2 * 4 ** (number / LAYERS) * (4 ** (1 / LAYERS) - 1)
            blur(layer, _gaussian(variance), line, wider, difference)
            layer, wider = wider, layer
            if number + 1 == LAYERS:
                octave = layer[::2, :width:2].copy()
        return differences, octave

    def _planes(self, shape: tuple[int, int, int]) -> Array:
        if len(self._memory) < math.prod(shape):
            self._memory = aligned_zeros((math.prod(shape),), np.float32)
        return self._memory[: math.prod(shape)].reshape(shape)


@functools.lru_cache(16)
def _gaussian(variance: float) -> Array:
    """From the middle outwards."""
    weights = np.exp(-(np.arange(round(3 * math.sqrt(variance)) + 1) ** 2) / (2 * variance))
    return (weights / (2 * weights.sum() - 1)).astype(np.float32)
