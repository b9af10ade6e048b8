"""What the page and the picture both show."""

import numpy as np

from ..._kernels.runtime.jit import Array
from ...pipeline.reconstruction import Reconstruction

INK, ACCENT, COLOR_SCALE = "#1d3557", "#e76f51", "viridis"
PATH_DISTANCE = 2.0  # in the scene's radius


def camera_path(model: Reconstruction) -> Array | None:
    """The direction that each frame looks from. Distance is not known, so it only follows the scale."""
    if model.rotations is None or model.scales is None:
        return None
    radius = np.percentile(np.linalg.norm(model.points[model.used], axis=1), 90)
    return -PATH_DISTANCE * radius * model.rotations[:, 2] * (model.scales.max() / model.scales[:, None])


def frame_axis(model: Reconstruction) -> Array:
    return model.frame_ids if model.frame_ids.dtype.kind in "iuf" else np.arange(len(model.frame_ids))


def residual_range(model: Reconstruction) -> tuple[float, float]:
    """For the colour scale: a few poor tracks must not flatten it."""
    low, high = np.percentile(model.track_rms[model.used], [1, 99])
    return float(low), float(high)


def caption(model: Reconstruction) -> str:
    return "  ·  ".join(f"{name}: {value}" for name, value in model.summary().items() if name != "dropped")
