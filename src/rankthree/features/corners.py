"""New features, spread over the picture."""

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.pixels import ROW
from .._kernels.tracking import peaks
from .._kernels.tracking.patches import SIDE
from ..extras import require
from .arrays import counts_before
from .picture import Picture, finest_level_within, level_of

SEARCHED_PIXELS = 600_000  # at the most. Corners are sought in the finest level that has no more
MARGIN = SIDE // 2 + 2
LEAST_STRENGTH, OVER_NOISE = 0.25, 0.25  # in squared grey levels a pixel, and in the noise's variance
CELLS_PER_FEATURE, CELLS_PER_REGION = 14, 8  # the second along each side
FEWEST_CELLS = 2_000  # so that a small object has room for a few features


def spread_corners(picture: Picture, taken: Array, most: int) -> Array:
    """Shi–Tomasi corners, (N, 2), apart from each other and from those `taken`, in a picture with room for `most`.

    Those in the regions with the fewest features come first, and of these the strongest.
    """
    xy = _corners(picture)
    xy = xy[picture.contains(xy, MARGIN)]
    xy = np.vstack([taken, xy[picture.allows(xy)]])
    cell = max(np.sqrt(np.prod(picture.shape) / max(CELLS_PER_FEATURE * most, FEWEST_CELLS)), 2.0)
    cells = (xy / cell).astype(np.int64)
    is_kept = np.empty(len(xy), bool)
    peaks.keep_apart(cells, len(taken), np.zeros([int(side / cell) + 3 for side in picture.shape], bool), is_kept)
    is_kept[: len(taken)] = True
    regions = (cells[is_kept] // CELLS_PER_REGION) @ [1, picture.shape[1]]
    return xy[is_kept][len(taken) :][np.argsort(counts_before(regions)[len(taken) :], kind="stable")]


def find_peaks(layers: Array, least: float) -> Array:
    """Rows as in `_kernels.tracking.peaks`."""
    found = np.empty((layers.size // 16, peaks.PEAK_ITEMS))
    return found[: peaks.find_peaks(layers, least, found)]


def _corners(picture: Picture) -> Array:
    """The strongest first. Each lies between four pixels, so that its template needs no interpolation."""
    level = finest_level_within(picture.pyramid, SEARCHED_PIXELS)
    pixels = level_of(picture.pyramid, level)
    height, width = len(pixels) - 2 * peaks.CORNER_MARGIN, round_up(pixels.shape[1], ROW)
    if min(height, width) <= ROW:
        return np.zeros((0, 2))
    cv2 = require("cv2")
    pixels = cv2.copyMakeBorder(pixels, 0, 0, 0, width + ROW + 2 - pixels.shape[1], cv2.BORDER_REPLICATE)
    strength = np.empty((1, height, width), np.float32)
    peaks.corner_strength(pixels, np.zeros((3, width + ROW), np.float32), strength[0])
    found = find_peaks(strength, max(LEAST_STRENGTH, OVER_NOISE * picture.noise**2 / 4**level))
    xy = found[:, :2][np.argsort(-found[:, peaks.VALUE])]
    return np.floor((xy + peaks.CORNER_MARGIN) * 2**level) + 0.5
