"""Points in space from their pixels in known cameras."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.runtime.raw import address_of
from .._kernels.status import Status
from ..camera.fields import FIELDS
from ..linalg.labels import check_batch_names
from ..linalg.plan import common_shape
from ..linalg.records import Record, settle, unflatten
from ..scene.lens import Lens, known_cameras
from .camera import ROTATION_TOLERANCE, Camera
from .fitting import broadcast, shaped
from .intersect import Points, Views, intersect_rays
from .searches import checked_threshold

_NO_LENSES, _NO_INLIERS = np.empty((0, FIELDS)), np.empty((0, 0), bool)

_REASONS = {
    Status.NOT_FINITE: "there is infinity in pixels, or a camera that sees the point is not finite or has a zero row",
    Status.DEGENERATE: "the views leave the depth open: the point needs two rays from different places, not parallel",
    Status.NOT_CONVERGED: "the point did not settle, because its rays do not nearly meet",
}
_REASONS_WITH_THRESHOLD = _REASONS | {
    Status.DEGENERATE: "too few views agree within the threshold, or those that do leave the depth open"
}


@dataclass(frozen=True, eq=False)
class Triangulation(Record):
    """The result of `triangulate`.

    Attributes:
        points: The points, (..., 3).
        rms: The root mean square reprojection error per coordinate, in pixels, (...).
        in_front: Whether the point is in front of every camera that sees it, (...).
        inliers: With a threshold, which views the point was fitted to, (..., V). Otherwise `None`.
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
    inliers: Any = None


def triangulate(
    cameras: ArrayLike | Camera,
    pixels: ArrayLike,
    *,
    lens: Lens | Sequence[Lens] | None = None,
    threshold: float | None = None,
) -> Triangulation:
    """Find the points that minimise the reprojection error in known cameras.

    It starts from the point nearest to the rays' planes, and refines that by Gauss–Newton. Batch axes broadcast.

    Args:
        cameras: The projection matrices of V views, (..., V, 3, 4), pinhole or affine. One of NaN sees nothing.
        pixels: Where each view sees the point, (..., V, 2). NaN where it does not.
        lens: The `Lens` whose distortion the pixels have, or one for each view. `cameras` must be K [R | t] with its K.
        threshold: In pixels. With it, views in which the point lies further from its pixel are left out.

    Returns:
        The `points`, (..., 3), in float64, with their `rms`.

    Raises:
        ValueError: If a single point has under two views, or parallel rays, or too few views that agree.
            In a batch, it gets NaN and the status `DEGENERATE`.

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
    lenses = _NO_LENSES
    if lens is not None:
        lenses, inverses = _by_view(_as_lenses(lens), count)
        matrices = _poses(matrices, inverses)
    limit, inliers, reasons = math.inf, _NO_INLIERS, _REASONS
    if threshold is not None:
        limit, inliers, reasons = (
            checked_threshold(threshold) ** 2,
            np.empty((size, count), bool),
            _REASONS_WITH_THRESHOLD,
        )
    out = Points(np.empty((size, 3)), np.empty(size), np.empty(size, bool), np.empty(size, np.int8), inliers)
    views, work = Views(address_of(matrices), address_of(pixels), count, picks, lenses, limit), 500 * size * count
    intersect_rays(independent_blocks(size, 256, work) if size > 256 else 1, views, out, work=work, types_key=())
    status = settle(out.status, shape, reasons)
    if not shape:
        return Triangulation(out[0][0], out[1][0], out[2][0], None if threshold is None else inliers[0], status=status)
    fields = out[:3] if threshold is None else (*out[:3], inliers)
    return Triangulation(*[unflatten(values, shape) for values in fields], status=status)


def _as_lenses(lens: Any) -> tuple[Lens, ...]:
    lenses = tuple(lens) if isinstance(lens, Sequence) else (lens,)
    if not (lenses and all(isinstance(each, Lens) for each in lenses)):
        raise TypeError("lens must be a Lens, or a list with one for each view")
    return lenses


@functools.lru_cache(16)
def _by_view(lenses: tuple[Lens, ...], views: int) -> tuple[Array, Array]:
    """Each view's camera at the identity, and its K⁻¹."""
    cameras = np.concatenate([known_cameras(lens) for lens in lenses])
    if len(cameras) not in (1, views):
        raise ValueError(f"there are {views} views, but {len(cameras)} lenses or focal lengths")
    intrinsics = np.concatenate([lens.K.reshape(-1, 3, 3) for lens in lenses])
    inverses, is_known = np.full(intrinsics.shape, np.nan), ~np.isnan(intrinsics[:, 0, 0])
    inverses[is_known] = np.linalg.inv(intrinsics[is_known])
    return cameras.repeat(views // len(cameras), axis=0), inverses


@np.errstate(all="ignore")
def _poses(matrices: Array, inverses: Array) -> Array:
    """Multiples of [R | t]. They show whether the matrices have the lens's K."""
    poses = inverses @ matrices
    gram = poses[..., :3] @ poses[..., :3].mT
    if (np.abs(gram / gram[..., 2:, 2:] - np.eye(3)) > ROTATION_TOLERANCE).any():
        raise ValueError("with a lens, cameras must be K [R | t] with that lens's K. Pass Camera(lens.K, R, t)")
    return poses
