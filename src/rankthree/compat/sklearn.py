"""`randomized_svd` as in `sklearn.utils.extmath`."""

import importlib.util
import math
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from ..linalg.subspace import OutOfRangeError, to_rounding
from ..linalg.svd import truncated_svd
from ..storage.inputs import real_array
from ..storage.passes import ArraySource
from ._least_squares import is_plain

__all__ = ["randomized_svd"]

LEAST_ITEMS, MOST_COMPONENTS = 40_000, 24
SAMPLED_COLUMNS = 256
OUR_SHARE = 0.7  # of the original's arithmetic, beyond which the original is left to do the work


def randomized_svd(
    M: Any,
    n_components: int,
    *,
    n_oversamples: int = 10,
    n_iter: int | str = "auto",
    power_iteration_normalizer: str = "auto",
    transpose: bool | str = "auto",
    flip_sign: bool = True,
    random_state: Any = None,
    svd_lapack_driver: str = "gesdd",
) -> tuple[Array, Array, Array]:
    """Compute a truncated SVD, as `sklearn.utils.extmath.randomized_svd` does.

    Where the singular values fall fast enough, the answer is exact to rounding, in a fraction of
    scikit-learn's time. Other calls go to scikit-learn.

    Args:
        M: The matrix, (m, n).
        n_components: The number k of singular values to find.
        n_oversamples: scikit-learn's spare vectors. With `n_iter`, it limits the work that is tried here.
        n_iter: scikit-learn's number of power iterations.
        power_iteration_normalizer: Passed on to scikit-learn.
        transpose: Passed on to scikit-learn.
        flip_sign: Make the largest entry of each left vector positive.
        random_state: Passed on to scikit-learn. An exact answer draws nothing from it.
        svd_lapack_driver: Passed on to scikit-learn.

    Returns:
        `u`, (m, k); `s`, (k,); and `vt`, (k, n).

    Examples:
        >>> import numpy as np
        >>> from rankthree.compat.sklearn import randomized_svd
        >>> u, s, vt = randomized_svd(np.diag([1.0, 5.0, 3.0]), 2, random_state=0)
        >>> s.round(6)
        array([5., 3.])
    """
    usual = (
        _is_count(n_components, 1, MOST_COMPONENTS)
        and _is_count(n_oversamples, 0, 1000)
        and (_is_count(n_iter, 0, 1000) or n_iter == "auto")
        and power_iteration_normalizer in ("auto", "QR", "LU", "none")
        and (type(transpose) is bool or transpose == "auto")
        and type(flip_sign) is bool
        and (
            random_state is None or _is_count(random_state, 0, 2**32 - 1) or type(random_state) is np.random.RandomState
        )
        and svd_lapack_driver in ("gesdd", "gesvd")
        and is_plain(M)
        and M.ndim == 2
    )
    if usual and M.size >= LEAST_ITEMS and min(M.shape) >= 8 * (n_components + 3):
        products = ((7 if n_iter == "auto" else int(n_iter)) + 1) * (n_components + n_oversamples)
        if factors := _exact_factors(M, n_components, OUR_SHARE * products):
            return factors
    if usual and not importlib.util.find_spec("sklearn"):
        svd = truncated_svd(M, min(n_components, *M.shape))
        return svd.u, svd.s, svd.vt
    return require("sklearn.utils.extmath").randomized_svd(
        M,
        n_components,
        n_oversamples=n_oversamples,
        n_iter=n_iter,
        power_iteration_normalizer=power_iteration_normalizer,
        transpose=transpose,
        flip_sign=flip_sign,
        random_state=random_state,
        svd_lapack_driver=svd_lapack_driver,
    )


def _is_count(value: Any, least: int, most: int) -> bool:
    return isinstance(value, int | np.integer) and least <= int(value) <= most


@np.errstate(all="ignore")
def _exact_factors(matrix: Array, rank: int, budget: float) -> tuple[Array, Array, Array] | None:
    """The factors, if they can be had for `budget` products of the matrix with a vector and back."""
    transposed = abs(matrix.strides[0]) < abs(matrix.strides[1])
    upright = matrix.T if transposed else matrix
    width, passes = _cheapest_block(upright, rank)
    if width * passes > budget:
        return None
    try:
        source = ArraySource(real_array(upright, "M"), None)
        estimate = to_rounding(source, rank, width, int(budget / width) + 1, np.random.default_rng(0))
    except OutOfRangeError:
        return None
    if estimate is None:
        return None
    ut, vt = (estimate._replace(y=estimate.z, z=estimate.y) if transposed else estimate).factors()
    dtype = source.values.dtype
    return ut.T.astype(dtype), estimate.values.astype(dtype), vt.astype(dtype)


def _cheapest_block(matrix: Array, rank: int) -> tuple[int, float]:
    """How many vectors to iterate on, and the passes that they should need, from the spectrum of a sample."""
    (m, n), rows = matrix.shape, max(2 * rank + 10, min(len(matrix) // 48, 40))
    sample = matrix[:: m // rows - 1 | 1, :: max(n // SAMPLED_COLUMNS, 1) | 1][: rows + 8].astype(np.float64)
    gram = np.einsum("ik,jk->ij", sample, sample)  # BLAS would leave its threads spinning against ours
    if not np.isfinite(gram).all():
        return rank, math.inf
    energies = np.linalg.eigvalsh(gram)[::-1]
    epsilon = np.finfo(np.float32 if matrix.dtype == np.float32 else np.float64).eps
    if not energies[rank - 1] > 1000 * 2.0**-52 * energies[0]:
        return rank, math.inf
    options = []
    for width in range(rank + -rank % 3, min(rank + 9, len(energies) - 2), 3):
        gain = min(max(energies[width] / energies[rank - 1], epsilon), 0.99)
        options.append((width, 1 + math.log(epsilon) / math.log(gain)))
    return min(options, key=math.prod)
