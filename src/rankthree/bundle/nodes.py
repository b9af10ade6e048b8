"""The nodes of the reduced camera system's band: single frames where a factor is cheap, and else runs of frames.

A run moves along a few modes, which are the changes of the world that cost its frames next to nothing.
"""

import math

import numpy as np

from .._kernels.bundle.schur import Nodes
from .._kernels.projection.camera import PERSPECTIVE, SCALE, SHIFT, TURN, UNKNOWNS
from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from ..scene.cameras import Cameras, in_lanes
from ..scene.unknowns import Unknowns
from .system import ReducedSystem, dot

# Costs, in products with the system.
PRODUCTS_PER_SOLVE, COARSE_BUILD = 5, 2
PACKETS_PER_CALL = 300  # what Python adds to a product
FACTOR_WORK_PER_PACKET = 6000  # rows times squared width

FACTOR_WORK = 4e7, 800  # beyond this, and so much more for each packet, long tracks are cut
LEAST_REACH, NODES_PER_TRACK = 6, 8  # the first in nodes; the second for the track of a typical observation
STRETCH = 3  # the place of that mode

_NO_MODES = np.zeros((0, 0, 0))


def fix_gauge(band: Array, groups: Array) -> None:
    """Tie the node that moves most to its place. A later system's gauge differs a little, and would be blown up."""
    count, group = groups.shape[1], groups[:, STRETCH, STRETCH].argmax()
    is_gauge = np.isin(np.arange(count), (0, 1, 2, 4, 5, 6, 7) if count >= 8 else (0, 1, 2))
    a, b = np.nonzero(np.triu(np.outer(is_gauge, is_gauge)))
    rows = group * count + a
    band[rows, rows % LANES + b - a] += groups[group, a, b]


def choose_nodes(system: ReducedSystem, solves: int) -> tuple[Nodes, bool]:
    """The band's nodes and reach, and whether it is the whole system."""
    estimate, (starts, group, _) = system.estimate, system.at.packets
    spans, width = (group[starts[1:] - 1] - group[starts[:-1]] + 1) * estimate.kept, LANES * system.own
    longest, product = max(int(spans.max()), 1), dot(np.diff(starts), estimate.kept) + PACKETS_PER_CALL
    factor = (
        dot(spans * 1.0, estimate.points.inliers) / LANES
        + system.groups * width**3 * longest**2 / FACTOR_WORK_PER_PACKET
    )
    if factor < (COARSE_BUILD + solves * PRODUCTS_PER_SOLVE) * product:
        return Nodes(system.own, 1, longest, _NO_MODES), True
    budget = FACTOR_WORK[0] + FACTOR_WORK[1] * product
    if (
        system.unknowns.model == "affine"
    ):  # its cameras have too many slow modes for larger nodes, so its tracks are cut
        reach = min(longest, max(LEAST_REACH, int(math.sqrt(10 * budget / (system.groups * width**3)))))
        return Nodes(system.own, 1, reach, _NO_MODES), reach == longest
    typical = dot(spans * 1.0, estimate.points.inliers) / dot(estimate.kept * 1.0, estimate.points.inliers)
    groups = max(int(typical / NODES_PER_TRACK), 1)
    modes = in_lanes(_node_modes(estimate.cameras, system.unknowns, LANES * groups))
    reach = groups * max(LEAST_REACH, int(math.sqrt(budget * groups / (system.groups * modes.shape[1] ** 3))))
    return Nodes(system.own, groups, min(longest, reach), modes), False


def _node_modes(cameras: Cameras, unknowns: Unknowns, length: int) -> Array:
    """(F, modes, own): each frame's step when the world shifts, or turns or grows about its node's look-at point.

    One more mode stretches it along the node's direction of view, which is all but what another focal length does.
    """
    placed, poses, rotations = cameras.placed, cameras.poses, cameras.rotations
    pivot = np.einsum("fij,fj->fi", poses[..., :3], _node_means(cameras.look_at, placed, length)) + poses[..., 3]
    steps, shifts = np.zeros((len(cameras), 9, UNKNOWNS)), np.zeros((len(cameras), 9, 3))
    steps[:, :3, TURN : TURN + 3], shifts[:, :3] = rotations.mT, np.cross(pivot[:, None], rotations.mT)
    view = np.einsum("fij,fj->fi", rotations, _node_means(rotations[:, 2], placed, length))
    steps[:, 3, TURN], steps[:, 3, TURN + 1] = -view[:, 1], view[:, 0]
    shifts[:, 3] = -view * (view * pivot).sum(axis=1, keepdims=True)
    shifts[:, 4:7] = poses[..., :3].mT
    steps[:, 7, SCALE], shifts[:, 7] = 1.0, -pivot
    steps[:, 8, PERSPECTIVE] = 1.0
    steps[..., SHIFT : SHIFT + 2] = shifts[..., :2]
    steps[..., SCALE] -= cameras.perspective[:, None] * shifts[..., 2]  # a shift along the axis changes the scale
    modes = [0, 1, 2, 3] + [4, 5, 6, 7] * (not unknowns.at_infinity) + [8] * unknowns.zooms
    return steps[:, modes][..., unknowns.own] * placed[:, None, None]


def _node_means(values: Array, placed: Array, length: int) -> Array:
    """For each frame, the mean over the placed frames of its node."""
    firsts = np.arange(0, len(values), length)
    means = (
        np.add.reduceat(values * placed[:, None], firsts) / np.maximum(np.add.reduceat(placed * 1, firsts), 1)[:, None]
    )
    return means.repeat(length, axis=0)[: len(values)]
