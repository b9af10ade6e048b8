"""The pinhole camera."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.parallel import count_blocks
from .._kernels.status import Status
from ..linalg.plan import common_shape
from ..linalg.records import settle
from ..linalg.transform import transform
from .decomposition import Parts, decompose_matrices
from .fitting import broadcast, epsilon_of, shaped

# Loose enough for a rotation that was printed with three decimals.
ROTATION_TOLERANCE = 0.01

_REASONS = {
    Status.NOT_FINITE: "there is NaN or infinity in P",
    Status.DEGENERATE: "P is no pinhole camera: its left 3×3 block is singular, as an affine camera's is",
}


@dataclass(frozen=True, eq=False, init=False)
class Camera:
    """A pinhole camera, or a batch of them. A world point X appears at K (R X + t), divided by its depth.

    The arguments are broadcast to one batch shape, and kept as attributes.

    Args:
        K: The intrinsic matrix, (..., 3, 3).
        R: The rotation from the world's axes to the camera's, (..., 3, 3).
        t: The world's origin in the camera's axes, (..., 3).

    Raises:
        ValueError: If `R` is not a rotation, or `K` is not upper triangular.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> K = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
        >>> camera = r3.geometry.Camera(K, np.eye(3), [0, 0, 5])
        >>> camera.project([1, 0, 0])
        array([480., 240.])
    """

    K: Array  # (..., 3, 3) intrinsics
    R: Array  # (..., 3, 3) rotation from world to camera
    t: Array  # (..., 3) the world's origin, in the camera's axes

    def __init__(self, K: ArrayLike, R: ArrayLike, t: ArrayLike) -> None:
        K, R, t = shaped(K, "K", 3, 3), shaped(R, "R", 3, 3), shaped(t, "t", 3)
        if (batch := common_shape(K.shape[:-2], R.shape[:-2], t.shape[:-1])) is None:
            raise ValueError(f"the batch axes of K {K.shape}, R {R.shape} and t {t.shape} do not broadcast")
        if _holds_for_any(_is_no_rotation, R):
            raise ValueError("R must be a rotation: orthonormal, with a determinant of +1")
        if _holds_for_any(_is_not_upper, K):
            raise ValueError("K must be upper triangular, with the centre in its last column. If it is not, try K.T")
        for name, value, axes in [("K", K, (3, 3)), ("R", R, (3, 3)), ("t", t, (3,))]:
            own = value.copy()
            own.setflags(write=False)
            object.__setattr__(self, name, broadcast(own, batch + axes))

    @classmethod
    def from_matrix(cls, P: ArrayLike) -> "Camera":
        """Decompose projection matrices into K, R and t.

        Args:
            P: The matrices, (..., 3, 4), of any scale and sign.

        Returns:
            Cameras whose K has a positive diagonal and `K[2, 2] == 1`.

        Raises:
            ValueError: If a single matrix is no pinhole camera. In a batch, it gives NaN.

        Examples:
            >>> import numpy as np
            >>> import rankthree as r3
            >>> K = [[800, 0, 320], [0, 800, 240], [0, 0, 1]]
            >>> camera = r3.geometry.Camera(K, np.eye(3), [0, 0, 5])
            >>> np.allclose(r3.geometry.Camera.from_matrix(-2 * camera.matrix).K, K)
            True
        """
        matrices = shaped(P, "P", 3, 4)
        batch = matrices.shape[:-2]
        *parts, status = decompose(matrices.reshape(-1, 3, 4), 16 * epsilon_of(matrices))
        settle(status, batch, _REASONS)
        camera = object.__new__(cls)  # the parts need no checks
        for name, part in zip(("K", "R", "t"), parts, strict=True):
            part.setflags(write=False)
            object.__setattr__(camera, name, part.reshape(batch + part.shape[1:]))
        return camera

    @property
    def matrix(self) -> Array:
        """K [R | t], (..., 3, 4)."""
        return self.K @ np.concatenate([self.R, self.t[..., None]], axis=-1)

    @property
    def center(self) -> Array:
        """Where the camera stands, (..., 3)."""
        return -(self.R.mT @ self.t[..., None])[..., 0]

    def project(self, points: ArrayLike) -> Array:
        """Project world points into the picture. Points behind the camera get pixels too.

        Args:
            points: The points, (..., N, 3), or one point, (3,).

        Returns:
            The pixels, (..., N, 2), or (..., 2) for one point.

        Examples:
            >>> import numpy as np
            >>> import rankthree as r3
            >>> r3.geometry.Camera(np.eye(3), np.eye(3), [0, 0, 2]).project([[1, 2, 0]])
            array([[0.5, 1. ]])
        """
        return transform(self.matrix, points)


def _holds_for_any(test: Callable[[Any], Any], matrices: Array) -> bool:
    """`test` takes rows of entries: arrays for a batch, and for one matrix numbers, which are far quicker."""
    if matrices.ndim == 2:
        return test(matrices.tolist())
    return test(np.moveaxis(matrices, (-2, -1), (0, 1))).any()


def _is_no_rotation(rows: Any) -> Any:
    (a, b, c), (d, e, f), (g, h, i) = rows
    lengths = a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, g * g + h * h + i * i - 1
    angles = a * d + b * e + c * f, a * g + b * h + c * i, d * g + e * h + f * i
    is_wrong = a * (e * i - f * h) + b * (f * g - d * i) + c * (d * h - e * g) < 0
    for error in lengths + angles:
        is_wrong |= abs(error) > ROTATION_TOLERANCE
    return is_wrong


def _is_not_upper(rows: Any) -> Any:
    _, (d, e, _), (g, h, i) = rows
    return (abs(d) > 1e-9 * abs(e)) | (abs(g) > 1e-9 * abs(i)) | (abs(h) > 1e-9 * abs(i))


def decompose(matrices: Array, least_sine: float = 0.0) -> Parts:
    """K, R, t and the status of flat `matrices`."""
    count = len(matrices)
    out = np.empty((count, 3, 3)), np.empty((count, 3, 3)), np.empty((count, 3)), np.empty(count, np.int8)
    decompose_matrices(count_blocks(count, 1024), frozen(matrices), least_sine, out, work=500 * count, types_key=())
    return out
