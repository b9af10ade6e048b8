"""From directions in a camera to its pixels, and back, for many at once."""

import math

from .._kernels.dense.space import inner, put, times, vec3
from .._kernels.runtime.jit import Array, inline
from .._kernels.runtime.parallel import block_kernel, share
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES, Vector, in_lane, spread, where, with_lane
from .._kernels.runtime.span import Span, as_lanes, local_zeros, span
from .._kernels.runtime.structs import Floats, Floats2
from .fields import PERSPECTIVE
from .projection import project, undistorted

TOLERANCE = 1e-9  # pixels
POINTS_PER_BLOCK, WORK_PER_POINT = 8192, 50
RUN = 16  # vectors

_IDEAL_ITEMS = 3 * LANES


@block_kernel
def to_pixels(block: int, blocks: int, camera: Array, rays: Array, out: Array) -> None:
    """`camera` has the identity as its pose. A ray that does not point forwards gives NaN."""
    start, stop = share(len(rays), block, blocks)
    _project(span(camera), span(rays)[start:stop], span(out)[start:stop])


@block_kernel
def to_rays(block: int, blocks: int, camera: Array, pixels: Array, out: Array) -> None:
    """Unit vectors. A pixel that no ray reaches gives NaN."""
    start, stop = share(len(pixels), block, blocks)
    _unproject(span(camera), span(pixels)[start:stop], span(out)[start:stop])


@routine
def unproject_pixels(camera: Floats, pixels: Floats2, out: Floats2) -> None:
    """`to_rays`, for routines."""
    _unproject(camera, pixels, out)


@inline
def _project(camera: Span, rays: Span, out: Span) -> None:
    for first in range(0, len(rays), LANES):
        some = rays[first : first + LANES]
        depth = _column(some, 2)
        factor = where(depth > 0.0, 1.0 / (camera[PERSPECTIVE] * depth), math.nan)
        u, v = project(camera, (factor * _column(some, 0), factor * _column(some, 1), spread(0.0), spread(1.0))).pixel
        _put_rows((u, v), out[first : first + LANES])


@inline
def _unproject(camera: Span, pixels: Span, out: Span) -> None:
    """In two short loops, whose turns the processor can overlap. Each turn is one long chain of operations."""
    ideal = as_lanes(local_zeros(RUN, _IDEAL_ITEMS))
    for start in range(0, len(pixels), RUN * LANES):
        firsts = range(start, min(start + RUN * LANES, len(pixels)), LANES)
        for k, first in enumerate(firsts):
            some = pixels[first : first + LANES]
            put(ideal[k], undistorted(camera, _column(some, 0), _column(some, 1), TOLERANCE))
        for k, first in enumerate(firsts):
            x, y, distance = vec3(ideal[k])
            ray = x, y, spread(1 / camera[PERSPECTIVE])
            ray = times(where(distance <= TOLERANCE, 1.0 / math.sqrt(inner(ray, ray)), math.nan), ray)
            _put_rows(ray, out[first : first + LANES])


@inline
def _put_rows(columns: tuple[Vector, ...], rows: Span) -> None:
    for lane in range(LANES):
        if lane < len(rows):  # with constant bounds, both loops unroll
            for k, column in enumerate(columns):
                rows[lane, k] = in_lane(column, lane)


@inline
def _column(rows: Span, column: int) -> Vector:
    found = spread(0.0)
    for lane in range(LANES):
        found = with_lane(found, lane, rows[min(lane, len(rows) - 1), column])
    return found
