"""The gauge of a result: the first placed camera's axes, the centroid as the origin, and a pixel as the unit."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.affine.cameras import settle_mirror
from .._kernels.projection.camera import ASPECT, SKEW
from .._kernels.runtime.jit import Array
from .cameras import MIRROR, Cameras
from .lens import Lens
from .unknowns import CENTER, DISTORTION, Unknowns


class Gauged(NamedTuple):
    points: Array
    cameras: Array
    rotations: Array | None
    scales: Array | None
    lens: Lens | None
    unit: float  # how long the estimate's unit now is


def in_gauge(cameras: Cameras, unknowns: Unknowns, homogeneous: Array, in_first_frame: Array) -> Gauged:
    """`cameras` are by frame. The rows of `homogeneous`, (P, 4), are NaN for the tracks that are not used."""
    placed = cameras.placed
    cameras = Cameras(np.where(placed[:, None], cameras.table, np.nan))
    first, axes = cameras.table[placed.argmax()], cameras.rotations[placed.argmax()]
    lens = lens_of(cameras, first, unknowns) if unknowns.has_perspective else None
    if lens is not None and unknowns.at_infinity:
        directions, rotations = np.einsum("ij,pj->pi", axes, homogeneous[:, :3]), cameras.rotations @ axes.T
        matrices = lens.K @ np.concatenate([rotations, 0 * rotations[..., :1]], axis=2)
        return Gauged(
            directions / np.linalg.norm(directions, axis=1, keepdims=True), matrices, rotations, None, lens, 1.0
        )
    points = homogeneous[:, :3] / homogeneous[:, 3:]
    centroid = points[np.isfinite(points[:, 0])].mean(axis=0)
    points, origins = points - centroid, cameras.poses[..., :3] @ centroid + cameras.poses[..., 3]
    if lens is None:
        return _without_perspective(cameras, first, points, origins, unknowns.model)
    shifts = (origins + np.outer(1 / cameras.perspective, [0, 0, 1])) / cameras.scales[:, None]
    points, rotations = np.einsum("ij,pj->pi", axes, points), cameras.rotations @ axes.T
    focal, depth = np.broadcast_to(lens.focal * math.sqrt(first[ASPECT]), len(placed)), shifts[placed.argmax(), 2]
    unit = focal[placed.argmax()] / (depth if depth > 0 else depth + np.nanmedian(points[in_first_frame, 2]))
    matrices = lens.K @ np.concatenate([rotations, unit * shifts[..., None]], axis=2)
    scales = focal / np.where(shifts[:, 2] > 0, unit * shifts[:, 2], np.nan)
    return Gauged(unit * points, matrices, rotations, scales, lens, unit)


def _without_perspective(cameras: Cameras, first: Array, points: Array, origins: Array, model: str) -> Gauged:
    placed, rotations, scales, unit, rows = cameras.placed, None, None, 1.0, cameras.poses[:, :2, :3]
    if model != "affine":
        axes, unit = cameras.rotations[placed.argmax()], cameras.scales[placed.argmax()]
        rotations, scales = cameras.rotations @ axes.T, cameras.scales / unit
        settled = rotations[placed]
        flip = MIRROR if settle_mirror(settled) else np.ones(3)
        rotations[placed], points = settled, np.einsum("ij,pj->pi", unit * flip[:, None] * axes, points)
        rows = scales[:, None, None] * rotations[:, :2]
    matrices = np.zeros((len(placed), 3, 4))
    matrices[:, :2] = np.array([[1, first[SKEW]], [0, first[ASPECT]]]) @ np.concatenate(
        [rows, origins[:, :2, None]], axis=2
    )
    matrices[:, :, 3] += *first[CENTER], 1.0
    matrices[~placed] = np.nan
    return Gauged(points, matrices, rotations, scales, None, unit)


def lens_of(cameras: Cameras, first: Array, unknowns: Unknowns) -> Lens:
    given = unknowns.lens
    zooms = unknowns.zooms or bool(np.ndim(given.focal))
    focal = 1 / (cameras.perspective if zooms else first[0]) if given.focal is None else given.focal
    return Lens(focal, first[CENTER], given.distortion or first[DISTORTION[:2]], first[ASPECT], zooms, first[SKEW])
