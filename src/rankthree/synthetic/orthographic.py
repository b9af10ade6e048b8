"""Scenes seen without perspective."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array

IMAGE_CENTER = 320.0, 240.0


@dataclass(frozen=True, eq=False)
class Scene:
    """Complete tracks without perspective, and the truth behind them, in a `Reconstruction`'s axes and unit.

    Attributes:
        xy: (F, P, 2) the tracks.
        points: (P, 3).
        rotations: (F, 3, 3) world to camera.
        scales: (F,).

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.scene(zoom=0.5).scales[[0, -1]]
        array([1. , 1.5])
    """

    xy: Array
    points: Array
    rotations: Array
    scales: Array


def scene(
    frames: int = 50,
    points: int | Array = 200,
    *,
    turn: float = 30.0,
    depth: float = 1.0,
    zoom: float = 0.0,
    noise: float = 0.5,
    drift: float = 0.0,
    seed: int = 0,
    dtype: Any = np.float64,
) -> Scene:
    """Complete tracks from a hand-held camera without perspective.

    Args:
        frames: The number of frames.
        points: The points, (P, 3), or their number, in a box 400 px wide.
        turn: How far the camera turns, in degrees.
        depth: The box's thickness over its width.
        zoom: The relative growth in scale.
        noise: The standard deviation of each coordinate, in pixels.
        drift: The step of a random walk that each track adds, in pixels.
        seed: For the random numbers.
        dtype: Of the tracks.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.scene(frames=10, points=30).xy.shape
        (10, 30, 2)
    """
    rng = np.random.default_rng(seed)
    cloud = (points if isinstance(points, np.ndarray) else rng.uniform(-200, 200, (points, 3))) * (1, 1, depth)
    time = np.linspace(0, 1, frames)
    wobble = np.radians(min(turn, 30)) * np.sin(2 * np.pi * time)
    rotations = about(2, 0.1 * wobble) @ about(0, 0.15 * wobble) @ about(1, np.radians(turn) * time)
    return film(cloud, rotations, 1 + zoom * time, noise=noise, drift=drift, seed=rng, dtype=dtype)


def knot(count: int = 2000, seed: int = 0) -> Array:
    """Points on a trefoil knot's tube, about 400 px wide: a shape whose depth the eye can check.

    Args:
        count: The number of points.
        seed: For the random numbers.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.knot(100).shape
        (100, 3)
    """
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, 2 * np.pi, count)
    spine = np.column_stack([np.sin(t) + 2 * np.sin(2 * t), np.cos(t) - 2 * np.cos(2 * t), -1.5 * np.sin(3 * t)])
    tangent = np.column_stack([np.cos(t) + 4 * np.cos(2 * t), 4 * np.sin(2 * t) - np.sin(t), -4.5 * np.cos(3 * t)])
    outwards = np.cross(tangent, rng.standard_normal((count, 3)))
    return 60 * spine + 20 * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)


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
    """Track any points through any scaled orthographic cameras.

    Args:
        points: (P, 3).
        rotations: (F, 3, 3) world to camera.
        scales: One number, or (F,).
        noise: The standard deviation of each coordinate, in pixels.
        drift: The step of a random walk that each track adds, in pixels.
        seed: For the random numbers, or a generator of them.
        dtype: Of the tracks.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.film(synthetic.knot(100), synthetic.scene(frames=8).rotations).xy.shape
        (8, 100, 2)
    """
    rng = np.random.default_rng(seed)
    points, scales = points - points.mean(axis=0), np.broadcast_to(scales, len(rotations))
    centers = IMAGE_CENTER + rng.normal(0, 1, (len(rotations), 2)).cumsum(axis=0)
    xy, wander = np.empty((len(rotations), len(points), 2), dtype), np.zeros((len(points), 2))
    for frame, (rotation, scale, center) in enumerate(zip(rotations, scales, centers, strict=True)):
        xy[frame] = points @ (scale * rotation[:2].T) + center + wander + rng.normal(0, noise, wander.shape)
        if drift:
            wander += rng.normal(0, drift, wander.shape)
    return Scene(xy, scales[0] * points @ rotations[0].T, rotations @ rotations[0].T, scales / scales[0])


@dataclass(frozen=True, eq=False)
class Orbit:
    """Observations by frame, and the truth behind them.

    Attributes:
        frame: (N,) the frame of each observation.
        track: (N,) its track.
        xy: (N, 2) its pixel.
        age: (N,) the frames since its track began.
        points: (P, 3).
        rotations: (F, 3, 3) world to camera.

    Examples:
        >>> from rankthree import synthetic
        >>> int(synthetic.orbit(frames=5).age.max())
        4
    """

    frame: Array
    track: Array
    xy: Array
    age: Array
    points: Array
    rotations: Array


def orbit(
    frames: int = 2000,
    in_view: int = 500,
    *,
    life: float = 60,
    degrees: float | Array = 0.5,
    zoom: float = 0.1,
    noise: float = 0.5,
    lasting: float = 0.0,
    focal: float = np.inf,
    seed: int = 0,
) -> Orbit:
    """A hand-held orbit, by default without perspective, in which tracks end at random and are replaced at once.

    Args:
        frames: The number of frames.
        in_view: The number of points in each frame.
        life: The mean length of a track.
        degrees: The turn from frame to frame: one number, or (F,).
        zoom: The relative growth in scale.
        noise: The standard deviation of each coordinate, in pixels.
        lasting: The share of the points in view whose tracks never end.
        focal: A finite one, in pixels, adds perspective about (320, 240).
        seed: For the random numbers.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.orbit(frames=10, in_view=30).xy.shape
        (300, 2)
    """
    rng = np.random.default_rng(seed)
    born = rng.random((frames, in_view)) < (np.arange(in_view) >= lasting * in_view) / life
    born[0] = True
    track = born.T.cumsum().reshape(in_view, frames).T.ravel() - 1
    age = np.arange(frames)[:, None] - np.maximum.accumulate(born * np.arange(frames)[:, None])
    points = rng.uniform(-200, 200, (track.max() + 1, 3))
    angle = np.radians(np.broadcast_to(degrees, frames)).cumsum()
    rotations = about(2, 0.05 * np.sin(2.3 * angle)) @ about(0, 0.1 * np.sin(3.1 * angle)) @ about(1, angle)
    scales = 1 + zoom * np.linspace(0, 1, frames)[:, None, None]
    seen = scales * (points[track].reshape(frames, in_view, 3) @ rotations.mT)
    xy = (seen[..., :2] + rng.normal(0, 1, (frames, 1, 2)).cumsum(axis=0)) / (1 + seen[..., 2:] / focal) + IMAGE_CENTER
    xy = xy.reshape(-1, 2) + rng.normal(0, noise, (len(track), 2))
    return Orbit(
        np.repeat(np.arange(frames), in_view),
        track,
        xy,
        age.ravel(),
        points @ rotations[0].T,
        rotations @ rotations[0].T,
    )


def about(axis: int, radians: Array) -> Array:
    a, b = (axis + 1) % 3, (axis + 2) % 3
    out = np.tile(np.eye(3), (len(radians), 1, 1))
    out[:, a, a] = out[:, b, b] = np.cos(radians)
    out[:, b, a], out[:, a, b] = np.sin(radians), -np.sin(radians)
    return out
