"""Pictures as a centred pinhole with a global shutter would show them: the only camera that every trainer knows."""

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
GRID, DEPTH_SAMPLES = 17, 2_000  # pixels along each side at which a shutter's shift is found; points


class Undistortion:
    """Each pinhole has its pictures' size. Its focal length is the lens's, or as much longer as leaves no pixel blank.

    Attributes:
        model: With the pinholes for lenses.
    """

    def __init__(self, model: Model) -> None:
        assert model.lens is not None and model.lens_of_frame is not None  # noqa: PT018
        self._model, placed = model, np.flatnonzero(model.placed).tolist()
        self._sources = functools.lru_cache(1)(_sources)
        margin = max(np.abs(_shutter_shifts(model, frame, 3)).max() for frame in placed) if model.lens.readout else 0.0
        zoom_of = functools.cache(functools.partial(_least_zoom, margin=margin))
        self._zooms, focals, cameras = {}, np.full(len(model.cameras), np.nan), model.cameras.copy()
        for frame in placed:
            lens, focal, size = _format(model, frame)
            self._zooms[frame] = zoom_of(lens, focal, size)
            focals[frame] = focal * self._zooms[frame]
            own = model.lens_at(frame)
            cameras[frame] = _pinhole(own, focals[frame], size).K @ np.linalg.solve(own.K, cameras[frame])
        firsts = [int(np.argmax(model.placed & (model.lens_of_frame == number))) for number in range(len(model.lenses))]
        pinhole, *more = (
            _pinhole(lens, focals if lens.zoom else focals[first], _format(model, first)[2])
            for lens, first in zip(model.lenses, firsts, strict=True)
        )
        self.model = replace(model, lens=pinhole, more_lenses=tuple(more), cameras=cameras)

    def __call__(self, picture: Array, frame: int) -> Array:
        lens, focal, size = _format(self._model, frame)
        if (
            lens.model in (None, "pinhole")
            and not (any(lens.distortion) or lens.readout)
            and lens.center == _middle(size)
        ):
            return picture
        cv2, sources = require("cv2"), self._sources(lens, focal, size, self._zooms[frame])
        if lens.readout:
            in_grid = (sources * (GRID - 1) / np.subtract(size, 1)).astype(np.float32)
            shifts = _shutter_shifts(self._model, frame, GRID).astype(np.float32)
            sources = sources + cv2.remap(shifts, in_grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.remap(picture, sources, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _format(model: Model, frame: int) -> tuple[Lens, float, Size]:
    """The lens is the model's own object, so that it can be a key."""
    size = model.size_at(frame)
    assert size is not None and model.lens_of_frame is not None  # noqa: PT018
    lens = model.lenses[model.lens_of_frame[frame]]
    return lens, float(lens.focal[frame] if lens.zoom else lens.focal), size


def _pinhole(lens: Lens, focal: Array | float, size: Size) -> Lens:
    return replace(lens, focal=focal, center=_middle(size), distortion=(0, 0), model="pinhole", readout=0.0)


def _middle(size: Size) -> tuple[float, float]:
    return (size[0] - 1) / 2, (size[1] - 1) / 2


def _sources(lens: Lens, focal: float, size: Size, zoom: float) -> Array:
    offsets = np.moveaxis(np.indices(size), 0, -1).swapaxes(0, 1) - _middle(size)
    return _in_footage(offsets, lens, focal, zoom).astype(np.float32)


def _in_footage(offsets: Array, lens: Lens, focal: float, zoom: float) -> Array:
    """The pixels that show what the pinhole has at `offsets` from its middle."""
    return lens.distort(offsets / zoom + lens.center, focal)


def _shutter_shifts(model: Model, frame: int, count: int) -> Array:
    """(count, count, 2) over the picture: how far a rolling shutter moves what lies at the frame's typical depth."""
    assert model.rotations is not None
    size, camera = _format(model, frame)[2], model.cameras[frame]
    some = model.points[model.used][:: model.used.sum() // DEPTH_SAMPLES + 1] @ camera[:, :3].T + camera[:, 3]
    is_shown = ((some[:, :2] > 0) & (some[:, :2] < some[:, 2:] * size)).all(axis=1)
    depth = np.median(some[is_shown, 2]) if is_shown.any() else 1e6 * np.abs(some[:, 2]).max()
    pixels = np.stack(np.meshgrid(*(np.linspace(0, side - 1, count) for side in size)), axis=-1).reshape(-1, 2)
    rays = model.lens_at(frame).unproject(pixels)
    center = -np.linalg.solve(camera[:, :3], camera[:, 3])
    grid = replace(model, points=center + depth * rays / rays[:, 2:] @ model.rotations[frame])
    shifts = grid.pixels(np.full(len(pixels), frame), np.arange(len(pixels))) - pixels
    return np.nan_to_num(shifts).reshape(count, count, 2)


def _least_zoom(lens: Lens, focal: float, size: Size, margin: float) -> float:
    """At which the pinhole's whole outline lies within the footage, by that `margin`."""
    along, ones = np.linspace(-1, 1, EDGE_SAMPLES), np.ones(EDGE_SAMPLES)
    half_outline = np.vstack([np.column_stack([along, ones]), np.column_stack([ones, along])]) * _middle(size)
    outline = np.vstack([half_outline, -half_outline])

    def is_filled(zoom: float) -> bool:
        pixels = _in_footage(outline, lens, focal, zoom)
        return bool(((pixels > margin - SLACK) & (pixels < np.add(size, SLACK - 1 - margin))).all())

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
