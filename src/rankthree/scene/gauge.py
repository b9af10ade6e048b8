"""The gauge of a result: the first placed camera's axes, the centroid as the origin, and a pixel as the unit."""

from typing import NamedTuple

import numpy as np

from .._kernels.affine.cameras import settle_mirror
from .._kernels.runtime.jit import Array
from ..camera.cameras import MIRROR, Cameras
from ..camera.fields import ASPECT, CENTER, PERSPECTIVE, PLACED, POSE, SKEW
from ..camera.poses import PoseModel
from .lens import Lens
from .model import by_use
from .unknowns import LensPrior, Unknowns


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
    at = int(placed.argmax())
    axes = cameras.rotations[at]
    lens = lens_of(cameras, at, unknowns.prior, unknowns.zooms) if unknowns.has_perspective else None
    if lens is not None and unknowns.at_infinity:
        directions, rotations = np.einsum("ij,pj->pi", axes, homogeneous[:, :3]), cameras.rotations @ axes.T
        matrices = lens.K @ np.concatenate([rotations, 0 * rotations[..., :1]], axis=2)
        return Gauged(
            directions / np.linalg.norm(directions, axis=1, keepdims=True), matrices, rotations, None, lens, 1.0
        )
    points = homogeneous[:, :3] / homogeneous[:, 3:]
    if lens is None:
        return without_perspective(cameras, points, unknowns.pose)
    is_in_first = np.bincount(in_first_frame, minlength=len(points)) > 0
    batch = pinholes_in_gauge(cameras.table[None], points[None], is_in_first[None], np.array([at]))
    points, matrices, rotations, scales, unit = (part[0] for part in batch)
    return Gauged(points, matrices, rotations, scales, lens, unit)


def pinholes_in_gauge(tables: Array, points: Array, in_first_frame: Array, first: Array) -> tuple[Array, ...]:
    """The points, cameras, rotations, scales and units of a batch, each with its `first` placed frame."""
    poses, focals = tables[..., POSE:PLACED].reshape(*tables.shape[:2], 3, 4), 1 / tables[..., PERSPECTIVE]
    points, shifts = _centered(poses, points)
    shifts[..., 2] += focals
    sizes = np.sqrt(np.einsum("bfi,bfi->bf", poses[:, :, 2, :3], poses[:, :, 2, :3]))
    rotations, shifts = poses[..., :3] / sizes[..., None, None], shifts / sizes[..., None]
    firsts = np.arange(len(first)), first
    turn, depths = rotations[firsts].mT, shifts[firsts][:, 2]
    points, rotations = np.einsum("bpi,bij->bpj", points, turn), rotations @ turn[:, None]
    for k in np.flatnonzero(depths <= 0):  # the centroid of a walk lies behind a first camera that looks back
        depths[k] += np.nanmedian(points[k, in_first_frame[k], 2])
    mean_focals = focals * np.sqrt(tables[..., ASPECT])
    units = mean_focals[firsts] / depths
    shifts *= units[:, None, None]
    K = np.zeros_like(rotations)
    K[..., 0, 0], K[..., 0, 1], K[..., 1, 1] = focals, focals * tables[..., SKEW], focals * tables[..., ASPECT]
    K[..., :2, 2], K[..., 2, 2] = tables[..., CENTER], 1.0
    scales = mean_focals / np.where(shifts[..., 2] > 0, shifts[..., 2], np.nan)
    return (
        units[:, None, None] * points,
        K @ np.concatenate([rotations, shifts[..., None]], axis=3),
        rotations,
        scales,
        units,
    )


def _centered(poses: Array, points: Array) -> tuple[Array, Array]:
    """The points about their centroid, and where the cameras see that. Both may be batches."""
    is_used = np.isfinite(points[..., :1])
    total = np.einsum("...pi->...i", np.where(is_used, points, 0.0))
    centroid = (total / is_used.sum(axis=-2))[..., None, :]
    return points - centroid, np.einsum("...ij,...j->...i", poses[..., :3], centroid) + poses[..., 3]


def without_perspective(cameras: Cameras, points: Array, pose: PoseModel) -> Gauged:
    """The rows of the cameras that are not placed are NaN."""
    first, (points, origins) = cameras.table[cameras.placed.argmax()], _centered(cameras.poses, points)
    placed, rotations, scales, unit, rows = cameras.placed, None, None, 1.0, cameras.poses[:, :2, :3]
    if pose.is_metric:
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


def lens_of(cameras: Cameras, first: int, prior: LensPrior, zooms: bool) -> Lens:
    """From the cameras by frame, of which that is the `first` placed one. A given focal length keeps its bits."""
    focals = prior.focals if len(prior.focals) else 1 / (cameras.perspective if zooms else cameras.perspective[[first]])
    focal = focals if zooms or len(focals) > 1 else float(focals[0])
    return Lens.from_fields(cameras.table[first], focal, max(prior.coefficients, 2), prior.readout)


def lenses_of(cameras: Cameras, unknowns: Unknowns) -> tuple[list[Lens], Array]:
    """The lenses, the most used first, and each frame's. Frames that differ only in the focal length share a zoom."""
    keys, prior = cameras.lenses.copy(), unknowns.prior
    is_zoom = len(prior.focals) > 1 or unknowns.private == 1 << PERSPECTIVE
    if is_zoom:
        keys[:, PERSPECTIVE] = 0.0
    firsts, lens_of_frame = by_use(keys, cameras.placed)
    cameras = Cameras(np.where(cameras.placed[:, None], cameras.table, np.nan))
    return [lens_of(cameras, first, prior, is_zoom) for first in firsts], lens_of_frame
