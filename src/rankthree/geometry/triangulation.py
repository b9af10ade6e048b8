"""Points in space from their pixels in known cameras."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.minimal.intersect import Points, Views, intersect_rays
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.runtime.raw import address_of
from .._kernels.status import Status
from ..linalg.labels import check_batch_names
from ..linalg.plan import common_shape
from ..linalg.records import Record, settle, unflatten
from .camera import Camera
from .fitting import broadcast, shaped

_REASONS = {
    Status.NOT_FINITE: "there is infinity in pixels, or a camera that sees the point is not finite or has a zero row",
    Status.DEGENERATE: "the views leave the depth open: the point needs two rays from different places, not parallel",
    Status.NOT_CONVERGED: "the point did not settle, because its rays do not nearly meet",
}


@dataclass(frozen=True, eq=False)
class Triangulation(Record):
    """The result of `triangulate`.

    Attributes:
        points: The points, (..., 3).
        rms: The root mean square reprojection error per coordinate, in pixels, (...).
        in_front: Whether the point is in front of every camera that sees it, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> rig = r3.geometry.Camera(np.eye(3), np.eye(3), [[0, 0, 0], [-1, 0, 0]])
        >>> fit = r3.geometry.triangulate(rig, [[[0, 0], [-0.5, 0]], [[0, 0], [0.5, 0]], [[0, 0], [0, 0]]])
        >>> fit.ok.tolist(), fit.in_front.tolist()
        ([True, True, False], [True, False, False])
    """

    points: Array
    rms: Any
    in_front: Any


def triangulate(cameras: ArrayLike | Camera, pixels: ArrayLike) -> Triangulation:
    """Find the points that minimise the reprojection error in known cameras.

    It starts from the point nearest to the rays' planes, and refines that by Gauss–Newton. Batch axes broadcast.

    Args:
        cameras: The projection matrices of V views, (..., V, 3, 4), pinhole or affine. One of NaN sees nothing.
        pixels: Where each view sees the point, without lens distortion, (..., V, 2). NaN where it does not.

    Returns:
        The `points`, (..., 3), in float64, with their `rms`.

    Raises:
        ValueError: If a single point has under two views, or parallel rays. In a batch, it gets NaN and
            the status `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> left, right = np.eye(3, 4), np.eye(3, 4) - np.eye(3, 4, 3)  # one unit apart
        >>> r3.geometry.triangulate([left, right], [[0.25, 0.5], [0, 0.5]]).points.round(6)
        array([1., 2., 4.])
    """
    check_batch_names(cameras=(cameras, 3), pixels=(pixels, 2))
    matrices = shaped(cameras.matrix if isinstance(cameras, Camera) else cameras, "cameras", "V", 3, 4)
    matrices = np.ascontiguousarray(matrices, np.float64)
    pixels, count = shaped(pixels, "pixels", matrices.shape[-3], 2), matrices.shape[-3]
    if not count:
        raise ValueError("there are no views")
    if (shape := common_shape(matrices.shape[:-3], pixels.shape[:-2])) is None:
        raise ValueError(f"the batch axes of cameras {matrices.shape} and pixels {pixels.shape} do not broadcast")
    size, pixels = math.prod(shape), np.ascontiguousarray(broadcast(pixels, (*shape, count, 2)), np.float64)
    picks = np.zeros(size, np.int64)
    if rigs := matrices.shape[:-3]:
        picks.reshape(shape)[...] = np.arange(math.prod(rigs)).reshape(rigs)
    out = Points(np.empty((size, 3)), np.empty(size), np.empty(size, bool), np.empty(size, np.int8))
    views, work = Views(address_of(matrices), address_of(pixels), count, picks), 500 * size * count
    intersect_rays(independent_blocks(size, 256, work), views, out, work=work, types_key=())
    if not shape:
        return Triangulation(out[0][0], out[1][0], out[2][0], status=settle(out.status, shape, _REASONS))
    return Triangulation(*(unflatten(values, shape) for values in out[:3]), status=settle(out.status, shape, _REASONS))
