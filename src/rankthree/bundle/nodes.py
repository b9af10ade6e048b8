"""The nodes of the reduced camera system's matrix: single frames where its factor is cheap, and else clusters.

A cluster moves along a few modes, which are the changes of the world that cost its frames next to nothing. Which nodes
are coupled follows from the tracks, so a loop or an unordered set needs nothing of its own.
"""

import math

import numpy as np

from .._kernels.dense.order import numbers_up_to
from .._kernels.dense.skyline import Skyline, factor_work, skyline_of
from .._kernels.dense.space import ZERO, Vec3, apply, cross, inner, multiple, plus, put, times, transpose
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span, local_zeros
from .._kernels.runtime.structs import Floats3, Ints, struct
from ..camera.cameras import placed_frames
from ..camera.fields import FOCAL, PERSPECTIVE, PLACED, POSE_SIZE, SCALE, SHIFT, TURN, UNKNOWNS, has
from ..camera.poses import axes, look_at, squared_scale, to_camera
from ..scene.tiles import Tiles
from .system import System, columns_in, row_of

# Costs in cycles: of an observation in a product with the system, of a frame there, of an observation in the matrix of
# clusters, of a pair of nodes that a track couples, and of a product of vectors in the factor.
PRODUCT_COST, FRAME_COST, CLUSTER_COST, PAIR_COST, FACTOR_COST = 14.0, 500.0, 30.0, 12.0, 0.6
PRODUCTS = 4.0, 100.0  # in a solve: so many, and so many more over the length of a typical track

LEAST_CLUSTER, CLUSTERS_PER_TRACK = 8, 8  # frames; and for the track of a typical observation
CLUSTERS_PER_PIECE, AFFINE_PIECE = 24, 96  # the latter in frames
FEW_LENSES = 8
STRETCH = 3  # the place of that mode


@struct
class Nodes:
    node_of: Ints  # for each row of a vector; -1 if it is left out
    modes: Floats3  # (F, own, LANES): each unknown's step along each mode. Empty if the nodes are single frames
    matrix: Skyline
    piece: int  # the most rows of a tile that count as one track. Longer ones are cut, or they would couple all nodes


