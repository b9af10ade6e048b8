"""Least squares and the SVD."""

import numpy as np
from scipy import linalg, optimize
from scipy.sparse.linalg import svds

from ..library import r3
from .draw import MOST_ITEMS, Draw, alone, is_small_batch, laid_out, looped, some_count, some_matrices, some_size


def lstsq(rng):
    """`lstsq`, against NumPy and SciPy"""
    kind = rng.choice(["tall", "tall", "wide", "deficient"])
    a = some_matrices(rng, 400, wide=kind == "wide")
    if kind == "deficient":
        a[..., -1] = a[..., 0]
    (a, b), words, tolerance = laid_out(rng, a, rng.standard_normal(a.shape[:2]))
    peers = {
        "NumPy": looped(lambda a, b: np.linalg.lstsq(a, b)[0], a, b),
        "gelsy": looped(lambda a, b: linalg.lstsq(a, b, 1e-12, check_finite=False, lapack_driver="gelsy")[0], a, b),
    }
    truth, inputs = np.linalg.lstsq(a[0].astype(float), b[0], 1e-12)[0], alone(a, b)
    name = f"lstsq {kind} {a.shape} {words}"
    return Draw(name, lambda: r3.lstsq(*inputs).x, truth, peers, tolerance, is_small_batch(a))


def one_matrix(rng):
    """`lstsq` with many right-hand sides, against NumPy's `pinv`"""
    a = some_matrices(rng, 100)[0][:2000]
    sides = rng.standard_normal((some_size(rng, 2, 4 * MOST_ITEMS // len(a)), len(a)))
    (a, b), words, tolerance = laid_out(rng, a, sides)
    peers = {"pinv": (lambda: b @ np.linalg.pinv(a).T, 1)}
    truth = np.linalg.lstsq(a.astype(float), b[0])[0]
    return Draw(f"lstsq {a.shape}, {len(b)} sides {words}", lambda: r3.lstsq(a, b).x, truth, peers, tolerance)


def ridge_path(rng):
    """`lstsq` with many ridges, against NumPy's SVD"""
    a = some_matrices(rng, 300, wide=rng.random() < 0.3)[0]
    (a, b), words, tolerance = laid_out(rng, a, rng.standard_normal(len(a)))
    ridges = np.geomspace(0.1, 100, some_size(rng, 1, 200))[:, None]

    def by_svd(a=a):
        u, s, vt = np.linalg.svd(a, full_matrices=False)
        return (s / (s * s + ridges) * (b @ u)) @ vt

    name, truth = f"lstsq {a.shape}, {len(ridges)} ridges {words}", by_svd(a.astype(float))[0]
    return Draw(name, lambda: r3.lstsq(a, b, ridge=ridges).x, truth, {"SVD": (by_svd, 1)}, tolerance)


def nnls(rng):
    """`nnls`, against SciPy"""
    a = some_matrices(rng, 100)
    (a, b), words, tolerance = laid_out(rng, a, rng.standard_normal(a.shape[:2]) + a[..., 0] + 1e-3)
    peers, inputs = {"SciPy": looped(lambda a, b: optimize.nnls(a, b)[0], a, b)}, alone(a, b)
    truth = optimize.nnls(a[0], b[0])[0]
    return Draw(f"nnls {a.shape} {words}", lambda: r3.nnls(*inputs).x, truth, peers, tolerance, is_small_batch(a))


def pinv(rng):
    """`pinv`, against NumPy"""
    (a,), words, tolerance = laid_out(rng, some_matrices(rng, 200, wide=rng.random() < 0.3))
    (given,), truth = alone(a), np.linalg.pinv(a[0].astype(float))
    peers = {"NumPy": (lambda: np.linalg.pinv(given), 1)}
    return Draw(f"pinv {a.shape} {words}", lambda: r3.pinv(given), truth, peers, tolerance, is_small_batch(a))


def null_vector(rng):
    """`null_vector`, against NumPy"""
    (a,), words, tolerance = laid_out(rng, some_matrices(rng, 100))
    (given,), truth = alone(a), np.abs(np.linalg.svd(a[0].astype(float), full_matrices=False)[2][-1])
    peers = {"NumPy": (lambda: np.abs(np.linalg.svd(given, full_matrices=False)[2][..., -1, :]), 1)}
    name = f"null_vector {a.shape} {words}"
    return Draw(name, lambda: np.abs(r3.null_vector(given).x), truth, peers, tolerance, is_small_batch(a))


def truncated_svd(rng):
    """`truncated_svd`, against NumPy and PROPACK"""
    m, n = some_size(rng, 4, 1000), some_size(rng, 4, 1000)
    rank, decay = some_size(rng, 1, min(m - 1, n - 1, 50)), rng.choice([0.5, 1, 2])
    columns = rng.standard_normal((some_count(rng, 4 * m * n), m, n)) * (1 + np.arange(n)) ** -float(decay)
    (a,), words, tolerance = laid_out(rng, columns)
    (given,), truth = alone(a), np.linalg.svd(a[0].astype(float), compute_uv=False)[:rank]
    peers = {"NumPy": (lambda: np.linalg.svd(given, full_matrices=False)[1][..., :rank], 1)}
    if min(m, n) > 10 * rank + 50:
        peers["PROPACK"] = looped(
            lambda a: svds(a, rank, tol=1e-8, maxiter=min(m, n), solver="propack", rng=0)[1][::-1], a
        )
    name = f"truncated_svd {a.shape}, rank {rank}, decay {decay} {words}"
    return Draw(name, lambda: r3.truncated_svd(given, rank).s, truth, peers, 10 * tolerance, is_small_batch(a))


def weighted_lstsq(rng):
    """`lstsq` with weights, against NumPy"""
    a = some_matrices(rng, 60)
    (a, b, weights), words, tolerance = laid_out(
        rng, a, rng.standard_normal(a.shape[:2]), rng.uniform(0.1, 1, a.shape[:2])
    )

    def by_numpy(a, b, weights):
        roots = np.sqrt(weights)
        return np.linalg.lstsq(a * roots[:, None], b * roots)[0]

    truth, (*inputs, given) = by_numpy(*(array[0].astype(float) for array in (a, b, weights))), alone(a, b, weights)
    peers, name = {"NumPy": looped(by_numpy, a, b, weights)}, f"weighted lstsq {a.shape} {words}"
    return Draw(name, lambda: r3.lstsq(*inputs, weights=given).x, truth, peers, tolerance, is_small_batch(a))


DRAWS = lstsq, weighted_lstsq, one_matrix, ridge_path, nnls, pinv, null_vector, truncated_svd
