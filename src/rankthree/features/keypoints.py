"""Blobs at any scale, each with a descriptor by which another picture's can be recognised (Lowe, 2004)."""

from typing import NamedTuple

import numpy as np

from .._kernels.matching import describe as kernels
from .._kernels.runtime.jit import Array
from .._kernels.tracking import peaks
from ..extras import require
from .arrays import counts_before
from .corners import find_peaks
from .picture import LEAST_SIDE, Picture, level_of, similarities

FIRST_BLUR, OWN_BLUR = 1.3, 0.7  # Gaussian widths in pixels: of an octave's first layer, and of a picture as it comes
LAYERS = 3  # in an octave
MOST_ENLARGEMENT = 2.0
LEAST_RESPONSE, LEAST_ROUNDNESS = 0.5, 0.08  # the first in grey levels
SPACING = 0.9  # of a descriptor's pixels, in a blob's widths
REGIONS = 6  # along each side. They take turns in the choice
LEVELS = 400.0  # to which a descriptor's items, which stay well under 1, are rounded


class Effort(NamedTuple):
    pixels: int  # to which the picture is scaled
    keypoints: int


class Keypoints(NamedTuple):
    """The dark blobs come first. Each can match only its own kind."""

    xy: Array
    axes: Array  # complex: the direction and the spacing of the pixels of each one's patch
    descriptors: Array  # uint8, with a norm of `LEVELS`
    dark: int

    def unit_descriptors(self, rows: slice) -> Array:
        vectors = self.descriptors[rows].astype(np.float32)
        vectors *= 1 / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1)[:, None]
        return vectors


def find_keypoints(picture: Picture, effort: Effort) -> Keypoints:
    blobs = _blobs(picture, effort.pixels)
    blobs = blobs[picture.contains(blobs[:, :2], np.maximum(3 * blobs[:, 2], 6))]
    blobs = _strongest(blobs[picture.allows(blobs[:, :2])], picture.shape, effort.keypoints)
    is_dark = blobs[:, 3] > 0
    blobs = np.vstack([blobs[is_dark], blobs[~is_dark]])
    warps = similarities(blobs[:, :2], SPACING * blobs[:, 2])
    descriptors = np.empty((len(blobs), kernels.LENGTH), np.float32)
    kernels.describe(picture.pyramid, warps, descriptors)
    rounded = require("cv2").convertScaleAbs(descriptors, alpha=LEVELS) if len(blobs) else descriptors.astype(np.uint8)
    axes = (warps[:, 0, 0] + 1j * warps[:, 1, 0]).astype(np.complex64)
    return Keypoints(blobs[:, :2].astype(np.float32), axes, rounded, int(is_dark.sum()))


def _blobs(picture: Picture, pixels: int) -> Array:
    """Rows of x, y, width and response: the peaks of differences of Gaussians."""
    cv2, found = require("cv2"), [np.zeros((0, 4))]
    level = int(np.sum(picture.pyramid.levels[:-1, 1:].prod(axis=1) > 3 * pixels))
    source = level_of(picture.pyramid, level).astype(np.float32)
    zoom = min((pixels / source.size) ** 0.5, MOST_ENLARGEMENT)
    octave = cv2.resize(source, None, fx=zoom, fy=zoom) if min(source.shape) >= LEAST_SIDE else source
    octave = _blurred(octave, max(FIRST_BLUR**2 - (OWN_BLUR * zoom) ** 2, 0.25))
    unit, origin = 2**level / zoom, 2**level * (0.5 / zoom - 0.5)
    while min(octave.shape) >= LEAST_SIDE:
        differences, octave = _differences(octave)
        rows = find_peaks(differences, LEAST_RESPONSE)
        rows = rows[rows[:, peaks.ROUNDNESS] > LEAST_ROUNDNESS]
        widths = FIRST_BLUR * 2 ** ((rows[:, peaks.LAYER] + 0.5) / LAYERS)
        found.append(np.column_stack([origin + unit * rows[:, : peaks.Y + 1], unit * widths, rows[:, peaks.VALUE]]))
        unit *= 2
    return np.vstack(found)


def _differences(octave: Array) -> tuple[Array, Array]:
    """Between the octave's layers, with one more at each end; and the next octave's first layer."""
    differences, layer = np.empty((LAYERS + 2, *octave.shape), np.float32), octave
    for number, difference in enumerate(differences):
        wider = _blurred(layer, FIRST_BLUR**2 * 4 ** (number / LAYERS) * (4 ** (1 / LAYERS) - 1))
        np.subtract(wider, layer, out=difference)
        layer = wider
        if number + 1 == LAYERS:
            octave = layer[::2, ::2].copy()
    return differences, octave


def _blurred(picture: Array, variance: float) -> Array:
    side = 2 * round(3 * variance**0.5) + 1
    return require("cv2").GaussianBlur(picture, (side, side), variance**0.5)


def _strongest(blobs: Array, shape: tuple[int, ...], most: int) -> Array:
    """A region's later blobs count for less, so that a bright tree does not take all."""
    blobs = blobs[np.argsort(-np.abs(blobs[:, 3]))]
    regions = (blobs[:, :2] * REGIONS // shape[::-1]).astype(np.int16) @ np.array([1, REGIONS], np.int16)
    merit = np.abs(blobs[:, 3]) / (counts_before(regions) + most / REGIONS**2)
    return blobs[np.argsort(-merit)[:most]]
