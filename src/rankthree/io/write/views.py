"""What the page, the picture and the other views share."""

from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.model import Model

INK, ACCENT, COLOR_SCALE = "#1d3557", "#e76f51", "viridis"
PATH_DISTANCE, FRUSTUM_DEPTH = 2.0, 0.12  # in the scene's radius, and in that of the scene with its cameras
PLAIN_CORNERS = 0.3 * np.array([[-1, -0.75], [1, -0.75], [1, 0.75], [-1, 0.75]])  # of a camera without perspective

_VIRIDIS = np.array([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]])
_DETAILS = "dropped", "rejected", "center", "other bodies", "other pieces", "turn uncertainty", "lenses", "readout"


class Bounds(NamedTuple):
    """Of most of the points, so that a few strays move nothing."""

    middle: Array
    radius: float

    @classmethod
    def of(cls, model: Model) -> "Bounds":
        points = model.points[model.used]
        middle = np.median(points, axis=0)
        return cls(middle, float(np.percentile(np.linalg.norm(points - middle, axis=1), 90)) or 1.0)


def camera_path(model: Model) -> Array | None:
    """Each frame's position. Without perspective the distance is not known, so it only follows the scale."""
    if model.lens or model.rotations is None or model.scales is None:
        return model.centers
    middle, radius = Bounds.of(model)
    return middle - PATH_DISTANCE * radius * model.rotations[:, 2] * (np.nanmax(model.scales) / model.scales[:, None])


def reach(model: Model) -> float:
    """The radius about the scene's middle that holds the cameras too."""
    (middle, radius), path = Bounds.of(model), camera_path(model)
    return radius if path is None else max(radius, float(np.nanmax(np.linalg.norm(path - middle, axis=1))))


def picture_box(model: Model, frame: int | None = None) -> Array:
    """The least and the largest pixel, (2, 2): the picture's corners if they are known, and else a guess.

    It is that of the first placed frame, unless another is asked for.
    """
    if size := model.size_at(int(model.placed.argmax()) if frame is None else frame):
        return np.array([[0.0, 0.0], size]) - 0.5
    if model.lens:
        center = np.array(model.lens.center)
        half = center + 0.5 if (center > 0).all() else np.full(2, np.nanmedian(model.lens.focal) / 2)
        return np.array([center - half, center + half])
    middle, radius = Bounds.of(model)
    cameras = model.cameras[model.placed, :2]
    middles, halves = cameras @ [*middle, 1], 1.6 * radius * np.linalg.norm(cameras[..., :3], axis=2)
    return np.array([(middles - halves).min(axis=0), (middles + halves).max(axis=0)])


def frusta(model: Model) -> Array | None:
    """(F, 5, 3): each camera's position and the corners of its picture, clockwise from the top left."""
    if (path := camera_path(model)) is None or model.rotations is None:
        return None
    rays = np.column_stack([PLAIN_CORNERS, np.ones(4)])
    if model.lens:
        low, high = picture_box(model)
        if np.ndim(model.size) == 2:
            high = model.size[:, None] - 0.5
        corners = low + (high - low) * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        corners = np.concatenate([corners, np.ones_like(corners[..., :1])], axis=-1)
        rays = corners @ np.linalg.inv(np.where(model.placed[:, None, None], matrices_of(model), np.eye(3))).mT
    corners = path[:, None] + FRUSTUM_DEPTH * reach(model) * rays @ model.rotations
    return np.concatenate([path[:, None], corners], axis=1)


def matrices_of(model: Model) -> Array:
    """Each frame's K, (F, 3, 3), for a model with perspective."""
    assert model.rotations is not None
    return model.cameras[..., :3] @ model.rotations.mT


def some_frames(model: Model, count: int) -> Array:
    """Placed ones, evenly spread."""
    placed = np.flatnonzero(model.placed)
    return placed[np.unique(np.linspace(0, len(placed) - 1, count).round().astype(int))]


def frame_axis(model: Model) -> Array:
    return model.frame_ids if model.frame_ids.dtype.kind in "iuf" else np.arange(len(model.frame_ids))


def residual_range(model: Model) -> tuple[float, float]:
    """For the colour scale: a few poor tracks must not flatten it."""
    low, high = np.percentile(model.track_rms[model.used], [1, 99])
    return float(low), float(high)


def residual_colors(model: Model, scale: Array = _VIRIDIS) -> Array:
    """Red, green and blue for each used point."""
    stops = np.linspace(*residual_range(model), len(scale))
    levels = [np.interp(model.track_rms[model.used], stops, level) for level in scale.T]
    return np.column_stack(levels).astype(np.uint8)


def point_colors(model: Model) -> Array:
    """The footage's if there are any."""
    return residual_colors(model) if model.colors is None else model.colors[model.used].astype(np.uint8)


def caption(model: Model) -> str:
    return "  ·  ".join(f"{name}: {value}" for name, value in model.summary().items() if name not in _DETAILS)
