"""Textured rectangles, and pictures of them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..extras import require


class Face(NamedTuple):
    corner: Array
    edges: Array  # (2, 3)
    texture: Array
    is_one_sided: bool = False


def mottled_face(
    rng: np.random.Generator, corner: ArrayLike, edges: ArrayLike, color: ArrayLike, density: float
) -> Face:
    """Blotches at several scales, with `density` texels to the metre."""
    cv2, edges = require("cv2"), np.array(edges, float)
    width, height = (np.linalg.norm(edges, axis=1) * density).astype(int).tolist()
    layers = (rng.standard_normal((height // step + 2, width // step + 2), np.float32) for step in (5, 11, 29))
    pattern = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    texture = np.multiply.outer(0.72 + 0.28 * np.tanh(pattern / 1.5), np.asarray(color, np.float32))
    return Face(np.array(corner, float), edges, texture.astype(np.uint8))


def box_faces(
    rng: np.random.Generator, corner: ArrayLike, sides: ArrayLike, color: ArrayLike, density: float
) -> list[Face]:
    """Those four that a camera before and above the box can see."""
    x, y, z = np.diag(sides)
    layout = [(0 * x, (z, y), 0.7), (x, (y, z), 0.7), (0 * x, (y, x), 0.85), (y, (z, x), 1.0)]
    return [
        mottled_face(rng, np.add(corner, start), edges, shade * np.array(color), density)._replace(is_one_sided=True)
        for start, edges, shade in layout
    ]


def picture_of(faces: Iterable[Face], matrix: Array, center: Array, size: tuple[int, int]) -> Array:
    """For K R and the camera's position. Later faces cover earlier ones. Drawing it larger smooths the edges."""
    cv2, doubled = require("cv2"), np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
    canvas = np.full((2 * size[1], 2 * size[0], 3), 200, np.uint8)
    for corner, edges, texture, is_one_sided in faces:
        axes = np.column_stack([*(edges / (np.array(texture.shape[1::-1])[:, None] - 1)), corner - center])
        if not is_one_sided or np.linalg.det(axes) > 0:
            _draw(texture, doubled @ matrix @ axes, canvas)
    return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)


def _draw(texture: Array, warp: Array, canvas: Array) -> None:
    """Only within the bounds of its corners, if those are all before the camera."""
    cv2, (height, width) = require("cv2"), texture.shape[:2]
    corners = np.array([[-1, -1, 1], [width, -1, 1], [-1, height, 1], [width, height, 1]]) @ warp.T
    if (corners[:, 2] > 0).all():
        pixels = (corners[:, :2] / corners[:, 2:]).clip(0, canvas.shape[1::-1])
        (left, top), (right, bottom) = pixels.min(axis=0).astype(int), np.ceil(pixels.max(axis=0)).astype(int)
        canvas, warp = canvas[top:bottom, left:right], np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ warp
    if canvas.size:
        cv2.warpPerspective(texture, warp, canvas.shape[1::-1], canvas, borderMode=cv2.BORDER_TRANSPARENT)
