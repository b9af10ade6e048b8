"""The SVD, the metric step and the whole pipeline, on long streams with many points."""

from functools import cached_property, partial

import numpy as np

from .case import Case, Peer
from .library import r3, synthetic

SIZES = [(1_000, 5_000), (2_000, 20_000)]


class Extras:
    """What goes with a set of tracks: the truth, and the matrix that peers are given for free."""

    def __init__(self, points, xy):
        self.points, self._xy = points, xy

    @cached_property
    def matrix(self):
        return self._xy.transpose(0, 2, 1).reshape(-1, self._xy.shape[1])


def make_matrix(frames, points, dtype):
    return (make_tracks(frames, points, dtype)[1].matrix,)


def make_tracks(frames, points, dtype):
    scene = synthetic.scene(frames, points, zoom=0.2, dtype=dtype)
    return scene.xy, Extras(scene.points, scene.xy)


def centered(matrix):
    return matrix - matrix.mean(axis=1, keepdims=True)


def with_fbpca(matrix):
    import fbpca

    return fbpca.pca(centered(matrix), 3, raw=True, n_iter=1)


def with_sklearn(matrix):
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(centered(matrix), 3, n_iter=1, n_oversamples=2, random_state=0)


def on_the_matrix(solve, _, extras):
    return solve(extras.matrix)


def with_numpy(matrix):
    return np.linalg.svd(centered(matrix), full_matrices=False)


def subspace_error(result, matrix):
    """The sine of the angle by which two more power steps in float64 move the left vectors."""
    matrix, u = (
        centered(matrix.astype(float)),
        (result[0] if isinstance(result, tuple) else result.u)[:, :3].astype(float),
    )
    better = u
    for _ in range(2):
        better = np.linalg.qr(matrix @ (matrix.T @ better))[0]
    return np.linalg.norm(u - better @ (better.T @ u), 2)


def textbook(_, extras):
    """Tomasi and Kanade's steps as a NumPy script: thin SVD, then the linear metric solve."""
    u, s, vt = with_numpy(extras.matrix)
    i, j = np.moveaxis((u[:, :3] * np.sqrt(s[:3])).reshape(-1, 2, 3), 1, 0)
    rows, columns = np.triu_indices(3)

    def coefficients(a, b):
        return a[:, rows] * b[:, columns] + (rows != columns) * a[:, columns] * b[:, rows]

    system = np.concatenate([coefficients(i, i), coefficients(j, j), coefficients(i, j)])
    metric = np.empty((3, 3))
    metric[rows, columns] = metric[columns, rows] = np.linalg.lstsq(system, np.repeat([1.0, 1, 0], len(i)))[0]
    q = np.linalg.cholesky(metric)
    return i @ q, j @ q, np.linalg.solve(q, np.sqrt(s[:3, None]) * vt[:3])


def make_hotel_sized():
    """With the hotel's noise and σ₃/σ₄, which set the number of passes."""
    scene = synthetic.scene(101, 215, turn=26, depth=0.6, drift=0.15, noise=0.3)
    return scene.xy, Extras(scene.points, scene.xy)


def shape_error(result, _, extras):
    return synthetic.shape_error(result[2].T if isinstance(result, tuple) else result.points, extras.points)


def make_motions(count=10_000, frames=30):
    rng = np.random.default_rng(0)
    rows = synthetic.scene(frames, 5, zoom=0.2).rotations[:, :2]
    mixing = np.eye(3) + 0.2 * rng.standard_normal((count, 1, 3, 3))
    return ((rows + rng.normal(0, 1e-4, (count, frames, 2, 3))) @ mixing,)


def with_least_squares(motions):
    from scipy.optimize import least_squares

    def residuals(lower, motion):
        q = np.zeros((3, 3))
        q[triangle] = lower
        i, j = np.moveaxis(motion @ q, 1, 0)
        ii, jj = (i * i).sum(1), (j * j).sum(1)
        return np.concatenate([(ii - jj) / 2, (i * j).sum(1), [np.mean(ii + jj) / 2 - 1]])

    triangle = np.tril_indices(3)
    return [least_squares(residuals, np.eye(3)[triangle], args=(motion,), method="lm") for motion in motions[:100]]


def fitted_rms(fits, _):
    return np.median([np.sqrt(np.square(fit.fun).mean()) for fit in fits])


def stream_cases(frames, points, dtype):
    size, targets = f"{frames}x{points} {dtype}", dtype == "float64"
    solvers = [("fbpca", with_fbpca, "fbpca"), ("scikit-learn", with_sklearn, "sklearn")]
    yield Case(
        f"truncated_svd {size}",
        partial(make_matrix, frames, points, dtype),
        lambda matrix: r3.truncated_svd(matrix, center=True),
        subspace_error,
        1e-8 if targets else 1e-5,
        peers=tuple(Peer(name, run, needs, job=f"{name} {size}") for name, run, needs in solvers),
        speedup=5 if targets else None,
        max_reads=(3.5 if frames == SIZES[0][0] else 4) if targets else None,
        gated=targets and frames == SIZES[0][0],
    )
    yield Case(
        f"factorize {size}",
        partial(make_tracks, frames, points, dtype),
        lambda xy, _: r3.factorize(xy),
        shape_error,
        6e-4,
        peers=tuple(
            Peer(f"{name}, SVD alone", partial(on_the_matrix, run), needs, is_comparable=False, job=f"{name} {size}")
            for name, run, needs in solvers
        ),
        speedup=3.5 if targets else None,
        max_reads=6 if targets else None,
        gated=frames == SIZES[0][0],
        headline=f"`factorize`, {frames:,} frames × {points:,} points, no perspective"
        * (targets and frames == SIZES[1][0]),
    )


CASES = [
    *(case for size in SIZES for dtype in ("float64", "float32") for case in stream_cases(*size, dtype)),
    Case(
        "factorize 101x215 float64",
        make_hotel_sized,
        lambda xy, _: r3.factorize(xy),
        shape_error,
        0.02,
        peers=(Peer("textbook NumPy", textbook),),
        speedup=10,
        calls=10,
    ),
    Case(
        "truncated_svd 200x40x100, rank 10",
        lambda: (np.random.default_rng(0).standard_normal((200, 40, 100)),),
        lambda batch: r3.truncated_svd(batch, 10).s,
        lambda values, batch: np.abs(values / np.linalg.svd(batch, compute_uv=False)[:, :10] - 1).max(),
        1e-13,
        peers=(Peer("NumPy svd", lambda batch: np.linalg.svd(batch, full_matrices=False)[1][:, :10]),),
        speedup=5,
    ),
    Case(
        "metric_matrix 10000x30",
        make_motions,
        lambda motions: r3.metric_matrix(motions),
        lambda result, _: np.median(result.rms),
        1.5e-4,
        peers=(Peer("scipy least_squares loop", with_least_squares, share=0.01, error=fitted_rms),),
        speedup=200,
    ),
]
