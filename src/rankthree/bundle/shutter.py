"""The shifts that a rolling shutter gives an estimate's observations. Taking them off leaves a global shutter's."""

import copy

import numpy as np

from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, spread, where, with_lane
from .._kernels.runtime.span import Span, as_lanes, local_zeros, local_zeros_like
from .._kernels.runtime.structs import Floats2, Floats3, struct
from ..camera.fields import FIELDS, PLACED
from ..camera.projection import project
from ..camera.shutter import REACH, SPAN, row_of, stencils
from ..scene.estimate import Estimate, first_items, load_cameras, on_frames
from ..scene.observations import ByFrame, rows_in
from ..scene.picture import size_of
from ..scene.points import POSITION, get4
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import rows_of, share_by_rows
from .triangulate import CAMERA_ITEMS, triangulate

# Of the picture's width. More comes from a point beside a neighbouring camera, and would outweigh all others.
LARGEST_SHIFT = 0.1


@struct
class _Path:
    """Every frame's camera and stencil, by its number. The cameras have `REACH` spare rows at each end."""

    cameras: Floats2
    stencils: Floats3
    linear: float
    quadratic: float


@routine
def shutter_shifts(estimate: Estimate, whole: Estimate, linear: float, quadratic: float) -> Floats3:
    """Like the tiles' pixels: `linear` × row × velocity + `quadratic` × row² × half the acceleration.

    `whole` has the cameras of the frames around, in the same axes. The shift is zero where there is no point.
    """
    cameras, is_placed = zeros((whole.seen.frames + 2 * REACH, FIELDS)), zeros(whole.seen.frames, np.bool_)
    for camera in cameras:
        camera[:] = whole.cameras.table[0]
    for place, frame in enumerate(whole.frames):
        cameras[frame + REACH] = whole.cameras.table[place]
        is_placed[frame] = whole.cameras.table[place, PLACED] > 0
    shifts = zeros(estimate.tiles.xy.shape)
    path = _Path(cameras, stencils(is_placed), linear, quadratic)
    _shift_tiles(estimate.tiles.blocks, estimate.tiles.work, estimate, path, shifts)
    return shifts


@block_routine
def _shift_tiles(block: int, blocks: int, estimate: Estimate, path: _Path, shifts: Floats3) -> None:
    tiles, size = estimate.tiles, size_of(estimate.unknowns.picture)
    camera, frames = as_lanes(local_zeros(CAMERA_ITEMS)), local_zeros_like(tiles.frame, LANES)
    for tile in share_by_rows(tiles.starts, block, blocks):
        point = get4(as_lanes(estimate.points.table), POSITION, tile)
        for row in rows_of(tiles, tile):
            time = row_of(size, as_lanes(tiles.xy)[row, 0, 0], as_lanes(tiles.xy)[row, 1, 0])
            u = v = spread(0.0)
            for k in range(SPAN):
                for lane in range(LANES):
                    frames[lane] = estimate.frames[tiles.frame[row, lane]] + k
                load_cameras(path.cameras, frames, False, camera)
                weight, pixel = _weights(path, frames, k, time), project(camera, point).pixel
                u += weight * pixel[0]
                v += weight * pixel[1]
            is_possible = abs(u) + abs(v) < LARGEST_SHIFT * estimate.unknowns.picture.width
            as_lanes(shifts)[row, 0, 0] = where(is_possible, u, 0.0)
            as_lanes(shifts)[row, 1, 0] = where(is_possible, v, 0.0)


@compact
def _weights(path: _Path, frames: Span, k: int, time: Vector) -> Vector:
    velocity = acceleration = spread(0.0)
    for lane in range(LANES):
        velocity = with_lane(velocity, lane, path.stencils[frames[lane] - k, 0, k])
        acceleration = with_lane(acceleration, lane, path.stencils[frames[lane] - k, 1, k])
    return time * (path.linear * velocity + time * path.quadratic * acceleration)


@routine
def without_shutter(seen: ByFrame, whole: Estimate, readout: float) -> ByFrame:
    """The observations as a global shutter would have them, going by an estimate on all their frames."""
    fit = on_frames(whole, seen, whole.frames, whole.cameras)
    triangulate(fit, THRESHOLDS.glitch, 0.1)
    shifts, corrected = shutter_shifts(fit, whole, readout, readout * readout), copy.copy(seen)
    corrected.xy = copied(seen.xy)
    items = first_items(fit)
    for frame in fit.frames:
        for k in rows_in(seen, frame):
            row, lane = divmod(items[seen.track[k]], LANES)
            corrected.xy[k, 0] -= shifts[row, 0, lane]
            corrected.xy[k, 1] -= shifts[row, 1, lane]
            items[seen.track[k]] += LANES
    return corrected
