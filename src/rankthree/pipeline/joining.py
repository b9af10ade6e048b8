"""Join runs that were refined apart: one lens for all, and a similarity for each that brings shared points together."""

import numpy as np

from .._kernels.runtime.jit import Array
from ..camera.cameras import Cameras
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns
from .run_tasks import Links, Polished, with_lens_changed

STEPS = 12
DAMPING = 1e-14  # as a share of the diagonal: no more than rounding asks for, since a long chain bends easily
MODES = 7  # three turns, three shifts, and the logarithm of the scale


def join(runs: list[Polished], unknowns: Unknowns) -> list[Cameras]:
    """Each run's cameras, in common axes. All begin near the keyframes' axes."""
    information = sum(run.lens_information for run in runs)
    change = np.linalg.solve(information, sum(run.lens_information @ run.lens_step for run in runs))
    cameras, links = zip(*(with_lens_changed(run, unknowns, change) for run in runs), strict=True)
    free = unknowns.pose.gauge
    for own, similarity in zip(cameras, similarities(links, free), strict=True):
        own.poses[:] = own.poses @ np.linalg.inv(similarity)
    return list(cameras)


def similarities(links: tuple[Links, ...], free: int) -> Array:
    """(runs, 4, 4), by Gauss–Newton on the first `free` modes. All links count at once, so a loop stays closed."""
    from scipy.sparse import csgraph, csr_array, diags_array, linalg  # slow to import, and seldom needed
    from scipy.spatial.transform import Rotation

    count = len(links)
    run = np.arange(count).repeat([len(own.tracks) for own in links])
    tracks, points, covariances = map(np.concatenate, zip(*links, strict=True))
    ends, found = _pairs(run, tracks, count), np.tile(np.eye(4), (count, 1, 1))
    if not ends.size:
        return found
    pieces = csgraph.connected_components(csr_array((np.ones(ends.shape[1]), tuple(run[ends])), (count, count)))[1]
    is_free = np.isin(np.arange(count), run[ends])[:, None] & (np.arange(MODES) < free)
    is_free[np.unique(pieces, return_index=True)[1]] = False
    rows, columns = np.broadcast_arrays(
        np.arange(3 * ends.shape[1]).reshape(-1, 3, 1), MODES * run[ends][..., None, None] + np.arange(MODES)
    )
    whitening = np.linalg.inv(np.linalg.cholesky(covariances[ends].sum(axis=0)))
    for _ in range(STEPS):
        now = np.einsum("nij,nj->ni", found[run, :3, :3], points) + found[run, :3, 3]
        pivots = np.zeros((count, 3))
        if free > 3:
            np.add.at(pivots, run, now / np.bincount(run)[run, None])
        misses = np.einsum("nij,nj->ni", whitening, now[ends[1]] - now[ends[0]])
        roots = (1 + np.square(misses).sum(axis=1) / THRESHOLDS.glitch) ** -0.5  # Cauchy's loss
        slopes = whitening @ _slopes(now - pivots[run])[ends] * np.multiply.outer([1, -1], roots)[..., None, None]
        jacobian = csr_array((slopes.ravel(), (rows.ravel(), columns.ravel())), (misses.size, MODES * count))
        jacobian = jacobian[:, np.flatnonzero(is_free)]
        normal, step = jacobian.T @ jacobian, np.zeros((count, MODES))
        normal = normal + diags_array(DAMPING * normal.diagonal())
        step[is_free] = linalg.spsolve(normal.tocsc(), jacobian.T @ (roots[:, None] * misses).ravel())
        change = np.tile(np.eye(4), (count, 1, 1))
        change[:, :3, :3] = np.exp(step[:, 6, None, None]) * Rotation.from_rotvec(step[:, :3]).as_matrix()
        change[:, :3, 3] = step[:, 3:6] + pivots - np.einsum("rij,rj->ri", change[:, :3, :3], pivots)
        found = change @ found
    return found


def _pairs(run: Array, tracks: Array, count: int) -> Array:
    """(2, N) rows: each link with that of the same track in the next run that has it, if the two runs share enough."""
    order = np.lexsort((run, tracks))
    ends = np.array([order[:-1], order[1:]])[:, np.diff(tracks[order]) == 0]
    _, pair, sizes = np.unique(count * run[ends[0]] + run[ends[1]], return_inverse=True, return_counts=True)
    return ends[:, sizes[pair] >= THRESHOLDS.frame_points]


def _slopes(arms: Array) -> Array:
    """(N, 3, MODES): how points move, from their offsets to the pivot."""
    slopes = np.empty((len(arms), 3, MODES))
    slopes[..., :3], slopes[..., 3:6], slopes[..., 6] = np.cross(np.eye(3), arms[:, None]).mT, np.eye(3), arms
    return slopes
