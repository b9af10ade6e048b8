"""Scenes with known truth, for demonstrations, tests and benchmarks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._kernels.jit import Array

IMAGE_CENTER = 320.0, 240.0


@dataclass(frozen=True, eq=False)
class Scene:
    """Tracks `xy`, (F, P, 2), and the truth behind them, in a `Reconstruction`'s axes and unit."""

    xy: Array
    points: Array
    rotations: Array
    scales: Array


def scene(
    frames: int = 50,
    points: int = 200,
    *,
    turn: float = 30.0,
    depth: float = 1.0,
    zoom: float = 0.0,
    noise: float = 0.5,
    drift: float = 0.0,
    seed: int = 0,
    dtype: Any = np.float64,
) -> Scene:
    """A box of random points, 400 px wide, filmed by a hand-held camera that turns by `turn` degrees.

    `depth` is the box's thickness over its width, and `zoom` the relative growth in scale. `noise` is
    independent and `drift` a random walk's step, both in pixels.
    """
    rng = np.random.default_rng(seed)
    cloud = rng.uniform(-200, 200, (points, 3)) * (1, 1, depth)
    time = np.linspace(0, 1, frames)
    wobble = np.radians(min(turn, 30)) * np.sin(2 * np.pi * time)
    rotations = _about(2, 0.1 * wobble) @ _about(0, 0.15 * wobble) @ _about(1, np.radians(turn) * time)
    return film(cloud, rotations, 1 + zoom * time, noise=noise, drift=drift, seed=rng, dtype=dtype)


def film(
    points: Array,
    rotations: Array,
    scales: Array | float = 1.0,
    *,
    noise: float = 0.0,
    drift: float = 0.0,
    seed: int | np.random.Generator = 0,
    dtype: Any = np.float64,
) -> Scene:
    """Track any `points`, (P, 3), through scaled orthographic cameras with any `rotations`, (F, 3, 3)."""
    rng = np.random.default_rng(seed)
    points, scales = points - points.mean(axis=0), np.broadcast_to(scales, len(rotations))
    centers = IMAGE_CENTER + rng.normal(0, 1, (len(rotations), 2)).cumsum(axis=0)
    xy, wander = np.empty((len(rotations), len(points), 2), dtype), np.zeros((len(points), 2))
    for frame, (rotation, scale, center) in enumerate(zip(rotations, scales, centers, strict=True)):
        xy[frame] = points @ (scale * rotation[:2].T) + center + wander + rng.normal(0, noise, wander.shape)
        if drift:
            wander += rng.normal(0, drift, wander.shape)
    return Scene(xy, scales[0] * points @ rotations[0].T, rotations @ rotations[0].T, scales / scales[0])


def shape_error(points: Array, truth: Array) -> float:
    """The RMS distance to `truth` over its size, after the best shift, scaling, rotation and mirror."""
    points, truth = points - points.mean(axis=0), truth - truth.mean(axis=0)
    u, s, vt = np.linalg.svd(points.T @ truth)
    aligned = points @ u @ vt * (s.sum() / np.square(points).sum())
    return float(np.linalg.norm(aligned - truth) / np.linalg.norm(truth))


def _about(axis: int, radians: Array) -> Array:
    a, b = (axis + 1) % 3, (axis + 2) % 3
    out = np.tile(np.eye(3), (len(radians), 1, 1))
    out[:, a, a] = out[:, b, b] = np.cos(radians)
    out[:, b, a], out[:, a, b] = np.sin(radians), -np.sin(radians)
    return out
