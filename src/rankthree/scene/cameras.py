"""`Cameras`: a pose and a lens for every frame, in the form that `_kernels.projection.camera` defines."""

from dataclasses import dataclass

import numpy as np

from .._kernels.projection.camera import ASPECT, FIELDS, PERSPECTIVE, PLACED, POSE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros
from .._kernels.runtime.simd import LANES

MIRROR = np.array([1.0, 1.0, -1.0])


@dataclass(frozen=True)
class Cameras:
    table: Array  # (F, FIELDS)

    @classmethod
    def unplaced(cls, frames: int, lens: Array) -> "Cameras":
        """All at the identity, with the same `lens`: the fields before the pose."""
        return cls(np.tile(np.concatenate([lens, np.eye(3, 4).ravel(), [0.0]]), (frames, 1)))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, frames: Array) -> "Cameras":
        return Cameras(self.table[frames])

    def copy(self) -> "Cameras":
        return Cameras(self.table.copy())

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

    def mark(self, frames: Array | int, placed: Array | bool) -> None:
        self.table[frames, PLACED] = placed

    def mirror(self) -> None:
        """Become the twin that sees the depth-reversed scene alike. Its perspective has the other sign."""
        self.poses[:] *= np.outer(MIRROR, np.append(MIRROR, 1.0))
        self.perspective[:] *= -1

    def in_lanes(self) -> Array:
        lanes = in_lanes(self.table)
        if spare := -len(self) % LANES:
            lanes[-1].reshape(FIELDS, LANES)[ASPECT, -spare:] = 1.0  # it is divided by
        return lanes


def in_lanes(by_frame: Array) -> Array:
    """(F, ..., n) as (groups, ..., n · LANES), with a frame in each lane and zeros after the last."""
    whole, rest = divmod(len(by_frame), LANES)
    lanes = aligned_zeros((whole + bool(rest), by_frame[0].size, LANES), np.float64)
    rows, flat = lanes.transpose(0, 2, 1), by_frame.reshape(len(by_frame), -1)
    rows[:whole] = flat[: whole * LANES].reshape(whole, LANES, flat.shape[1])
    if rest:
        rows[whole, :rest] = flat[whole * LANES :]
    return lanes.reshape(len(lanes), *by_frame.shape[1:-1], -1)


def by_frame(lanes: Array) -> Array:
    """The inverse of `in_lanes`, with the frames that fill the last group."""
    split = lanes.reshape(len(lanes), -1, LANES).transpose(0, 2, 1)
    return split.reshape(len(lanes) * LANES, *lanes.shape[1:-1], -1)
