"""From directions in a camera to its pixels, and back, for many at once."""

import math

from .._kernels.dense.space import inner, times
from .._kernels.runtime.jit import inline
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, in_lane, spread, where, with_lane
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats, Floats2
from .fields import PERSPECTIVE
from .projection import project, undistorted

TOLERANCE = 1e-9  # pixels
POINTS_PER_BLOCK, WORK_PER_POINT = 8192, 50


@routine
def project_rays(camera: Floats, rays: Floats2, out: Floats2) -> None:
    """`camera` has the identity as its pose. A ray that does not point forwards gives NaN."""
    _project(count_blocks(len(rays), POINTS_PER_BLOCK), WORK_PER_POINT * len(rays), camera, rays, out)


@routine
def unproject_pixels(camera: Floats, pixels: Floats2, out: Floats2) -> None:
    """Unit vectors. A pixel that no ray reaches gives NaN."""
    _unproject(count_blocks(len(pixels), POINTS_PER_BLOCK), WORK_PER_POINT * len(pixels), camera, pixels, out)


@block_routine
def _project(block: int, blocks: int, camera: Floats, rays: Floats2, out: Floats2) -> None:
    start, stop = share(len(rays), block, blocks)
    for first in range(start, stop, LANES):
        some = rays[first : min(first + LANES, stop)]
        depth = _column(some, 2)
        factor = where(depth > 0.0, 1.0 / (camera[PERSPECTIVE] * depth), math.nan)
        u, v = project(camera, (factor * _column(some, 0), factor * _column(some, 1), spread(0.0), spread(1.0))).pixel
        for lane in range(len(some)):
            out[first + lane, 0], out[first + lane, 1] = in_lane(u, lane), in_lane(v, lane)


@block_routine
def _unproject(block: int, blocks: int, camera: Floats, pixels: Floats2, out: Floats2) -> None:
    start, stop = share(len(pixels), block, blocks)
    for first in range(start, stop, LANES):
        some = pixels[first : min(first + LANES, stop)]
        x, y, distance = undistorted(camera, _column(some, 0), _column(some, 1), TOLERANCE)
        ray = x, y, spread(1 / camera[PERSPECTIVE])
        ray = times(where(distance <= TOLERANCE, 1.0 / math.sqrt(inner(ray, ray)), math.nan), ray)
        for lane in range(len(some)):
            for axis in range(3):
                out[first + lane, axis] = in_lane(ray[axis], lane)


@inline
def _column(rows: Span, column: int) -> Vector:
    found = spread(0.0)
    for lane in range(LANES):
        found = with_lane(found, lane, rows[min(lane, len(rows) - 1), column])
    return found
