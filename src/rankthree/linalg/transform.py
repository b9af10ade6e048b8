"""Homogeneous transformation of points."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.dense.transform import transform_points
from .._kernels.runtime.jit import Array
from .._kernels.runtime.overloads import in_numba
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.raw import address_of
from ..storage.inputs import real_array
from . import jitted
from .labels import check_batch_names

ITEMS_PER_BLOCK = 2**15

ONE_SET = np.zeros((2, 1), np.int64)


def transform(H: ArrayLike, points: ArrayLike, *, out: Array | None = None) -> Array:
    """Apply homogeneous matrices to points, and divide by the last coordinate w.

    Batch axes broadcast. The division has no threshold: NaN stays NaN, and w = 0 gives infinity or NaN.

    Args:
        H: Matrices that map D coordinates to E, (..., E+1, D+1): 3×3 for a homography, 3×4 for a camera.
        points: The points without their homogeneous 1, (..., N, D), or one point, (D,).
        out: An array for the result. It may be `points` itself.

    Returns:
        The mapped points, (..., N, E), or (..., E) for one point. They are float32 if `points` are.

    Examples:
        >>> import rankthree as r3
        >>> H = [[2, 0, 10], [0, 2, 0], [0, 0, 1]]
        >>> r3.transform(H, [[0, 0], [1, 2]])
        array([[10.,  0.],
               [12.,  4.]])
    """
    matrices, source = np.ascontiguousarray(real_array(H, "H"), np.float64), real_array(points, "points")
    shape, batch, sizes = _plan(matrices.shape, source.shape)
    if batch:
        check_batch_names(H=(H, 2), points=(points, 2))
    source = c_ordered(source)
    direct = out is not None and _is_direct(out, shape, source, matrices)
    result = out if out is not None and direct else np.empty(shape, source.dtype)
    if result.size:
        picks = np.stack([_picks(matrices.shape[:-2], batch), _picks(source.shape[:-2], batch)]) if batch else ONE_SET
        run_transform(sizes, matrices, source, picks, result)
    if out is None or direct:
        return result
    out[...] = result
    return out


in_numba(transform)(jitted.transform)


def c_ordered(points: Array) -> Array:
    """NumPy would copy a point at a time, which for many points is slower than a coordinate at a time."""
    if points.size < 1000 or points.flags.c_contiguous or points.shape[-1] > 4:
        return np.ascontiguousarray(points)
    copy = np.empty(points.shape, points.dtype)
    for k in range(points.shape[-1]):
        copy[..., k] = points[..., k]
    return copy


def run_transform(sizes: tuple[int, int, int], matrices: Array, points: Array, picks: Array, out: Array) -> None:
    """The kernel, on checked and C-ordered arrays."""
    arguments = sizes, address_of(matrices), address_of(points), picks, out.ravel()
    if out.size < 2 * ITEMS_PER_BLOCK and (build := transform_points.builds.get(out.dtype)):
        build.entry(0, 1, *arguments)  # a microsecond counts here
    else:
        blocks = count_blocks(out.size, ITEMS_PER_BLOCK)
        transform_points(blocks, *arguments, work=10 * out.size, types_key=out.dtype)


@functools.lru_cache(256)
def _plan(h: tuple[int, ...], points: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, int, int]]:
    """The result's shape, its batch axes, and the kernel's sizes."""
    if h[-2:] == (2, 3):
        raise ValueError("H is 2×3, which looks like OpenCV's affine form; append the row (0, 0, 1)")
    if len(h) < 2 or min(h[-2:]) < 2:
        raise ValueError(f"H must have shape (..., E+1, D+1), to map D coordinates to E, not {h}")
    after, before = h[-2] - 1, h[-1] - 1
    if points[-1:] != (before,):
        raise ValueError(
            f"points must have shape (..., N, {before}) or ({before},) for H of shape {h}, not {points}; "
            "leave out the homogeneous 1"
        )
    try:
        batch = np.broadcast_shapes(h[:-2], points[:-2])
    except ValueError:
        raise ValueError(f"the batch axes of H {h} do not broadcast with those of points {points}") from None
    return (*batch, *points[-2:-1], after), batch, (math.prod(points[-2:-1]), before, after)


def _picks(own: tuple[int, ...], batch: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.arange(math.prod(own), dtype=np.int64).reshape(own), batch).ravel()


def _is_direct(out: Array, shape: tuple[int, ...], source: Array, matrices: Array) -> bool:
    """Whether the kernel can write straight into `out`, without overwriting what it has yet to read."""
    if not isinstance(out, np.ndarray) or out.dtype != source.dtype:
        raise TypeError(f"out must be an array of {source.dtype}, like the result")
    if out.shape != shape or not out.flags.writeable:
        raise ValueError(f"out must be writeable and have shape {shape}; it has {out.shape}")
    in_place = out.shape == source.shape and address_of(out) == address_of(source)
    clear = (in_place or not np.may_share_memory(out, source)) and not np.may_share_memory(out, matrices)
    return clear and type(out) is np.ndarray and out.flags.carray
