"""The layout that the refinement reads: a track in each SIMD lane, and a row for each of their views.

The tracks of a *tile* are about equally long, so few lanes are idle, and every lane has its own frame. No order of
the frames is assumed: scattered views take the memory that a video's do.
"""

import math

import numpy as np

from .._kernels.dense.order import nonzero, sorted_by_key
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, where
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats3, Indices2, Ints, Mask, struct
from .observations import ByFrame, rows_in

NEIGHBOURS = 256  # tracks that appear at about the same time, among which tiles are formed
ROWS_PER_BLOCK, MOST_BLOCKS = 128, 16
WORK_PER_ROW = 4000
OBSERVATIONS_PER_RUN, MOST_RUNS = 8192, 8


@struct
class Tiles:
    """Tile t holds the tracks from `LANES * t` on, in the rows `starts[t]` to `starts[t + 1]`."""

    starts: Ints
    frame: Indices2  # (rows, LANES), ascending along a track. A spare row repeats the frame before it
    xy: Floats3  # (rows, 2, LANES), NaN in a spare row
    longest: int
    observations: int

    @property
    def count(self) -> int:
        return len(self.starts) - 1

    @property
    def blocks(self) -> int:
        return blocks_for(len(self.frame))

    @property
    def work(self) -> int:
        """Of a pass."""
        return WORK_PER_ROW * len(self.frame)


@inline
def blocks_for(rows: int) -> int:
    return min(count_blocks(rows, ROWS_PER_BLOCK), MOST_BLOCKS)


@inline
def rows_of(tiles: Tiles, tile: int) -> range:
    return range(tiles.starts[tile], tiles.starts[tile + 1])


@inline
def is_seen(xy: Span) -> Vector:
    """For one row, in lanes."""
    return xy[0, 0] == xy[0, 0]


@inline
def residual(xy: Span, predicted: tuple[float, float]) -> tuple[Vector, Vector]:
    """Observed less predicted, and zero in a spare lane."""
    return where(is_seen(xy), xy[0, 0] - predicted[0], 0.0), where(is_seen(xy), xy[1, 0] - predicted[1], 0.0)


@routine
def tiles_with(tracks: Mask) -> Ints:
    """Those that hold any of the `tracks` of a mask."""
    found, count = nonzero(tracks), 0
    for p in found:
        if not count or found[count - 1] != p // LANES:
            found[count] = p // LANES
            count += 1
    return found[:count]


@compact
def share_by_rows(starts: Span, block: int, blocks: int) -> range:
    """One of `blocks` runs of tiles, or of tracks, with about equally many rows."""
    first, stop = share(starts[len(starts) - 1], block, blocks)
    return range(_first_from(starts, first), _first_from(starts, stop))


@compact
def _first_from(starts: Span, row: int) -> int:
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        if starts[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


@routine
def tiles_of(seen: ByFrame, frames: Ints) -> tuple[Tiles, Ints]:
    """For the chosen `frames`, numbered by their place there. Also gives the track in each lane."""
    observations = 0
    for frame in frames:
        observations += seen.starts[frame + 1] - seen.starts[frame]
    runs = min(count_blocks(observations, max(OBSERVATIONS_PER_RUN, 4 * seen.tracks)), MOST_RUNS)
    counts, new = zeros((runs, seen.tracks), np.int32), zeros((runs, seen.tracks + 1), np.int32)
    _count_views(runs, 100 * observations, seen, frames, counts, new)
    tracks, lengths = _in_tile_order(counts, new)

    starts, longest = zeros((len(tracks) + LANES - 1) // LANES + 1, np.int64), 1
    for p, track in enumerate(tracks):
        tile = p // LANES
        starts[tile + 1] = max(starts[tile + 1], starts[tile] + lengths[track])
        longest = max(longest, lengths[track])
        item = LANES * starts[tile] + p % LANES
        for cursors in counts:  # each run of frames fills its own rows of the track
            cursors[track], item = item, item + LANES * cursors[track]
    rows = starts[len(starts) - 1]
    tiles = Tiles(starts, zeros((rows, LANES), np.int32), zeros((rows, 2, LANES)), longest, observations)
    _fill(runs, 100 * observations, seen, frames, counts, tiles)
    for p in range(LANES * tiles.count):
        _pad(tiles, p // LANES, p % LANES, lengths[tracks[p]] if p < len(tracks) else 0)
    return tiles, tracks


@block_routine
def _count_views(block: int, blocks: int, seen: ByFrame, frames: Ints, counts: Indices2, new: Indices2) -> None:
    """Each run of frames counts its views of each track. It lists the tracks as they appear, and then -1."""
    start, stop = share(len(frames), block, blocks)
    own, listed, found = counts[block], new[block], 0
    for frame in frames[start:stop]:
        for track in seen.track[seen.starts[frame] : seen.starts[frame + 1]]:
            listed[found] = track
            found += own[track] == 0
            own[track] += 1
    listed[found] = -1


@compact
def _in_tile_order(counts: Span, new: Span) -> tuple[Span, Span]:
    """The tracks as they appear, but by length among neighbours; and the lengths, by track."""
    size = counts.shape[1]
    tracks, lengths, batches, found, longest = zeros(size, np.int64), zeros(size, np.int64), zeros(size, np.int64), 0, 0
    for run in range(len(counts)):
        for track in new[run]:
            if track < 0:
                break
            if not lengths[track]:
                tracks[found] = track
                batches[track] = found // NEIGHBOURS
                found += 1
            lengths[track] += counts[run, track]
            longest = max(longest, lengths[track])
    by_length = sorted_by_key(tracks[:found], lengths, longest + 1)
    return sorted_by_key(by_length, batches, found // NEIGHBOURS + 1), lengths


@block_routine
def _fill(block: int, blocks: int, seen: ByFrame, frames: Ints, cursors: Indices2, tiles: Tiles) -> None:
    start, stop = share(len(frames), block, blocks)
    own, tracks, pixels, places, xy = cursors[block], seen.track, seen.xy, tiles.frame, tiles.xy
    for place in range(start, stop):
        for k in rows_in(seen, frames[place]):
            item = own[tracks[k]]
            own[tracks[k]] = item + LANES
            row, lane = item // LANES, item % LANES
            places[row, lane] = place
            xy[row, 0, lane] = pixels[k, 0]
            xy[row, 1, lane] = pixels[k, 1]


@inline
def _pad(tiles: Tiles, tile: int, lane: int, length: int) -> None:
    for row in range(tiles.starts[tile] + length, tiles.starts[tile + 1]):
        tiles.frame[row, lane] = tiles.frame[row - 1, lane] if length else tiles.frame[row, 0]
        tiles.xy[row, 0, lane] = tiles.xy[row, 1, lane] = math.nan
