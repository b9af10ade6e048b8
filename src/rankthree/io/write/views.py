"""What the page and the picture both show."""

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.model import Model

INK, ACCENT, COLOR_SCALE = "#1d3557", "#e76f51", "viridis"
PATH_DISTANCE = 2.0  # in the scene's radius


_DETAILS = "dropped", "rejected", "not placed", "center", "distortion"


def camera_path(model: Model) -> Array | None:
    """Each frame's position. Without perspective the distance is not known, so it only follows the scale."""
    if model.lens or model.rotations is None or model.scales is None:
        return model.centers
    radius = np.percentile(np.linalg.norm(model.points[model.used], axis=1), 90)
    return -PATH_DISTANCE * radius * model.rotations[:, 2] * (np.nanmax(model.scales) / model.scales[:, None])


def frame_axis(model: Model) -> Array:
    return model.frame_ids if model.frame_ids.dtype.kind in "iuf" else np.arange(len(model.frame_ids))


def residual_range(model: Model) -> tuple[float, float]:
    """For the colour scale: a few poor tracks must not flatten it."""
    low, high = np.percentile(model.track_rms[model.used], [1, 99])
    return float(low), float(high)


def caption(model: Model) -> str:
    return "  ·  ".join(f"{name}: {value}" for name, value in model.summary().items() if name not in _DETAILS)
