"""Random problems for `benchmarks.sweep`. Each function takes a generator, and gives a call with its peers."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.sparse.linalg import svds

from .cases.library import r3

MOST_ITEMS = 1_000_000
MOST_LOOPED = 50  # problems that a peer's Python loop solves; its time is scaled up to the batch


class Draw(NamedTuple):
    name: str
    run: Callable  # () -> our answers, a problem to a row
    truth: np.ndarray  # for the first problem
    peers: dict[str, tuple[Callable, float]]  # each call, and the share of the batch that it covers
    tolerance: float  # of the error, over the truth's norm. A peer that misses it does not count
    is_small_batch: bool = False


def _size(rng, least, most):
    return round(np.exp(rng.uniform(np.log(least), np.log(max(most, least)))))


def _count(rng, items):
    return 1 if rng.random() < 0.5 else _size(rng, 2, min(MOST_ITEMS // items, 20_000))


def _laid_out(rng, *arrays):
    """The arrays in one random dtype and layout, the words for that, and the tolerance that it allows."""
    dtype, layout = rng.choice(["float64", "float64", "float32"]), rng.choice(["C", "C", "F", "strided"])
    arrays = [np.asarray(array, dtype, "F" if layout == "F" else "C") for array in arrays]
    if layout == "strided":
        arrays = [np.repeat(array, 2, axis=-1)[..., ::2] for array in arrays]
    return arrays, f"{dtype} {layout}", 1e-8 if dtype == "float64" else 1e-6


def _looped(solve, *stacks):
    count = min(len(stacks[0]), MOST_LOOPED)
    return lambda: [solve(*(stack[k] for stack in stacks)) for k in range(count)], count / len(stacks[0])


def _alone(*stacks):
    """A single problem is passed without a batch axis."""
    return [stack[0] if len(stack) == 1 else stack for stack in stacks]


def _is_small_batch(a):
    return len(a) >= 100 and a[0].size <= 1000


def _matrices(rng, most_columns, wide=False):
    n = _size(rng, 2, most_columns)
    m = _size(rng, 1, n - 1) if wide else _size(rng, n + 1, min(200 * n, MOST_ITEMS // n))
    return rng.standard_normal((_count(rng, m * n), m, n))


def lstsq(rng):
    kind = rng.choice(["tall", "tall", "wide", "deficient"])
    a = _matrices(rng, 400, wide=kind == "wide")
    if kind == "deficient":
        a[..., -1] = a[..., 0]
    (a, b), words, tolerance = _laid_out(rng, a, rng.standard_normal(a.shape[:2]))
    peers = {
        "NumPy": _looped(lambda a, b: np.linalg.lstsq(a, b)[0], a, b),
        "gelsy": _looped(lambda a, b: linalg.lstsq(a, b, 1e-12, check_finite=False, lapack_driver="gelsy")[0], a, b),
    }
    truth, inputs = np.linalg.lstsq(a[0].astype(float), b[0], 1e-12)[0], _alone(a, b)
    name = f"lstsq {kind} {a.shape} {words}"
    return Draw(name, lambda: r3.lstsq(*inputs).x, truth, peers, tolerance, _is_small_batch(a))


def one_matrix(rng):
    a = _matrices(rng, 100)[0][:2000]
    sides = rng.standard_normal((_size(rng, 2, 4 * MOST_ITEMS // len(a)), len(a)))
    (a, b), words, tolerance = _laid_out(rng, a, sides)
    peers = {"pinv": (lambda: b @ np.linalg.pinv(a).T, 1)}
    truth = np.linalg.lstsq(a.astype(float), b[0])[0]
    return Draw(f"lstsq {a.shape}, {len(b)} sides {words}", lambda: r3.lstsq(a, b).x, truth, peers, tolerance)


def ridge_path(rng):
    a = _matrices(rng, 300, wide=rng.random() < 0.3)[0]
    (a, b), words, tolerance = _laid_out(rng, a, rng.standard_normal(len(a)))
    ridges = np.geomspace(0.1, 100, _size(rng, 1, 200))[:, None]

    def by_svd(a=a):
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        return (s / (s * s + ridges) * (b @ u)) @ vt

    name, truth = f"lstsq {a.shape}, {len(ridges)} ridges {words}", by_svd(a.astype(float))[0]
    return Draw(name, lambda: r3.lstsq(a, b, ridge=ridges).x, truth, {"SVD": (by_svd, 1)}, tolerance)


def nnls(rng):
    a = _matrices(rng, 100)
    (a, b), words, tolerance = _laid_out(rng, a, rng.standard_normal(a.shape[:2]) + a[..., 0] + 1e-3)
    peers, inputs = {"SciPy": _looped(lambda a, b: optimize.nnls(a, b)[0], a, b)}, _alone(a, b)
    truth = optimize.nnls(a[0], b[0])[0]
    return Draw(f"nnls {a.shape} {words}", lambda: r3.nnls(*inputs).x, truth, peers, tolerance, _is_small_batch(a))


def pinv(rng):
    (a,), words, tolerance = _laid_out(rng, _matrices(rng, 200, wide=rng.random() < 0.3))
    (given,), truth = _alone(a), np.linalg.pinv(a[0].astype(float))
    peers = {"NumPy": (lambda: np.linalg.pinv(given), 1)}
    return Draw(f"pinv {a.shape} {words}", lambda: r3.pinv(given), truth, peers, tolerance, _is_small_batch(a))


def null_vector(rng):
    (a,), words, tolerance = _laid_out(rng, _matrices(rng, 100))
    (given,), truth = _alone(a), np.abs(np.linalg.svd(a[0].astype(float), full_matrices=False)[2][-1])
    peers = {"NumPy": (lambda: np.abs(np.linalg.svd(given, full_matrices=False)[2][..., -1, :]), 1)}
    name = f"null_vector {a.shape} {words}"
    return Draw(name, lambda: np.abs(r3.null_vector(given).x), truth, peers, tolerance, _is_small_batch(a))


def truncated_svd(rng):
    m, n = _size(rng, 4, 1000), _size(rng, 4, 1000)
    rank, decay = _size(rng, 1, min(m - 1, n - 1, 50)), rng.choice([0.5, 1, 2])
    columns = rng.standard_normal((_count(rng, 4 * m * n), m, n)) * (1 + np.arange(n)) ** -float(decay)
    (a,), words, tolerance = _laid_out(rng, columns)
    (given,), truth = _alone(a), np.linalg.svd(a[0].astype(float), compute_uv=False)[:rank]
    peers = {"NumPy": (lambda: np.linalg.svd(given, full_matrices=False)[1][..., :rank], 1)}
    if min(m, n) > 10 * rank + 50:
        peers["PROPACK"] = _looped(
            lambda a: svds(a, rank, tol=1e-8, maxiter=min(m, n), solver="propack", rng=0)[1][::-1], a
        )
    name = f"truncated_svd {a.shape}, rank {rank}, decay {decay} {words}"
    return Draw(name, lambda: r3.truncated_svd(given, rank).s, truth, peers, 10 * tolerance, _is_small_batch(a))


def transform(rng):
    size = rng.integers(2, 4)
    h = np.eye(size + 1) + 0.05 * rng.random((size + 1, size + 1))
    (points,), words, tolerance = _laid_out(rng, rng.random((_size(rng, 1, MOST_ITEMS // 3), size)))

    def by_numpy():
        mapped = points @ h[:, :-1].T + h[:, -1]
        return mapped[:, :-1] / mapped[:, -1:]

    def by_opencv():
        import cv2

        return cv2.perspectiveTransform(points[None], h)

    peers = {"NumPy": (by_numpy, 1), "OpenCV": (by_opencv, 1)}
    return Draw(f"transform {points.shape} {words}", lambda: r3.transform(h, points), by_numpy(), peers, tolerance)


def fit_homography(rng):
    import cv2

    matches, h = _size(rng, 4, 5000), np.array([[1.1, 0.2, 30], [-0.1, 0.9, 5], [1e-4, 2e-4, 1]])
    source = rng.uniform(0, 500, (_count(rng, 20 * matches), matches, 2))
    source[:, :4] = [[0, 0], [500, 0], [500, 500], [0, 500]]
    (source, target), words, _ = _laid_out(rng, source, r3.transform(h, source))
    peers, inputs = (
        {"OpenCV": _looped(lambda *pair: cv2.findHomography(*pair)[0], source, target)},
        _alone(source, target),
    )
    name = f"fit_homography {source.shape} {words}"
    return Draw(name, lambda: r3.geometry.fit_homography(*inputs).matrix, h, peers, 1e-5, _is_small_batch(source))


def fit_line(rng):
    import cv2

    def by_opencv(points):
        run, rise = cv2.fitLine(points, cv2.DIST_L2, 0, 0.01, 0.01)[:2, 0]
        return rise / run

    count = _size(rng, 3, 50_000)
    points = rng.normal(size=(_count(rng, 2 * count), count, 2)) @ [[3, 2], [0, 0.1]]
    (points,), words, _ = _laid_out(rng, points)
    run, rise = np.linalg.svd(points[0] - points[0].mean(axis=0, dtype=float), full_matrices=False)[2][0]
    (given,), peers = _alone(points), {"OpenCV": _looped(by_opencv, points)}
    name = f"fit_line {points.shape} {words}"
    return Draw(name, lambda: r3.geometry.fit_line(given).slope, rise / run, peers, 1e-6, _is_small_batch(points))


DRAWS = (lstsq, one_matrix, ridge_path, nnls, pinv, null_vector, truncated_svd, transform, fit_homography, fit_line)
