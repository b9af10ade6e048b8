"""Rendered footage of a known scene."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from .orthographic import IMAGE_CENTER, about, scene


def cube_pictures(rotations: Array) -> Iterator[Array]:
    """Three mottled, orange faces of a cube, as 640×480 pictures in OpenCV's channel order.

    Args:
        rotations: (F, 3, 3) world to camera, one for each picture.

    Examples:
        >>> from rankthree import synthetic
        >>> next(synthetic.cube_pictures(synthetic.scene().rotations)).shape
        (480, 640, 3)
    """
    cv2, noise = require("cv2"), np.random.default_rng(0).standard_normal((3, 200, 200), np.float32)
    textures = [np.clip(0.5 + 2 * cv2.GaussianBlur(face, (0, 0), 2.5), 0, 1) for face in noise]
    edges = (about(0, np.radians([30])) @ about(1, np.radians([-60])))[0].T  # from the corner that the faces share
    for rotation in rotations:
        seen, gray = edges @ rotation[:2].T, np.zeros((480, 640), np.float32)
        for texture, sides in zip(textures, [[0, 1], [1, 2], [2, 0]], strict=True):
            warp = np.column_stack([*seen[sides], IMAGE_CENTER - 100 * seen.sum(axis=0)])
            gray = np.maximum(gray, cv2.warpAffine(texture, warp, (640, 480)))
        yield (gray[..., None] * [40, 140, 250]).astype(np.uint8)


def cube_video(path: str | os.PathLike[str], frames: int = 60, turn: float = 35.0) -> Array:
    """Film `cube_pictures`, and give the true rotations, (F, 3, 3).

    Args:
        path: A new `.avi` or `.mp4` file.
        frames: The number of frames.
        turn: How far the camera turns, in degrees.

    Examples:
        >>> from rankthree import synthetic
        >>> synthetic.cube_video("cube.avi", frames=3).shape
        (3, 3, 3)
    """
    if Path(path).exists():
        raise FileExistsError(f"cannot write {path}: it exists")
    cv2, rotations = require("cv2"), scene(frames, turn=turn).rotations
    writer = cv2.VideoWriter(os.fspath(path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (640, 480))
    if not writer.isOpened():
        raise OSError(f"cannot write {path} as a video")
    for picture in cube_pictures(rotations):
        writer.write(picture)
    writer.release()
    return rotations
