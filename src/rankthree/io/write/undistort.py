"""Pictures as a centred pinhole would show them, which is the only lens that every trainer understands."""

import functools
from dataclasses import replace

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ...scene.lens import Lens
from ...scene.model import Model
from ...scene.tracks import Size

MOST_ZOOM, HALVINGS, EDGE_SAMPLES = 4.0, 12, 65
SLACK = 1e-6  # pixels, for rounding


class Undistortion:
    """The pinhole has the pictures' size. Its focal length is the lens's, or as much longer as leaves no pixel blank.

    Attributes:
        model: With the pinhole for a lens.
    """

    def __init__(self, model: Model) -> None:
        assert model.lens is not None and model.size is not None  # noqa: PT018
        self._lens, self._size = model.lens, model.size
        self._focals = np.broadcast_to(model.lens.focal, len(model.cameras))
        self._sources = functools.lru_cache(1)(self._compute_sources)
        known = set(self._focals[model.placed].tolist())
        self._zooms = {focal: _least_zoom(self._lens, focal, self._size) for focal in known}
        focals = np.array([focal * self._zooms.get(focal, np.nan) for focal in self._focals.tolist()])
        focal = focals if self._lens.zoom else focals[0]
        pinhole = replace(self._lens, focal=focal, center=_middle(self._size), distortion=(0, 0), model="pinhole")
        change = pinhole.K @ np.linalg.inv(np.where(np.isnan(self._lens.K), np.eye(3), self._lens.K))
        self.model = replace(model, lens=pinhole, cameras=change @ model.cameras)

    def __call__(self, picture: Array, frame: int) -> Array:
        lens = self._lens
        if lens.model != "fisheye" and not any(lens.distortion) and lens.center == _middle(self._size):
            return picture
        cv2, sources = require("cv2"), self._sources(float(self._focals[frame]))
        return cv2.remap(picture, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    def _compute_sources(self, focal: float) -> Array:
        offsets = np.moveaxis(np.indices(self._size), 0, -1).swapaxes(0, 1) - _middle(self._size)
        return _in_footage(offsets, self._lens, focal, self._zooms[focal]).astype(np.float32)


def _middle(size: Size) -> tuple[float, float]:
    return (size[0] - 1) / 2, (size[1] - 1) / 2


def _in_footage(offsets: Array, lens: Lens, focal: float, zoom: float) -> Array:
    """The pixels that show what the pinhole has at `offsets` from its middle."""
    return lens.distort(offsets / zoom + lens.center, focal)


def _least_zoom(lens: Lens, focal: float, size: Size) -> float:
    """At which the pinhole's whole outline lies within the footage."""
    along, ones = np.linspace(-1, 1, EDGE_SAMPLES), np.ones(EDGE_SAMPLES)
    half_outline = np.vstack([np.column_stack([along, ones]), np.column_stack([ones, along])]) * _middle(size)
    outline = np.vstack([half_outline, -half_outline])

    def is_filled(zoom: float) -> bool:
        pixels = _in_footage(outline, lens, focal, zoom)
        return bool(((pixels > -SLACK) & (pixels < np.add(size, SLACK - 1))).all())

    low, high = 1.0, MOST_ZOOM
    if is_filled(low):
        return low
    if not is_filled(high):
        center = "({:.5g}, {:.5g})".format(*lens.center)
        raise ValueError(f"the lens's centre, {center}, is too near the picture's edge to make a centred picture")
    for _ in range(HALVINGS):
        halfway = (low + high) / 2
        low, high = (low, halfway) if is_filled(halfway) else (halfway, high)
    return high
