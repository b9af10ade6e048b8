"""`Cameras`: a pose and a lens for every frame."""

import numpy as np

from .._kernels.dense.space import IDENTITY, ZERO
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats, Floats2, struct
from .affine import normalize_affine
from .fields import FIELDS, PERSPECTIVE, PLACED, POSE
from .poses import set_pose

MIRROR = np.array([1.0, 1.0, -1.0])


@struct
class Cameras:
    """Compiled code reads the table itself."""

    table: Floats2  # (F, FIELDS)

    @classmethod
    def unplaced(cls, frames: int, lens: Array) -> "Cameras":
        return unplaced_cameras(frames, lens)

    @classmethod
    def at(cls, lenses: Array, rotations: Array, centers: Array, depths: Array) -> "Cameras":
        """Placed cameras with perspective, whose look-at points lie at those `depths`."""
        cameras = cls(np.column_stack([lenses, np.zeros((len(lenses), FIELDS - POSE))]))
        cameras.poses[..., :3] = rotations
        cameras.poses[..., 3] = -np.einsum("fij,fj->fi", rotations, centers)
        cameras.poses[:, 2, 3] -= depths
        cameras.poses[:] /= (cameras.perspective * depths)[:, None, None]
        cameras.table[:, PLACED] = 1.0
        return cameras

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, frames: Array) -> "Cameras":
        return Cameras(self.table[frames])

    def copy(self) -> "Cameras":
        return Cameras(self.table.copy())

    def with_matrices(self, matrices: Array) -> "Cameras":
        """Affine cameras from (F, 2, 4) matrices, placed as these are."""
        cameras = self.copy()
        cameras.poses[self.placed, :2] = matrices[self.placed]
        normalize_affine(cameras.table)
        return cameras

    @property
    def count_placed(self) -> int:
        count = 0
        for frame in range(len(self.table)):
            count += self.table[frame, PLACED] > 0
        return count

    @property
    def lenses(self) -> Array:
        """(F, POSE), as a view."""
        return self.table[:, :POSE]

    @property
    def poses(self) -> Array:
        """[sR | T], (F, 3, 4), as a view."""
        return self.table[:, POSE:PLACED].reshape(-1, 3, 4)

    @property
    def placed(self) -> Array:
        return self.table[:, PLACED] > 0

    @property
    def perspective(self) -> Array:
        """One over the focal length, (F,), as a view."""
        return self.table[:, PERSPECTIVE]

    @property
    def scales(self) -> Array:
        return np.sqrt(np.square(self.poses[:, 2, :3]).sum(axis=1))

    @property
    def rotations(self) -> Array:
        return self.poses[..., :3] / self.scales[:, None, None]

    @property
    def look_at(self) -> Array:
        """The point that each camera turns about, (F, 3)."""
        return -np.einsum("fi,fij->fj", self.poses[..., 3], self.poses[..., :3]) / np.square(self.scales)[:, None]

    @property
    def centers(self) -> Array:
        """The positions of cameras with perspective, (F, 3)."""
        return self.look_at - self.rotations[:, 2] / (self.perspective * self.scales)[:, None]

    def mark(self, frames: Array | int, placed: Array | bool) -> None:
        self.table[frames, PLACED] = placed


@routine
def unplaced_cameras(frames: int, lens: Floats) -> Cameras:
    """All at the identity, with the same `lens`: the fields before the pose."""
    table = zeros((frames, FIELDS))
    for camera in table:
        camera[:POSE] = lens[:POSE]
        set_pose(camera, IDENTITY, ZERO[0])
    return Cameras(table)


@compact
def first_placed(cameras: Cameras) -> Array:
    for camera in cameras.table:
        if camera[PLACED]:
            return camera
    return cameras.table[0]


@compact
def placed_frames(cameras: Cameras) -> Array:
    frames, count = zeros(len(cameras.table), np.int64), 0
    for frame, camera in enumerate(cameras.table):
        if camera[PLACED]:
            frames[count] = frame
            count += 1
    return frames[:count]
