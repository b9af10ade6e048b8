"""One pass gives each frame's JᵀJ, and what the points take away from those on the nodes: their Schur complement."""

import copy

import numpy as np

from .._kernels.dense.skyline import Skyline, blocks_of, count_values, subtract_products
from .._kernels.dense.space import put, vec3
from .._kernels.dense.vectors import add_multiple
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import inline, step
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, in_lane, lane_bits, spread
from .._kernels.runtime.span import Span, as_lanes, as_numbers, flattened, local_zeros
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Floats4, Ints, struct
from .._kernels.runtime.transpose import transpose_lanes
from ..scene.points import WEIGHT, no_information, plus_square, whitened, whitening_of
from ..scene.tiles import share_by_rows
from .nodes import Nodes, end_of_piece
from .system import (
    FIRST_UNKNOWN,
    MOST_ITEMS,
    System,
    columns_from,
    columns_in,
    has_weight,
    jacobian_scratch,
    jacobians_of,
    row_of,
)

DEPTH = 3 * LANES  # the points' unknowns in a tile
OBSERVATIONS_PER_VALUE = 0.3  # that make another copy of the sums worth its memory and its adding up
PIECE_RIDGE = 1e-10


@struct
class Panel:
    """How the nodes that a tile sees pull on its points. Between tiles it is all zeros."""

    slot_of: Ints  # for each node, one more than its place here
    nodes: Ints
    lanes: Ints  # for each slot, a bit for each track that the node sees
    pulls: Floats3  # (slots, DEPTH, LANES): for each axis of each point, a vector over the node's unknowns
    chosen: Ints  # scratch
    count: int


@routine
def build_schur(system: System, nodes: Nodes, frames: Floats3, from_points: Floats) -> None:
    """`frames`, (F, columns, parts) vectors, lacks the parts before a column's own. `from_points` fills a matrix."""
    tiles, size = system.estimate.tiles, count_values(nodes.matrix)
    work = 4 * tiles.work + (0 if len(nodes.modes) else 100 * tiles.longest * tiles.observations)
    values = OBSERVATIONS_PER_VALUE * (size + frames.shape[0] * frames.shape[1] * frames.shape[2])
    blocks = min(tiles.blocks, max(count_blocks(tiles.observations, int(values) + 1), 2))
    more_frames, more_values = zeros((blocks - 1, *frames.shape)), zeros((blocks - 1, size))
    _add_tiles(blocks, work, system, nodes, frames, from_points, more_frames, more_values)
    for block in range(blocks - 1):
        add_multiple(flattened(frames), 1.0, flattened(more_frames[block]))
        add_multiple(from_points, 1.0, more_values[block])


@block_routine
def _add_tiles(
    block: int,
    blocks: int,
    system: System,
    nodes: Nodes,
    frames: Floats3,
    values: Floats,
    more_frames: Floats4,
    more_values: Floats2,
) -> None:
    tiles, scratch, matrix = system.estimate.tiles, jacobian_scratch(system), copy.copy(nodes.matrix)
    if block:
        frames, values = more_frames[block - 1], more_values[block - 1]
    else:
        frames[:] = values[:] = 0.0
    matrix.values = values
    most = min(len(matrix.first), LANES * system.parts * min(tiles.longest, nodes.piece))
    numbers = zeros((3, most), np.int64)
    panel = Panel(
        zeros(len(matrix.first), np.int64), numbers[0], numbers[1], zeros((most, DEPTH, LANES)), numbers[2], 0
    )
    for tile in share_by_rows(tiles.starts, block, blocks):
        if has_weight(system, tile):
            jacobians, start, row = jacobians_of(system, tile, scratch), tiles.starts[tile], tiles.starts[tile]
            counted = lane_bits(as_lanes(system.estimate.points.table)[WEIGHT, tile] > 0.0)
            while row < tiles.starts[tile + 1]:
                end = end_of_piece(tiles, tile, nodes.piece, row)
                some = jacobians[row - start : end - start + 1]
                _add_rows(system, nodes, some, tiles.frame[row:end], counted, as_lanes(frames), panel)
                if end - row < tiles.starts[tile + 1] - start:
                    _whiten_anew(some[: end - row], panel)
                _subtract_panel(panel, matrix)
                row = end


