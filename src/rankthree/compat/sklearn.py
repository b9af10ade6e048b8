"""`randomized_svd` as in `sklearn.utils.extmath`."""

import importlib.util
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from ..linalg.lanczos import Rival, leading_factors
from ..linalg.svd import truncated_svd
from ..storage.inputs import real_array
from ._calls import DROP_INS
from ._least_squares import is_plain

__all__ = ["randomized_svd"]

SVD = DROP_INS["sklearn.utils.extmath.randomized_svd"]

LEAST_ITEMS, MOST_COMPONENTS = 10_000, 32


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

    It uses block Lanczos iteration, which needs far fewer products than scikit-learn's power iteration, and
    runs until it is more accurate than that would be with the same settings.

    Args:
        M: The matrix, (m, n).
        n_components: The number k of singular values to find.
        n_oversamples: scikit-learn's spare vectors. With `n_iter`, it sets the accuracy to reach.
        n_iter: scikit-learn's number of power iterations.
        power_iteration_normalizer: Passed on to scikit-learn.
        transpose: Passed on to scikit-learn.
        flip_sign: Make the largest entry of each left vector positive.
        random_state: Passed on to scikit-learn. The kernels draw nothing from it.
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
    if usual and M.size >= LEAST_ITEMS and n_components <= min(M.shape):
        iterations = (7 if n_components < 0.1 * min(M.shape) else 4) if n_iter == "auto" else int(n_iter)
        if factors := leading_factors(
            real_array(M, "M"), int(n_components), Rival(n_components + n_oversamples, iterations)
        ):
            SVD.kernels += 1
            return factors
    if usual and not importlib.util.find_spec("sklearn"):
        SVD.kernels += 1
        svd = truncated_svd(M, min(n_components, *M.shape))
        return svd.u, svd.s, svd.vt
    return SVD.hand_over()(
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
