"""The text files of Bundle Adjustment in the Large.

Pixels are about the principal point with y upwards, and a camera looks along −z. It has nine numbers: a rotation
vector, a translation, the focal length, k₁ and k₂.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ..bundle.given import Start
from ..scene.lens import Lens
from ..scene.problem import ProblemData
from ..scene.tracks import Observations

HEAD = re.compile(r"\s*\d+\s+\d+\s+\d+\s*\n\s*\d+\s+\d+(\s+[-+.\deE]+){2}\s*")  # its first two lines

_FLIP = np.array([1.0, -1.0, -1.0])  # between its camera's axes and ours
_CAMERA_NUMBERS = 9
_LEAST_ROW_BYTES = 8


def read_observations(lines: Iterator[str], size: int) -> tuple[Observations, int, int]:
    """With the numbers of cameras and of points. `lines` has no empty one, and `size` is the file's."""
    cameras, points, count = map(int, next(lines).split())
    if _LEAST_ROW_BYTES * count > size:
        raise ValueError(f"it is cut short: its first line promises {count:,} observations")
    rows = np.loadtxt(lines, max_rows=count, ndmin=2)
    indices = rows[:, :2]
    if rows.shape != (count, 4) or not ((indices >= 0) & (indices < (cameras, points)) & (indices % 1 == 0)).all():
        raise ValueError(
            f"its rows are not the {count:,} observations of cameras and points that its first line promises"
        )
    return Observations(rows[:, 0].astype(int), rows[:, 1].astype(int), rows[:, 2:] * _FLIP[:2]), cameras, points


def read(lines: Iterator[str], size: int) -> Start:
    from scipy.spatial.transform import Rotation

    seen, frames, points = read_observations(lines, size)
    numbers = np.fromiter((word for line in lines for word in line.split()), np.float64)
    if len(numbers) != (needed := _CAMERA_NUMBERS * frames + 3 * points):
        raise ValueError(
            f"its {frames:,} cameras and {points:,} points need {needed:,} numbers after the observations, "
            f"but it has {len(numbers):,}"
        )
    cameras = numbers[: _CAMERA_NUMBERS * frames].reshape(frames, -1)
    if not (is_good := np.isfinite(cameras).all(axis=1) & (cameras[:, 6] > 0)).all():
        raise ValueError(f"camera {is_good.argmin()} must have finite numbers, and a positive focal length")
    rotations = Rotation.from_rotvec(cameras[:, :3]).as_matrix()
    centers = -np.einsum("fji,fj->fi", rotations, cameras[:, 3:6])
    lenses = [Lens(focal, (0, 0), (k1, k2), model="pinhole") for focal, k1, k2 in cameras[:, 6:].tolist()]
    positions = numbers[cameras.size :].reshape(-1, 3)
    return Start(*seen, _FLIP[:, None] * rotations, centers, positions, lenses, np.arange(frames))


def write(problem: ProblemData, file: BinaryIO) -> None:
    """Each frame gets a copy of its lens. Frames and points that are NaN are left out, and the others close up."""
    from scipy.spatial.transform import Rotation

    lenses = np.array([_numbers_of(lens) for lens in problem.lenses])[problem.lens_of_frame]
    is_placed = problem.placed
    is_used = problem.used
    rotations = _FLIP[:, None] * problem.rotations[is_placed]
    translations = -np.einsum("fij,fj->fi", rotations, problem.centers[is_placed])
    cameras = np.hstack([Rotation.from_matrix(rotations).as_rotvec(), translations, lenses[is_placed, 2:]])
    frame, track, xy = problem.observations
    pixels = (xy - lenses[frame, :2]) * _FLIP[:2]
    rows = np.column_stack([is_placed.cumsum()[frame] - 1, is_used.cumsum()[track] - 1, pixels])
    file.write(f"{len(cameras)} {is_used.sum()} {len(rows)}\n".encode())
    np.savetxt(file, rows, "%d %d %.17g %.17g")
    np.savetxt(file, np.concatenate([cameras.ravel(), problem.points[is_used].ravel()]), "%.17g")


def _numbers_of(lens: Lens) -> tuple[float, ...]:
    """The principal point, and then the file's three."""
    k1, k2, *others = np.pad(lens.distortion or [], (0, 2)).tolist()
    if lens.model not in (None, "pinhole") or lens.skew or lens.aspect not in (None, 1) or any(others):
        raise ValueError(
            "a BAL file holds only pinhole lenses with square pixels, k1 and k2; save the problem as a COLMAP model"
        )
    return *lens.center, lens.focal, k1, k2
