"""Batched least squares and its relatives."""

from functools import partial

import numpy as np

from .case import Case, Peer
from .library import r3

# (problems, rows, columns): the targets for QR and for normal equations.
TARGETS = {
    (200_000, 8, 3): (40, 4),
    (100_000, 32, 6): (13, 2.3),
    (20_000, 100, 12): (10, 2.5),
    (1_000, 500, 32): (4, 2.5),
    (1, 2_000_000, 6): (6, 2),
}
GATED_ROWS = {"qr": (8, 100, 2_000_000), "normal": (100, 2_000_000)}
RIDGES = np.geomspace(0.01, 100, 100)[:, None]


def make_problems(count, m, n):
    rng = np.random.default_rng(0)
    a = rng.standard_normal((count, m, n))
    return a, (a @ rng.standard_normal((count, n, 1)))[..., 0] + 0.1 * rng.standard_normal((count, m))


def make_masked(count=100_000, m=60, n=8):
    rng = np.random.default_rng(0)
    return rng.standard_normal((m, n)), rng.standard_normal((count, m)), rng.random((count, m)) < 0.7


def make_shared(noise, count=200_000, m=60, n=8):
    """A fit that leaves next to no residual takes longer, since `rss` must then be summed."""
    rng = np.random.default_rng(0)
    a = rng.standard_normal((m, n))
    return a, rng.standard_normal((count, n)) @ a.T + noise * rng.standard_normal((count, m))


def make_deficient(count, m, n, rank):
    rng = np.random.default_rng(0)
    return rng.standard_normal((count, m, rank)) @ rng.standard_normal((count, rank, n)), rng.standard_normal(
        (count, m)
    )


def scipy_gelsy(a, b):
    from scipy.linalg import lstsq

    return [lstsq(*problem, 1e-12, check_finite=False, lapack_driver="gelsy")[0] for problem in zip(a, b, strict=True)]


def ridges_by_svd(a, b):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    return (s / (s**2 + RIDGES) * (b @ u)) @ vt


def numpy_qr(a, b):
    """Q is never formed: R of [A | b] holds Qᵀb."""
    r = np.linalg.qr(np.concatenate([a, b[..., None]], axis=-1), mode="r")
    return np.linalg.solve(r[..., :-1, :-1], r[..., :-1, -1:])


def numpy_normal(a, b):
    return np.linalg.solve(a.mT @ a, a.mT @ b[..., None])


def torch_qr(a, b):
    import torch

    return torch.linalg.lstsq(torch.from_numpy(a), torch.from_numpy(b)[..., None], driver="gels").solution


def torch_normal(a, b):
    import torch

    a, b = torch.from_numpy(a), torch.from_numpy(b)[..., None]
    return torch.linalg.solve(a.mT @ a, a.mT @ b)


def numpy_masked(a, b, masks):
    weights, n = masks.astype(float), a.shape[1]
    grams = weights @ (a[:, :, None] * a[:, None, :]).reshape(len(a), -1)
    return np.linalg.solve(grams.reshape(-1, n, n), ((weights * b) @ a)[..., None])


