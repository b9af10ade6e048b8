"""A picture's best blobs, each with a descriptor by which it can be recognised in another."""

from typing import NamedTuple

import numpy as np

from .._kernels.matching import describe as kernels
from .._kernels.runtime.jit import Array
from ..extras import require
from .arrays import counts_before
from .blobs import RESPONSE, WIDTH
from .neighbours import largest_products
from .picture import Picture, similarities

SPACING = 0.9  # of a descriptor's pixels, in a blob's widths
LEAST_MARGIN = 6  # pixels
REGIONS = 6  # along each side. They take turns in the choice
LEVELS = 400.0  # to which a descriptor's items, which stay well under 1, are rounded


class Keypoints(NamedTuple):
    """The dark blobs come first. Each can match only its own kind."""

    xy: Array
    axes: Array  # complex: the direction and the spacing of the pixels of each one's patch
    descriptors: Array  # uint8, with a norm of `LEVELS`
    dark: int
    twins: Array  # each one's product with the descriptor most like it in the same picture

    @property
    def kinds(self) -> tuple[slice, slice]:
        return slice(0, self.dark), slice(self.dark, None)

    def unit_descriptors(self, rows: slice) -> Array:
        vectors = self.descriptors[rows].astype(np.float32)
        vectors *= 1 / np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + 1)[:, None]
        return vectors


def keypoints_of(picture: Picture, blobs: Array, most: int) -> Keypoints:
    blobs = blobs[picture.contains(blobs[:, :2], np.maximum(3 * blobs[:, WIDTH], LEAST_MARGIN))]
    blobs = _strongest(blobs[picture.allows(blobs[:, :2])], picture.shape, most)
    dark = np.count_nonzero(blobs[:, RESPONSE] > 0)
    blobs = blobs[np.argsort(blobs[:, RESPONSE] <= 0, kind="stable")]
    warps = similarities(blobs[:, :2], SPACING * blobs[:, WIDTH])
    descriptors = np.empty((len(blobs), kernels.LENGTH), np.float32)
    kernels.describe(picture.pyramid, warps, descriptors)
    rounded = require("cv2").convertScaleAbs(descriptors, alpha=LEVELS) if len(blobs) else descriptors.astype(np.uint8)
    axes = (warps[:, 0, 0] + 1j * warps[:, 1, 0]).astype(np.complex64)
    twins = np.concatenate([largest_products(kind, kind).second for kind in np.split(descriptors, [dark])])
    return Keypoints(blobs[:, :2].astype(np.float32), axes, rounded, int(dark), twins)


def _strongest(blobs: Array, shape: tuple[int, ...], most: int) -> Array:
    """A region's later blobs count for less, so that a bright tree does not take all."""
    blobs = blobs[np.argsort(-np.abs(blobs[:, RESPONSE]))]
    regions = (blobs[:, :2] * REGIONS // shape[::-1]).astype(np.int16) @ np.array([1, REGIONS], np.int16)
    merit = np.abs(blobs[:, RESPONSE]) / (counts_before(regions) + most / REGIONS**2)
    return blobs[np.argsort(-merit)[:most]]
