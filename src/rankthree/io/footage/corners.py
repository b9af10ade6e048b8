"""New features, spread over the picture."""

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require

QUALITY = 0.003  # of the best corner
CELLS_PER_FEATURE, CELLS_PER_REGION = 10, 5  # the second along each side


def spread_corners(picture: Array, taken: Array, allowed: Array, most: int) -> Array:
    """The pixels of Shi–Tomasi corners, (N, 2), apart from each other and from those `taken`.

    Those in the regions with the fewest features come first, and of these the strongest.
    """
    cv2, cell = require("cv2"), max(round((picture.size / most / CELLS_PER_FEATURE) ** 0.5), 4)
    strength, occupied = cv2.cornerMinEigenVal(picture, 5), np.zeros_like(picture)
    occupied[*taken[:, ::-1].round().astype(int).clip(0, np.subtract(picture.shape, 1)).T] = 1
    around = np.ones((cell | 1, cell | 1), np.uint8)
    is_peak = (strength == cv2.dilate(strength, around)) & (strength > QUALITY * strength.max())
    rows, columns = np.divmod(
        np.flatnonzero(is_peak & allowed & (cv2.dilate(occupied, around, iterations=2) == 0)), picture.shape[1]
    )
    corners = np.column_stack([columns, rows])[np.argsort(-strength[rows, columns], kind="stable")]
    regions = (np.vstack([taken, corners]) // (CELLS_PER_REGION * cell)) @ [1, picture.shape[1]]
    return corners[np.argsort(_counts_before(regions)[len(taken) :], kind="stable")]


def _counts_before(values: Array) -> Array:
    """For each, how many equal ones come before it."""
    order, counts = np.argsort(values, kind="stable"), np.empty(len(values), int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
