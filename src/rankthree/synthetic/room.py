"""A rendered hand-held clip of boxes in the corner of a room."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._kernels.runtime.jit import Array
from ..io.write.video import write_video
from ..scene.lens import Lens
from .faces import box_faces, mottled_face, picture_of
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
    faces = [mottled_face(rng, corner, edges, color, lens.focal / DISTANCE) for corner, *edges, color in _SLABS]
    faces += [face for box in _BOXES for face in box_faces(rng, *box, lens.focal / DISTANCE)]
    pictures = (picture_of(faces, *view, size) for view in zip(lens.K @ rotations, centers, strict=True))
    with Path(path).open("wb") as file:
        write_video(
            file,
            ((picture * (0.9 + 0.1 * np.sin(k / 15))).astype(np.uint8) for k, picture in enumerate(pictures)),
            time / RATE,
        )
    return Clip(lens, rotations @ rotations[0].T, centers @ rotations[0].T)