@inline
def _add_rows(
    system: System, nodes: Nodes, jacobians: Span, frames: Span, counted: int, sums: Span, out: Panel
) -> None:
    """Each row is transposed, so that the lanes run over a node's unknowns."""
    across, down = as_lanes(local_zeros(MOST_ITEMS)), as_lanes(local_zeros(MOST_ITEMS))
    node_of, modes, parts, own = nodes.node_of, as_lanes(nodes.modes), system.parts, system.own
    pulls, slot_of = as_lanes(out.pulls), out.slot_of
    for row in range(len(frames)):
        for part in range(parts):
            u_columns, v_columns = columns_from(jacobians, row, FIRST_UNKNOWN + columns_in(system, part)[0])
            transpose_lanes(u_columns, across[LANES * part :])
            transpose_lanes(v_columns, down[LANES * part :])
        for lane in range(LANES):
            frame = frames[row, lane]
            if not counted >> lane & 1 or node_of[frame] < 0:
                continue
            u_items, v_items = as_numbers(jacobians[row, 0])[lane:], as_numbers(jacobians[row, 1])[lane:]
            for part in range(parts):
                u, v = across[LANES * part + lane], down[LANES * part + lane]
                _add_square(u_items, v_items, columns_in(system, part)[1], u, v, sums[frame], part)
                node = node_of[row_of(system, frame, part)]
                if node < 0:
                    continue
                if part == 0 and len(modes):
                    u, v = _along_modes(u_items, v_items, modes[frame][:own])
                if not slot_of[node]:
                    out.nodes[out.count] = node
                    slot_of[node] = out.count = out.count + 1
                slot = slot_of[node] - 1
                out.lanes[slot] |= 1 << lane
                for axis in range(3):
                    pulls[slot, 3 * lane + axis, 0] += u_items[LANES * axis] * u + v_items[LANES * axis] * v


@inline
def _add_square(u_items: Span, v_items: Span, columns: int, u: Vector, v: Vector, sums: Span, part: int) -> None:
    for k in range(columns):
        at = LANES * (FIRST_UNKNOWN + k)
        sums[k, part] += u_items[at] * u + v_items[at] * v


@inline
def _along_modes(u_items: Span, v_items: Span, modes: Span) -> tuple[Vector, Vector]:
    u = v = spread(0.0)
    for k in range(len(modes)):
        at = LANES * (FIRST_UNKNOWN + k)
        u, v = u + u_items[at] * modes[k, 0], v + v_items[at] * modes[k, 0]
    return u, v


@step
def _whiten_anew(jacobians: Span, panel: Panel) -> None:
    """A piece of a track is a point of its own, which only its own views hold."""
    information = no_information()
    for jacobian in jacobians:
        information = plus_square(plus_square(information, 1.0, vec3(jacobian[0])), 1.0, vec3(jacobian[1]))
    a, b, c, d, e, f = whitening_of(information, spread(PIECE_RIDGE))
    for lane in range(LANES):
        own = in_lane(a, lane), in_lane(b, lane), in_lane(c, lane), in_lane(d, lane), in_lane(e, lane), in_lane(f, lane)
        for slot in range(panel.count):
            if panel.lanes[slot] >> lane & 1:
                pulls = _pulls(panel, slot)[3 * lane :]
                put(pulls, whitened(own, vec3(pulls)))


@inline
def _pulls(panel: Panel, slot: int) -> Span:
    return as_lanes(flattened(panel.pulls[slot]))


@step
def _subtract_panel(panel: Panel, matrix: Skyline) -> None:
    """All the points at once if each is seen by most of the nodes, and else one by one."""
    slots, seen, shared = panel.count, 0, -1
    for lanes in panel.lanes[:slots]:
        shared &= lanes
        for lane in range(LANES):
            seen += lanes >> lane & 1
    if shared and 3 * seen > 2 * LANES * slots:  # one track sees them all, so every pair has a block
        _subtract_together(panel, matrix)
    else:
        for lane in range(LANES):
            _subtract_point(panel, lane, matrix)
    for slot in range(slots):
        panel.slot_of[panel.nodes[slot]] = panel.lanes[slot] = 0
    panel.count = 0


@inline
def _subtract_together(panel: Panel, matrix: Skyline) -> None:
    for a in range(panel.count):
        for b in range(panel.count):
            i, j = panel.nodes[a], panel.nodes[b]
            if j <= i:
                subtract_products(blocks_of(matrix, i, j, j + 1), _pulls(panel, b), _pulls(panel, a))
    panel.pulls[: panel.count] = 0.0


@inline
def _subtract_point(panel: Panel, lane: int, matrix: Skyline) -> None:
    chosen, nodes, count = panel.chosen, panel.nodes, 0
    for slot in range(panel.count):
        if panel.lanes[slot] >> lane & 1:
            place = count  # an insertion sort by node, which they nearly follow already
            while place and nodes[chosen[place - 1]] > nodes[slot]:
                chosen[place] = chosen[place - 1]
                place -= 1
            chosen[place] = slot
            count += 1
    values, offsets = as_lanes(matrix.values), matrix.offsets
    for place, a in enumerate(chosen[:count]):
        (x, y, z), i = vec3(_pulls(panel, a)[3 * lane :]), nodes[a]
        origin = matrix.starts[i] - offsets[matrix.first[i]]
        for b in chosen[: place + 1]:
            other, block = (
                panel.pulls[b][3 * lane :],
                values[origin + offsets[nodes[b]] : origin + offsets[nodes[b] + 1]],
            )
            for k in range(len(block)):
                block[k] = block[k] - other[0, k] * x - other[1, k] * y - other[2, k] * z
    for slot in chosen[:count]:
        panel.pulls[slot][3 * lane : 3 * lane + 3] = 0.0