@routine
def choose_nodes(system: System, solves: int) -> Nodes:
    """The more `solves` are to come, the more a factor may cost."""
    estimate, tiles = system.estimate, system.estimate.tiles
    squares = 0.0
    for tile in range(tiles.count):
        squares += LANES * (tiles.starts[tile + 1] - tiles.starts[tile]) ** 2
    typical = squares / (LANES * len(tiles.frame))
    product = PRODUCT_COST * tiles.observations + FRAME_COST * len(estimate.frames)
    budget = CLUSTER_COST * tiles.observations + solves * (PRODUCTS[0] + PRODUCTS[1] / typical) * product
    budget -= PAIR_COST * squares / 2 * (system.parts**2 if estimate.constraints.lenses > FEW_LENSES else 1)
    if not estimate.unknowns.pose.is_metric:  # its cameras have too many slow modes for clusters
        return _nodes_of(system, 1, AFFINE_PIECE, _earliest_frames(system, AFFINE_PIECE))
    if budget > 0:
        nodes = _nodes_of(system, 1, tiles.longest, _earliest_frames(system, tiles.longest))
        if FACTOR_COST * factor_work(nodes.matrix) < budget:
            return nodes
    cluster = max(LEAST_CLUSTER, int(typical) // CLUSTERS_PER_TRACK)
    piece = CLUSTERS_PER_PIECE * cluster
    earliest = _earliest_frames(system, piece)
    nodes = _nodes_of(system, cluster, piece, earliest)
    while FACTOR_COST * factor_work(nodes.matrix) > 2 * product and cluster < len(estimate.frames):
        cluster *= 2
        nodes = _nodes_of(system, cluster, piece, earliest)
    nodes.modes = zeros((len(estimate.frames), system.own, LANES))
    return nodes


@inline
def end_of_piece(tiles: Tiles, tile: int, piece: int, row: int) -> int:
    """Cuts are staggered, or complete tracks would all break at the same frames."""
    start, stop = tiles.starts[tile], tiles.starts[tile + 1]
    if stop - start <= piece:
        return stop
    return min(row + piece - (row - start + 37 * tile) % piece, stop)


@routine
def _earliest_frames(system: System, piece: int) -> Ints:
    """For each frame, the first placed one with which it shares a piece of a kept track."""
    estimate, tiles = system.estimate, system.estimate.tiles
    earliest, table = numbers_up_to(len(estimate.frames)), estimate.cameras.table
    for p, is_kept in enumerate(estimate.kept):
        row, stop = tiles.starts[p // LANES], tiles.starts[p // LANES + 1]
        while is_kept and row < stop:
            end, lane = end_of_piece(tiles, p // LANES, piece, row), p % LANES
            while row < end - 1 and not table[tiles.frame[row, lane], PLACED]:
                row += 1
            first = tiles.frame[row, lane]
            for frames in tiles.frame[row:end]:
                earliest[frames[lane]] = min(earliest[frames[lane]], first)
            row = end
    return earliest


@routine
def _nodes_of(system: System, cluster: int, piece: int, earliest: Ints) -> Nodes:
    node_of, sizes = _numbered(system, cluster)
    first = numbers_up_to(len(sizes))
    for frame, other in enumerate(earliest):
        for part in range(system.parts):
            node = node_of[row_of(system, frame, part)]
            if node >= 0 and node_of[frame] >= 0:
                first[node] = min(first[node], node_of[other])
    return Nodes(node_of, zeros((0, 0, 0)), skyline_of(first, sizes), piece)


@compact
def _numbered(system: System, cluster: int) -> tuple[Span, Span]:
    """Each row's node, and the nodes' sizes. A lens follows its last frame, unless it has fewer than a cluster does."""
    estimate, lens_of_frame = system.estimate, system.estimate.constraints.lens_of_frame
    placed = placed_frames(estimate.cameras)
    users, last = zeros(estimate.constraints.lenses, np.int64), zeros(estimate.constraints.lenses, np.int64)
    for frame in placed:
        users[lens_of_frame[frame]] += 1
        last[lens_of_frame[frame]] = frame
    node_of, sizes, nodes = zeros(len(system.right), np.int64), zeros(len(system.right), np.int64), 0
    node_of[:] = -1
    for start in range(0, len(placed), cluster):
        for frame in placed[start : start + cluster]:
            node_of[frame] = nodes
        sizes[nodes] = system.own if cluster == 1 else LANES
        nodes += 1
        for frame in placed[start : start + cluster]:
            lens = lens_of_frame[frame]
            if frame == last[lens] and (users[lens] >= cluster or len(users) <= FEW_LENSES):
                for part in range(1, system.parts):
                    node_of[row_of(system, frame, part)] = nodes
                    sizes[nodes] = columns_in(system, part)[1] - columns_in(system, part)[0]
                    nodes += 1
    return node_of, sizes[:nodes]


@routine
def uncoupled(system: System, coarse: Nodes, by_frame: bool) -> Nodes:
    """Nodes that no track couples: the `coarse` ones, or single frames, each with any lens that it has to itself."""
    node_of, sizes = _numbered(system, 1) if by_frame else (coarse.node_of, _sizes(coarse.matrix))
    first, users = numbers_up_to(len(sizes)), zeros(system.estimate.constraints.lenses, np.int64)
    for lens in system.estimate.constraints.lens_of_frame:
        users[lens] += 1
    for frame in placed_frames(system.estimate.cameras):
        for part in range(1, system.parts):
            row = row_of(system, frame, part)
            is_private = users[system.estimate.constraints.lens_of_frame[frame]] == 1 and coarse.node_of[row] < 0
            if node_of[row] >= 0:
                first[node_of[row]] = node_of[frame if is_private else row_of(system, frame, 1)]
    return Nodes(node_of, coarse.modes[: 0 if by_frame else len(coarse.modes)], skyline_of(first, sizes), 0)


@compact
def _sizes(matrix: Skyline) -> Span:
    sizes = zeros(len(matrix.first), np.int64)
    for node in range(len(sizes)):
        sizes[node] = matrix.offsets[node + 1] - matrix.offsets[node]
    return sizes


@compact
def held_unknowns(system: System, frame: int) -> int:
    """As a set: those that its pose model lacks, or that the caller holds."""
    free = system.estimate.unknowns.own | system.estimate.unknowns.shared
    return ~free | system.estimate.constraints.held[frame]


@routine
def find_modes(system: System, nodes: Nodes) -> None:
    """At the present cameras."""
    table, placed, start = system.estimate.cameras.table, placed_frames(system.estimate.cameras), 0
    steps = local_zeros(LANES, UNKNOWNS)
    while start < len(placed):
        middle, view, stop = ZERO[0], ZERO[0], start
        while stop < len(placed) and nodes.node_of[placed[stop]] == nodes.node_of[placed[start]]:
            camera = table[placed[stop]]
            middle = plus(middle, 1.0, look_at(camera))
            view = plus(view, 1 / math.sqrt(squared_scale(camera)), axes(camera)[2])
            stop += 1
        for frame in placed[start:stop]:
            _steps_along_modes(table[frame], times(1 / (stop - start), middle), times(1 / (stop - start), view), steps)
            held = held_unknowns(system, frame)
            for k, unknown in enumerate(system.columns[: system.own]):
                for mode in range(LANES):
                    nodes.modes[frame, k, mode] = 0.0 if has(held, unknown) else steps[mode, unknown]
            if has(system.estimate.unknowns.private & ~held, FOCAL):  # which takes the scale along
                nodes.modes[frame, POSE_SIZE - 1, STRETCH] += 1.0
        start = stop


@inline
def _steps_along_modes(camera: Span, middle: Vec3, direction: Vec3, out: Span) -> None:
    """A frame's step when the world turns about its cluster's `middle`, is stretched, shifts, or grows.

    The stretch is along the cluster's `direction` of view, which is all but what another focal length does.
    """
    matrix, rho, nothing = transpose(axes(camera)), camera[PERSPECTIVE], ZERO[0]
    rotation = multiple(1 / math.sqrt(squared_scale(camera)), matrix)
    pivot, view = to_camera(camera, (middle[0], middle[1], middle[2], 1.0)), apply(direction, rotation)
    for axis in range(3):
        _put_step(rotation[axis], cross(pivot, rotation[axis]), 0.0, rho, out[axis])
        _put_step(nothing, matrix[axis], 0.0, rho, out[STRETCH + 1 + axis])
    _put_step((-view[1], view[0], 0.0), times(-inner(view, pivot), view), 0.0, rho, out[STRETCH])
    out[STRETCH, PERSPECTIVE] = out[STRETCH, FOCAL] = rho
    _put_step(nothing, times(-1.0, pivot), 1.0, rho, out[LANES - 1])


@compact
def _put_step(turn: Vec3, shift: Vec3, growth: float, rho: float, out: Span) -> None:
    put(out[TURN:], turn)
    out[SHIFT], out[SHIFT + 1] = shift[:2]
    out[SCALE] = growth - rho * shift[2]  # a shift along the axis changes the scale
