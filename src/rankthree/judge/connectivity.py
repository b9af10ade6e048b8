"""Which frames hold together: those that firm points join, directly or through other frames."""

import numpy as np

from .._kernels.dense.vectors import total
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, Mask
from ..bundle.tally import LINK_COUNT
from ..scene.covisibility import by_track, frames_of_track
from ..scene.estimate import Estimate
from ..scene.observations import ByFrame, rows_in
from ..scene.tiles import rows_of


@routine
def keep_largest_piece(estimate: Estimate, counts: Floats2, least: int, frames: Mask) -> None:
    """Of the `frames` of a mask, in place. A piece takes in another if `least` firm points are inliers in both.

    Runs of neighbours in the order, whose `counts` of links tell at once, are the first pieces.
    """
    piece_of, sizes, pieces = zeros(len(frames), np.int64), zeros(len(frames), np.int64), 0
    for frame, is_chosen in enumerate(frames):
        pieces += is_chosen and not (frame and frames[frame - 1] and counts[frame, LINK_COUNT] >= least)
        piece_of[frame] = pieces - 1 if is_chosen else -1
        sizes[max(pieces - 1, 0)] += is_chosen
    if pieces < 2:
        return
    links, sizes = _links(estimate, piece_of, pieces), sizes[:pieces]
    best, most = zeros(pieces, np.bool_), 0
    while total(sizes) > most:
        members, size = _grown(links, _largest(sizes), pieces, least), 0
        for piece in range(pieces):
            size += members[piece] * sizes[piece]
            sizes[piece] *= not members[piece]
        if size > most:
            best, most = members, size
    for frame, piece in enumerate(piece_of):
        frames[frame] = piece >= 0 and best[piece]


@compact
def _largest(sizes: Span) -> int:
    largest = 0
    for piece, size in enumerate(sizes):
        if size > sizes[largest]:
            largest = piece
    return largest


@compact
def _links(estimate: Estimate, piece_of: Span, pieces: int) -> ByFrame:
    """The firm tracks that are inliers in several pieces, as if each were a frame that sees those."""
    tiles, last_track = estimate.tiles, zeros(pieces, np.int64)
    starts, seen_pieces, links, count = (
        zeros(len(estimate.firm) + 1, np.int64),
        zeros(tiles.observations, np.int32),
        0,
        0,
    )
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            for row in rows_of(tiles, p // LANES):
                piece = piece_of[tiles.frame[row, p % LANES]]
                if estimate.inliers[row, p % LANES] and piece >= 0 and last_track[piece] != p + 1:
                    last_track[piece] = p + 1
                    seen_pieces[count] = piece
                    count += 1
            if count - starts[links] > 1:
                links += 1
                starts[links] = count
            count = starts[links]
    return ByFrame(starts[: links + 1], seen_pieces[:count], zeros((0, 2)), pieces, count)


@compact
def _grown(links: ByFrame, first: int, pieces: int, least: int) -> Span:
    """Which pieces join the `first`."""
    of_piece, members, shared = by_track(links), zeros(pieces, np.bool_), zeros(pieces, np.int64)
    is_counted, queue, waiting = zeros(links.frames, np.bool_), zeros(pieces, np.int64), 1
    queue[0], members[first] = first, True
    while waiting:
        waiting -= 1
        for link in frames_of_track(of_piece, queue[waiting]):
            if not is_counted[link]:
                is_counted[link] = True
                for row in rows_in(links, link):
                    piece = links.track[row]
                    shared[piece] += 1
                    if shared[piece] >= least and not members[piece]:
                        queue[waiting], members[piece] = piece, True
                        waiting += 1
    return members
