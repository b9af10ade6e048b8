"""An order in which neighbouring frames are alike, and the keyframes along it. Video is redundant."""

import numpy as np

from .._kernels.dense.random import Random, uniform
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats, Ints
from ..scene.covisibility import covisible_order
from ..scene.observations import ByFrame, rows_in

OVERLAP = 0.8  # of the tracks that a keyframe shares with the frame after it, the share that the next keyframe sees
MOTION = 0.05  # of the picture's width, between keyframes
LEAST_KEYFRAMES = 10
GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly
BY_CHANCE = 2  # tracks that any two frames may share, as false ones, with any motion
UNRELATED = 1.85  # the distance of frames that share next to nothing
MOST_PROBES, CLEAR_LEAD, OTHERS = 48, 6, 6  # each probe compares a frame's next with so many others
SAMPLED_PER_FRAME = 64


@routine
def compare(seen: ByFrame, first: int, second: int, limit: float) -> tuple[int, float]:
    """How many tracks two frames share, and the mean motion of those as a share of `limit`, up to 1."""
    track, xy = seen.track, seen.xy
    i, j, shared, motion = seen.starts[first], seen.starts[second], 0, 0.0
    i_stop, j_stop = seen.starts[first + 1], seen.starts[second + 1]
    while i < i_stop and j < j_stop:
        a, b = track[i], track[j]
        if a == b:
            shared += 1
            motion += min(abs(xy[i, 0] - xy[j, 0]) + abs(xy[i, 1] - xy[j, 1]), limit)
        i, j = i + (a <= b), j + (b <= a)
    return shared, motion / (limit * shared) if shared else 1.0


@compact
def frame_distance(seen: ByFrame, first: int, second: int, width: float) -> float:
    """From 0 to 2, if they share no track."""
    shared, motion = compare(seen, first, second, width / 2)
    fewest = min(seen.starts[first + 1] - seen.starts[first], seen.starts[second + 1] - seen.starts[second])
    motion = (shared * motion + BY_CHANCE) / (shared + BY_CHANCE)
    return 1 - shared / max(fewest, 1) + motion


@routine
def frame_distances(seen: ByFrame, first: Ints, second: Ints, width: float) -> Floats:
    distances = zeros(len(first))
    for k in range(len(first)):
        distances[k] = frame_distance(seen, first[k], second[k], width)
    return distances


