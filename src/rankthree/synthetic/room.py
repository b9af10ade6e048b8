"""A rendered hand-held clip of boxes in the corner of a room."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from ..io.write.video import write_video
from ..scene.lens import Lens
from .orthographic import about

# Each box's corner nearest the origin, its sides and its colour, in metres. y points down, to the floor at 0.
_BOXES = [
    ((-1.5, 0, 0.5), (0.8, -1.3, 0.7), (70, 130, 220)),
    ((0.5, 0, 0.3), (1.0, -0.8, 0.8), (90, 190, 110)),
    ((-0.45, 0, -0.7), (0.7, -0.55, 0.7), (240, 130, 50)),
]
_SLABS = [  # the floor and two walls: a corner, two edges and a colour
    ((-9, 0, -6), (18, 0, 0), (0, 0, 12), (190, 160, 120)),
    ((0, 0, 4.5), (-7, 0, -3.5), (0, -4, 0), (215, 210, 195)),
    ((0, 0, 4.5), (7, 0, -3.5), (0, -4, 0), (200, 170, 175)),
]
DISTANCE, FOV, RATE = 4.5, 65.0, 30


@dataclass(frozen=True, eq=False)
class Clip:
    """The truth behind `room_video`.

    Attributes:
        lens: The true lens.
        rotations: (F, 3, 3) world to camera, in the first camera's axes.
        centers: (F, 3) the cameras' positions, in metres.

    Examples:
        >>> from rankthree import synthetic
        >>> round(synthetic.room_video("room.mp4", frames=2).lens.focal)
        753
    """

    lens: Lens
    rotations: Array
    centers: Array


class _Face(NamedTuple):
    corner: Array
    edges: Array  # (2, 3)
    texture: Array


def room_video(
    path: str | os.PathLike[str], frames: int = 90, size: tuple[int, int] = (960, 540), seed: int = 0
) -> Clip:
    """Film three boxes before a floor and two walls, walking a third of a degree round them in each frame.

    The field of view is 65°, the hand sways, and the exposure changes.

    Args:
        path: A new `.mp4` file.
        frames: The number of frames.
        size: The picture's width and height, both even.
        seed: For the textures and the swaying.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.room_video("room.mp4", frames=3).rotations.shape
        (3, 3, 3)
    """
    if Path(path).exists():
        raise FileExistsError(f"cannot write {path}: it exists")
    rng, time = np.random.default_rng(seed), np.arange(frames)
    lens = Lens(size[0] / 2 / np.tan(np.radians(FOV / 2)), np.subtract(size, 1) / 2, (0, 0), 1.0, False)
    yaw, pitch, roll, bob = np.sin(2 * np.pi * time / np.array([[70], [47], [59], [21]]) + rng.uniform(0, 7, (4, 1)))
    around = about(0, 0.28 + 0.01 * bob) @ about(1, 0.45 * np.sin((time - frames / 2) / 77))
    rotations = about(2, 0.04 * roll) @ about(0, 0.03 * pitch) @ about(1, 0.05 * yaw) @ around
    centers = np.array([0, -0.5, 0]) - DISTANCE * around[:, 2]
    pictures = _pictures(_faces(rng, lens.focal), lens.K @ rotations, centers, size)
    with Path(path).open("wb") as file:
        write_video(
            file,
            ((picture * (0.9 + 0.1 * np.sin(k / 15))).astype(np.uint8) for k, picture in enumerate(pictures)),
            time / RATE,
        )
    return Clip(lens, rotations @ rotations[0].T, centers @ rotations[0].T)


def _faces(rng: np.random.Generator, focal: float) -> list[_Face]:
    """In an order in which the nearer cover the farther. Of a box, only three or four can face the camera."""
    slabs: list[Any] = [(np.array(corner, float), np.array(edges, float), color) for corner, *edges, color in _SLABS]
    for corner, sides, color in _BOXES:
        x, y, z = np.diag(sides)
        for start, edges, shade in [(0 * x, (z, y), 0.7), (x, (y, z), 0.7), (0 * x, (y, x), 0.85), (y, (z, x), 1.0)]:
            slabs.append((np.add(corner, start), np.array(edges), shade * np.array(color)))
    return [_Face(corner, edges, _texture(rng, edges, color, focal)) for corner, edges, color in slabs]


def _texture(rng: np.random.Generator, edges: Array, color: Array, focal: float) -> Array:
    """Blotches at several scales, with about a texel for each pixel."""
    cv2, (width, height) = require("cv2"), (np.linalg.norm(edges, axis=1) * focal / DISTANCE).astype(int).tolist()
    layers = (rng.standard_normal((height // step + 2, width // step + 2), np.float32) for step in (5, 11, 29))
    pattern = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (np.multiply.outer(0.72 + 0.28 * np.tanh(pattern / 1.5), np.float32(color))).astype(np.uint8)


def _pictures(faces: list[_Face], matrices: Array, centers: Array, size: tuple[int, int]) -> Iterator[Array]:
    """Drawn at twice the size, for smooth edges."""
    cv2, doubled = require("cv2"), np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    for matrix, center in zip(matrices, centers, strict=True):
        canvas = np.full((2 * size[1], 2 * size[0], 3), 200, np.uint8)
        for number, (corner, edges, texture) in enumerate(faces):
            axes = np.column_stack([*(edges / (np.array(texture.shape[1::-1])[:, None] - 1)), corner - center])
            if number < len(_SLABS) or np.linalg.det(axes) > 0:
                cv2.warpPerspective(
                    texture, doubled @ matrix @ axes, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT
                )
        yield cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)
