"""Which way is down in a model, from how people hold cameras and from the ground."""

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.model import Model

LEAST_PAN = 0.01  # the variance of the cameras' x axes, of a pan through some 20°
PITCHES = np.radians(np.arange(-20, 70.1, 0.25))  # downwards. Beyond, a look at the ground is like one at a wall
LEAST_ADVANCE = 0.5  # the share of a path that must not go sideways, if its slope is to count
GROUND_SHARE, GROUND_THINNESS, MOST_POINTS = 1 / 3, 0.5, 2_000


def upright(model: Model) -> Array:
    """Rows that point right, down and away."""
    if model.rotations is None:
        return np.eye(3)
    rotations = model.rotations[model.placed]
    down = _down_from_pan(rotations, has_perspective=model.lens is not None)
    if down is None:
        down = _down_without_pan(model, rotations)
    # The first camera's x axis, unless that is itself upright.
    right = rotations[0, 0] if abs(rotations[0, 0] @ down) < 0.9 else rotations[0, 1]
    away = _unit(np.cross(right, down))
    return np.array([np.cross(down, away), down, away])


def _down_from_pan(rotations: Array, has_perspective: bool) -> Array | None:
    """People hold a camera's x axis level, so as they pan, it sweeps out the horizon."""
    variances, axes = np.linalg.eigh(rotations[:, 0].T @ rotations[:, 0] / len(rotations))
    if variances[1] < max(LEAST_PAN, 4 * variances[0]):
        return None
    _, below, ahead = rotations.mean(axis=0)
    # `ahead` decides for a camera that looks straight down. Without perspective it could as well be behind.
    return axes[:, 0] if axes[:, 0] @ (below + 0.2 * has_perspective * ahead) > 0 else -axes[:, 0]


def _down_without_pan(model: Model, rotations: Array) -> Array:
    """The x axis leaves the pitch open. The ground tells it, or else a level path, or else it is taken as zero."""
    below = _unit(rotations[:, 1].mean(axis=0) + 1e-9)
    if model.centers is None or model.model == "tripod":
        return below
    ahead = _unit(np.cross(rotations[:, 0].mean(axis=0) + 1e-9, below))
    centers = model.centers[model.placed]
    side_view = np.column_stack([below, ahead])
    pitch = _pitch_of_ground((model.points[model.used] - centers.mean(axis=0)) @ side_view)
    if pitch is None:
        pitch = _pitch_of_path(centers - centers.mean(axis=0), side_view)
    return np.cos(pitch) * below + np.sin(pitch) * ahead


def _pitch_of_ground(points: Array) -> float | None:
    """At which many of the points, (N, 2) below and ahead of the cameras, lie in a thin layer underneath."""
    points = points[:: len(points) // MOST_POINTS + 1]
    drops = np.sort(points @ [np.cos(PITCHES), np.sin(PITCHES)], axis=0)
    count = max(int(GROUND_SHARE * len(points)), 1)
    tops, bottoms = drops[:-count], drops[count:]
    thickness = np.where(tops > 0, bottoms - tops, np.inf).min(axis=0, initial=np.inf)
    best, finite = thickness.argmin(), thickness[np.isfinite(thickness)]
    is_clear = 0 < best < len(PITCHES) - 1 and thickness[best] < GROUND_THINNESS * np.median(finite)
    return float(PITCHES[best]) if is_clear else None


def _pitch_of_path(offsets: Array, side_view: Array) -> float:
    """At which the cameras' path is level; 0 if it mostly goes sideways, up or down."""
    _, (length, _), ((down, forward), _) = np.linalg.svd(offsets @ side_view, full_matrices=False)
    pitch = np.arctan2(-down * np.sign(forward), abs(forward))
    is_telling = length > LEAST_ADVANCE * np.linalg.norm(offsets) and PITCHES[0] <= pitch <= PITCHES[-1]
    return float(pitch) if is_telling and forward else 0.0


def _unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