@routine
def keyframes(seen: ByFrame, order: Ints, width: float) -> Ints:
    """Of the frames in `order`. Each is the last to be like the one before: it has moved little, and shares much."""
    keys, count, key = zeros(len(order), np.int64), 0, 0
    most_apart = max(len(order) // LEAST_KEYFRAMES, 1)
    while key < len(order) - 1:
        keys[count] = order[key]
        count += 1
        at_first, last, stride = compare(seen, order[key], order[key + 1], width)[0], key + 1, 1
        while stride:  # gallop, and then bisect
            trial, shared, moved = last + stride, 0, 1.0
            if trial < min(len(order), key + most_apart + 1):
                shared, moved = compare(seen, order[key], order[trial], 2 * MOTION * width)
            if shared and shared >= OVERLAP * at_first and moved < 0.5:
                last, stride = trial, 2 * stride if trial - key == 2 * stride else stride // 2
            else:
                stride //= 2
        key = last
    keys[count] = order[len(order) - 1]
    return keys[: count + 1]


@routine
def thinned(seen: ByFrame, frames: Ints, quota: int) -> ByFrame:
    """Only `frames`, each with about `quota` of its tracks. Those that three of the frames see come first."""
    views, is_chosen, chance, most = zeros(seen.tracks, np.int32), zeros(seen.frames, np.bool_), zeros(seen.tracks), 0
    for frame in frames:
        is_chosen[frame] = True
        for row in rows_in(seen, frame):
            views[seen.track[row]] += 1
            most += 1
    for frame in frames:
        tracks, pairs, longer = seen.track[seen.starts[frame] : seen.starts[frame + 1]], 0, 0
        for track in tracks:
            pairs += views[track] == 2
            longer += views[track] > 2
        for_pairs, for_longer = (quota - longer) / max(pairs, 1), quota / max(longer, 1)
        for track in tracks:
            if views[track] > 1:  # a track's neediest frame decides
                chance[track] = max(chance[track], for_longer if views[track] > 2 else for_pairs)
    starts, track, xy, count = zeros(len(seen.starts), np.int64), zeros(most, np.int32), zeros((most, 2)), 0
    for frame in range(seen.frames):
        if is_chosen[frame]:
            is_few = seen.starts[frame + 1] - seen.starts[frame] <= quota
            for row in rows_in(seen, frame):
                track[count], turns = seen.track[row], seen.track[row] * GOLDEN_RATIO
                xy[count, 0], xy[count, 1] = seen.xy[row, 0], seen.xy[row, 1]
                count += is_few | (turns - int(turns) < chance[seen.track[row]])
        starts[frame + 1] = count
    return ByFrame(starts, track[:count], xy[:count], seen.tracks, seen.observations)


@routine
def is_ordered(seen: ByFrame, width: float, random: Random) -> bool:
    """Whether the next frame is usually about as near as any other."""
    lead = 0
    for probe in range(MOST_PROBES):
        frame = int((probe + 1) * GOLDEN_RATIO % 1 * (seen.frames - 1))
        to_next, is_near = frame_distance(seen, frame, frame + 1, width), True
        for _ in range(OTHERS):
            other = (frame + 1 + int(uniform(random) * (seen.frames - 1))) % seen.frames
            is_near = is_near and to_next < UNRELATED and to_next <= 1.5 * frame_distance(seen, frame, other, width)
        lead += 1 if is_near else -1
        if abs(lead) == CLEAR_LEAD:
            break
    return lead >= 0


def frame_order(seen: ByFrame, width: float, random: Random) -> Array:
    """The frames as they come if they are in order. Else those that share most tracks come together.

    Where every frame shares them with every other, only their motion can tell.
    """
    frames = np.arange(seen.frames)
    if is_ordered(seen, width, random):
        return frames
    order = covisible_order(seen)
    return _path(seen, width) if (np.diff(order) > 0).all() else np.append(order, np.setdiff1d(frames, order))


def _path(seen: ByFrame, width: float) -> Array:
    """By distance from one end of a minimum spanning tree."""
    from scipy.sparse import csgraph, csr_array  # a tenth of a second that ordered frames need not pay

    frames = len(seen.starts) - 1
    first, second = _pairs_worth_comparing(seen)
    distances = frame_distances(seen, first, second, width) + 1e-9  # a zero would be no edge at all
    pairs = first.astype(np.int32), second.astype(np.int32)  # older SciPy takes no other indices
    tree = csgraph.minimum_spanning_tree(csr_array((distances, pairs), (frames, frames)))
    pieces = csgraph.connected_components(tree, directed=False)[1]
    along = csgraph.dijkstra(tree, False, np.unique(pieces, return_index=True)[1], min_only=True)
    by_piece = np.lexsort((along, pieces))
    ends = by_piece[np.diff(pieces[by_piece], append=-1) != 0]
    return np.lexsort((csgraph.dijkstra(tree, False, ends, min_only=True), pieces))


def _pairs_worth_comparing(seen: ByFrame) -> tuple[Array, Array]:
    """Frames in which some track is at neighbouring places. With many tracks, true neighbours are sure to be."""
    frames = len(seen.starts) - 1
    frame = np.repeat(np.arange(frames), np.diff(seen.starts))
    sampled = np.flatnonzero(seen.track % (len(frame) // (SAMPLED_PER_FRAME * frames) + 1) == 0)
    track, pairs = seen.track[sampled], []
    for coordinate in seen.xy[sampled].T:
        order = np.lexsort((coordinate, track))
        visits, is_same = frame[sampled[order]], np.diff(track[order]) == 0
        pairs.append((np.minimum(visits[:-1], visits[1:]) * frames + np.maximum(visits[:-1], visits[1:]))[is_same])
    return np.divmod(np.unique(np.concatenate(pairs)), frames)
