"""The drop-ins, against the functions that they stand in for."""

import numpy as np
from scipy import linalg, optimize

from ..library import extmath, fast_numpy, fast_scipy, fast_sklearn
from .draw import Draw, laid_out, some_matrices, some_size


def _against(name, ours, theirs, tolerance):
    return Draw(name, ours, theirs(), {"original": (theirs, 1)}, tolerance)


def drop_in_solver(rng):
    """the drop-ins for `lstsq`, `pinv` and `nnls`, against their originals"""
    a = some_matrices(rng, 100)[0]
    (a, b), words, tolerance = laid_out(rng, a, rng.standard_normal(len(a)) + a[:, 0])
    name, ours, theirs, inputs = [
        ("numpy.lstsq", fast_numpy.lstsq, np.linalg.lstsq, (a, b)),
        ("numpy.pinv", fast_numpy.pinv, np.linalg.pinv, (a,)),
        ("scipy.lstsq", fast_scipy.lstsq, linalg.lstsq, (a, b)),
        ("scipy.nnls", fast_scipy.nnls, optimize.nnls, (a, b)),
    ][rng.integers(4)]
    name = f"compat.{name} {a.shape} {words}"
    return _against(name, lambda: ours(*inputs)[0], lambda: theirs(*inputs)[0], 100 * tolerance)


def drop_in_svd(rng):
    """the drop-in for `randomized_svd`, against scikit-learn"""
    m, n = some_size(rng, 20, 2000), some_size(rng, 20, 1000)
    rank = some_size(rng, 1, 15)
    (a,), words, _ = laid_out(rng, rng.standard_normal((m, n)) / (1 + np.arange(n)))
    return _against(
        f"compat.sklearn.randomized_svd {a.shape}, rank {rank} {words}",
        lambda: fast_sklearn.randomized_svd(a, rank, random_state=0)[1],
        lambda: extmath.randomized_svd(a, rank, random_state=0)[1],
        1e-3,
    )


DRAWS = drop_in_solver, drop_in_svd