def scipy_nnls(a, b):
    from scipy.optimize import nnls

    return [nnls(matrix, side)[0] for matrix, side in zip(a[: len(a) // 10], b, strict=False)]


def solution_error(result, a, b, masks=True):
    """The relative distance from NumPy's SVD solution, for the first problem."""
    a, b, mask = a.reshape(-1, *a.shape[-2:])[0], np.atleast_2d(b)[0], np.atleast_2d(masks)[0]
    x = np.linalg.lstsq(a * mask[:, None], b * mask)[0]
    return np.linalg.norm(np.asarray(getattr(result, "x", result)).reshape(-1, len(x))[0] - x) / np.linalg.norm(x)


PEERS = {
    "qr": (Peer("NumPy qr", numpy_qr), Peer("PyTorch gels", torch_qr, "torch")),
    "normal": (Peer("NumPy solve", numpy_normal), Peer("PyTorch solve", torch_normal, "torch")),
}

CASES = [
    *(
        Case(
            f"lstsq {method} {'x'.join(map(str, shape))}",
            partial(make_problems, *shape),
            lambda a, b, method=method: r3.lstsq(a, b, method=method),
            solution_error,
            1e-13,
            peers=PEERS[method],
            speedup=target,
            gated=shape[1] in GATED_ROWS[method],
            headline="`lstsq`, 100,000 problems of 32×6" * (shape[1] == 32 and method == "qr"),
        )
        for shape, targets in TARGETS.items()
        for method, target in zip(PEERS, targets, strict=True)
    ),
    *(
        Case(
            f"lstsq {method} 60x8, 100000 masks",
            make_masked,
            lambda a, b, masks, method=method: r3.lstsq(a, b, weights=masks, method=method),
            solution_error,
            1e-13,
            peers=(Peer("NumPy Gram product", numpy_masked),),
            speedup=target,
            gated=method == "normal",
        )
        for method, target in [("qr", 1.5), ("normal", 5)]
    ),
    *(
        Case(
            f"lstsq qr 60x8, 200000 right-hand sides{kind}",
            partial(make_shared, noise),
            lambda a, b: r3.lstsq(a, b),
            solution_error,
            1e-13,
            peers=(
                Peer("NumPy lstsq", lambda a, b: np.linalg.lstsq(a, b.T)[0].T),
                Peer("NumPy pinv product, no rss", lambda a, b: b @ np.linalg.pinv(a).T),
            ),
            speedup=1,
            gated=not kind,
            headline="`lstsq`, one 60×8 matrix and 200,000 right-hand sides" + kind,
        )
        for kind, noise in [("", 0.1), (" that fit almost exactly", 1e-4)]
    ),
    Case(
        "lstsq qr one 20x3",
        lambda: tuple(array[0] for array in make_problems(1, 20, 3)),
        lambda a, b: r3.lstsq(a, b),
        solution_error,
        1e-13,
        peers=(Peer("NumPy lstsq", lambda a, b: np.linalg.lstsq(a, b)[0]),),
        speedup=1,
        calls=500,
    ),
    *(
        Case(
            f"lstsq {kind} {'x'.join(map(str, shape))}",
            partial(make_deficient, *shape, rank),
            lambda a, b: r3.lstsq(a, b),
            solution_error,
            1e-12,
            peers=(Peer("SciPy gelsy", scipy_gelsy),),
            speedup=target,
        )
        for kind, shape, rank, target in [("wide", (1000, 20, 40), 20, 3), ("rank-deficient", (1, 1000, 250), 200, 1)]
    ),
    Case(
        "lstsq 1000x50, 100 ridges",
        lambda: tuple(array[0] for array in make_problems(1, 1000, 50)),
        lambda a, b: r3.lstsq(a, b, ridge=RIDGES).x,
        lambda result, a, b: np.abs(result[0] - np.linalg.solve(a.T @ a + RIDGES[0] * np.eye(50), b @ a)).max(),
        1e-13,
        peers=(Peer("NumPy svd", ridges_by_svd),),
        speedup=1,
    ),
    Case(
        "null_vector 100000x16x9",
        lambda: make_problems(100_000, 16, 9)[:1],
        lambda a: r3.null_vector(a).x,
        lambda result, a: np.linalg.norm(np.linalg.svd(a[0])[2][:-1] @ result[0]),
        1e-12,
        peers=(Peer("NumPy svd", lambda a: np.linalg.svd(a[:10_000], full_matrices=False)[2][:, -1], share=0.1),),
        speedup=8,
    ),
    Case(
        "nnls 20000x30x6",
        partial(make_problems, 20_000, 30, 6),
        lambda a, b: r3.nnls(a, b).x,
        lambda result, a, b: np.abs(np.array(result[:10]) - scipy_nnls(a[:100], b)).max(),
        1e-13,
        peers=(Peer("SciPy loop", scipy_nnls, share=0.1),),
        speedup=10,
    ),
]
