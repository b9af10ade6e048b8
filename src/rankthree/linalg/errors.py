"""The standard errors of a least-squares fit."""

import numpy as np

from .._kernels.lstsq.covariance import to_covariances
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.status import Status
from .answers import Answers


def standard_errors(answers: Answers, ridge: Array | None) -> tuple[Array, Array, Array]:
    """`stderr`, `covariance` and `dof`. The covariance takes the place of `answers.inverses`."""
    dof = np.where(answers.status <= Status.RANK_DEFICIENT, answers.counts - answers.rank, np.nan)
    if ridge is None:
        return _scale(answers.inverses, _deviation(answers, dof)), answers.inverses, dof
    # With C = (AᵀWA + Λ)⁻¹, the fit has n − tr(CΛ) parameters in effect, and varies as σ² (C − CΛC).
    _scale(answers.inverses, np.ones(len(dof)))
    shrinkage = answers.inverses * ridge.reshape(-1, 1, ridge.shape[-1])
    dof += np.trace(shrinkage, axis1=1, axis2=2)
    covariance = (answers.inverses - shrinkage @ answers.inverses) * np.square(_deviation(answers, dof))[:, None, None]
    return np.sqrt(np.maximum(np.diagonal(covariance, axis1=1, axis2=2), 0)), covariance, dof


def _deviation(answers: Answers, dof: Array) -> Array:
    """Of a residual of weight 1. A rank-deficient problem gets none, since some of its unknowns could be anything."""
    deviation = np.sqrt(answers.rss / dof) if answers.deviation is None else answers.deviation
    return np.where((answers.status == Status.OK) & (dof > 0), deviation, np.nan)


def _scale(inverses: Array, deviations: Array) -> Array:
    count, n = inverses.shape[:2]
    stderr, work = np.empty((count, n)), 4 * count * (n + 1) ** 3
    to_covariances(independent_blocks(count, 64, work), inverses, deviations, stderr, work=work, types_key=())
    return stderr
