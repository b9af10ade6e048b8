"""Rendered pictures of an endless street: a wall, the pavement, and boxes on it."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..scene.lens import Lens
from .faces import Face, box_faces, mottled_face, picture_of
from .orthographic import about
from .room import FOV, Clip

DISTANCE, HEIGHT = 5.0, 1.6  # of the camera from the wall and from the ground, in metres. y points down
SECTION, WALL_HEIGHT, PAVEMENT = 3.0, 5.0, 3.4
WINDOWS = 3  # along a section, and above each other


def street(
    places: ArrayLike, size: tuple[int, int] = (480, 360), *, windows: bool = False, seed: int = 0
) -> tuple[Iterator[Array], Clip]:
    """Pictures of a street from a camera that faces its wall, and sways. A picture shows about 6 m of the wall.

    Args:
        places: (F,) how far along the street each picture is taken, in metres and in any order.
        size: The pictures' width and height.
        windows: Whether the wall has a window every metre, all exactly alike.
        seed: For the textures.

    Returns:
        The pictures in red, green and blue, one at a time; and the truth.

    Examples:
        >>> from rankthree import synthetic
        >>> pictures, truth = synthetic.street([0, 2, 1])
        >>> next(pictures).shape, truth.rotations.shape
        ((360, 480, 3), (3, 3, 3))
    """
    along = np.asarray(places, float)
    lens = Lens(size[0] / 2 / np.tan(np.radians(FOV / 2)), np.subtract(size, 1) / 2, (0, 0), 1.0, False)
    yaw, pitch, roll, rise, approach = np.sin(along / np.array([[0.9], [0.7], [1.3], [0.5], [1.1]]))
    rotations = about(2, 0.06 * roll) @ about(0, 0.12 + 0.06 * pitch) @ about(1, 0.15 * yaw)
    centers = np.column_stack([along, 0.15 * rise - HEIGHT, 0.3 * approach - DISTANCE])
    section = functools.lru_cache(16)(functools.partial(_section, lens.focal / DISTANCE, windows, seed))

    def picture(matrix: Array, center: Array) -> Array:
        nearest = int(center[0] // SECTION)
        sections = [section(nearest + step) for step in (-2, 2, -1, 1, 0)]
        faces = [face for part in range(2) for each in sections for face in each[part]]
        return picture_of(faces, matrix, center, size)

    pictures = map(picture, lens.K @ rotations, centers)
    return pictures, Clip(lens, rotations @ rotations[0].T, centers @ rotations[0].T)


def _section(density: float, windows: bool, seed: int, number: int) -> tuple[list[Face], list[Face]]:
    """Its wall and pavement, and its box."""
    rng, start = np.random.default_rng([seed, number % 2**32]), (SECTION * number, 0, 0)
    wall = mottled_face(rng, start, [(SECTION, 0, 0), (0, -WALL_HEIGHT, 0)], (215, 200, 180), density)
    pavement = mottled_face(rng, start, [(SECTION, 0, 0), (0, 0, -PAVEMENT)], (150, 150, 160), density)
    if windows:
        _add_windows(wall.texture, density, seed)
    corner = np.add(start, (rng.uniform(0.2, 1.6), 0, rng.uniform(-2.0, -1.2)))
    return [wall, pavement], box_faces(rng, corner, (1.0, -rng.uniform(0.5, 1.1), 0.7), (90, 170, 230), 1.3 * density)


def _add_windows(texture: Array, density: float, seed: int) -> None:
    """They have more contrast than the wall between them."""
    window = mottled_face(np.random.default_rng(seed), (0, 0, 0), 0.75 * np.eye(2, 3), (250, 250, 250), density).texture
    window = np.clip(2.0 * window - 240, 0, 255)
    for left in np.arange(WINDOWS) * texture.shape[1] // WINDOWS + 5:
        for bottom in ((np.arange(WINDOWS) + 0.6) * density).astype(int):
            texture[bottom : bottom + len(window), left : left + len(window)] = window
