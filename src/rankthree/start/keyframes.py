"""An order in which neighbouring frames are alike, and the keyframes along it. Video is redundant."""

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.minimal import overlap as kernels
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen

OVERLAP = (
    0.8  # of the tracks that a keyframe shares with the frame after it, the share that it does with the next keyframe
)
MOTION = 0.05  # of the picture's width, between keyframes
LEAST_KEYFRAMES = 12
GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples spread evenly
PROBES = 12
SAMPLED_PER_FRAME = 64


def keyframes(seen: ByFrame, order: Array, width: float) -> Array:
    """Places in `order`."""
    is_key = np.zeros(len(order), bool)
    kernels.choose_keyframes(seen, order, OVERLAP, MOTION * width, max(len(order) // LEAST_KEYFRAMES, 1), is_key)
    return np.flatnonzero(is_key)


def thinned(seen: ByFrame, frames: Array, quota: int) -> ByFrame:
    """Only `frames`, each with about `quota` of its tracks. Those that three of the frames see come first."""
    frames, counts = np.sort(frames), np.zeros(len(seen.starts), np.int64)
    lengths = np.diff(seen.starts)[frames]
    rows = np.arange(lengths.sum()) + np.repeat(seen.starts[frames] - (lengths.cumsum() - lengths), lengths)
    frame, track = frames.repeat(lengths), seen.track[rows]
    views = np.bincount(track)[track]
    pairs, longer = np.bincount(2 * frame + (views > 2), views > 1, 2 * len(counts)).reshape(-1, 2).T
    wanted = np.where(
        views > 2, (quota / np.maximum(longer, 1))[frame], ((quota - longer) / np.maximum(pairs, 1))[frame]
    )
    chance = np.zeros(seen.tracks)
    np.maximum.at(chance, track, wanted * (views > 1))  # a track's neediest frame decides
    is_kept = (track * GOLDEN_RATIO % 1 < chance[track]) | (lengths.repeat(lengths) <= quota)
    counts[1:], rows = np.bincount(frame[is_kept], minlength=len(counts) - 1), rows[is_kept]
    return seen._replace(
        starts=counts.cumsum(), track=frozen(seen.track[rows], np.int32), xy=frozen(seen.xy.take(rows, axis=0))
    )


def compare(seen: ByFrame, first: Array, second: Array, limit: float) -> tuple[Array, Array]:
    """For pairs of frames, how many tracks they share, and the mean motion of those as a share of `limit`, up to 1."""
    first, second = np.broadcast_arrays(first, second)
    shared, motion = np.empty(first.shape), np.empty(first.shape)
    kernels.compare_frames(seen, first.flatten(), second.flatten(), limit, shared.reshape(-1), motion.reshape(-1))
    return shared, np.where(shared > 0, motion, 1.0)


def frame_distances(seen: ByFrame, first: Array, second: Array, width: float) -> Array:
    """For pairs of frames, from 0 to 2, if they share no track."""
    (shared, motion), counts = compare(seen, first, second, width / 2), np.diff(seen.starts)
    return 1 - shared / np.maximum(np.minimum(counts[first], counts[second]), 1) + motion


def frame_order(seen: ByFrame, width: float, rng: np.random.Generator) -> Array:
    """The frames as they come, if the next is usually about as near as any other. Otherwise a path through them."""
    frames = len(seen.starts) - 1
    probes = np.linspace(0, frames - 2, PROBES).astype(int)[:, None]
    others = np.hstack([probes + 1, (probes + rng.integers(1, frames, (PROBES, PROBES))) % frames])
    distances = frame_distances(seen, probes, others, width)
    is_ordered = np.mean(distances[:, 0] <= 1.5 * distances.min(axis=1)) >= 0.5
    return np.arange(frames) if is_ordered else _path(seen, width)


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
