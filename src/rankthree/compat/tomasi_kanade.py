"""`TomasiKanade`, with the signature of a published PyTorch script."""

import math
import warnings
from typing import Any

import numpy as np

from .._kernels.affine.uncertainty import depth_uncertainty
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..linalg.metric import solve_metric
from ..linalg.svd import truncated_svd
from ..scene.thresholds import THRESHOLDS
from ..storage.inputs import real_array, whole_number
from ..storage.layouts import as_frames_points
from ..storage.passes import ArraySource


class NotMetricWarning(UserWarning):
    """`TomasiKanade` found factors whose product fits the tracks, but `S` is not the scene's shape.

    Examples:
        >>> import numpy as np
        >>> import warnings
        >>> from rankthree.compat import TomasiKanade
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     R, S = TomasiKanade(np.arange(12).reshape(4, 3), 2, 3)
        >>> caught[0].category.__name__
        'NotMetricWarning'
    """


def TomasiKanade(W: Any, F: int, P: int, lr: float = 1e-2, steps: float = 1e3) -> tuple[Any, Any]:
    """Factor tracks into motion and shape, with the signature of a published PyTorch script.

    `R @ S` is the best rank-3 fit to the row-centred `W`, and each frame's two rows of `R` are as near
    to orthonormal as least squares can make them.

    Args:
        W: The tracks, (2F, P): all x rows, then all y rows. A tensor gives tensors.
        F: The number of frames.
        P: The number of points.
        lr: Unused.
        steps: Unused.

    Returns:
        The motion `R`, (2F, 3), and the shape `S`, (3, P).

    Warns:
        NotMetricWarning: If the tracks do not determine the depth. The factors are finite even then.

    Examples:
        >>> from rankthree import synthetic
        >>> from rankthree.compat import TomasiKanade
        >>> W = synthetic.scene(frames=20, points=50).xy.transpose(2, 0, 1).reshape(40, 50)
        >>> R, S = TomasiKanade(W, 20, 50)
        >>> R.shape, S.shape
        ((40, 3), (3, 50))
    """
    is_tensor = hasattr(W, "new_tensor")
    matrix = real_array(W.detach().cpu() if is_tensor else W, "W")
    frames, points = whole_number(F, "F"), whole_number(P, "P")
    if matrix.shape != (2 * frames, points):
        raise ValueError(f"W must be 2F×P, which is {2 * frames}×{points}, not of shape {matrix.shape}")
    motion, shape = (factor.astype(matrix.dtype) for factor in _factors(matrix))
    if not is_tensor:
        return motion, shape
    like = W if W.is_floating_point() else W.double()
    return like.new_tensor(motion), like.new_tensor(shape)


def _factors(matrix: Array) -> tuple[Array, Array]:
    rank = min(3, *matrix.shape)
    svd = truncated_svd(matrix, rank, center=True)
    motion, shape = np.zeros((len(matrix), 3)), np.zeros((3, matrix.shape[1]))
    motion[:, :rank], shape[:rank] = svd.u * np.sqrt(svd.s), np.sqrt(svd.s)[:, None] * svd.vt
    (q,), _, _, (status,) = solve_metric(_by_frame(motion)[None], "orthographic")
    if rank < 3 or svd.status != Status.OK or status != Status.OK:
        _warn("W has no depth in it, so R and S are affine factors, not metric ones")
        return motion, shape
    motion, shape = motion @ q, np.linalg.inv(q) @ shape
    if matrix.shape[1] > 4 and not _uncertainty(matrix, svd.mean, motion, shape) <= THRESHOLDS.depth_uncertainty:
        _warn(
            f"W does not fix the depth to {THRESHOLDS.depth_uncertainty:.0%}, so R and S are not metric to that level"
        )
    return motion, shape


@np.errstate(all="ignore")
def _uncertainty(matrix: Array, means: Array, motion: Array, shape: Array) -> float:
    source = ArraySource(as_frames_points(matrix, "stacked"), None, _by_frame(means).ravel())
    cameras = _by_frame(motion)
    residuals = source.residuals(cameras, shape)
    squares = math.fsum(residuals.by_frame.tolist())
    return depth_uncertainty(cameras, np.ascontiguousarray(shape.T), residuals.moments, squares, True).total


def _by_frame(stacked: Array) -> Array:
    return np.ascontiguousarray(stacked.reshape(2, len(stacked) // 2, -1).swapaxes(0, 1))


def _warn(cause: str) -> None:
    advice = "The camera must turn about a solid scene, over three views or more, and W must have its x rows first."
    warnings.warn(f"{cause}. {advice}", NotMetricWarning, stacklevel=4)
