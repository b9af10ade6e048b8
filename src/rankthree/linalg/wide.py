"""Problems with more columns than rows, through their small dual: x = Aᵀy, with A Aᵀ y = b.

A ridge makes that x = Λ⁻¹Aᵀy with (A Λ⁻¹Aᵀ + I) y = b, and y is then the residual. The dual's triangle comes from
the QR of Aᵀ. For a solution of least norm these seminormal equations are as accurate as those with Q (Paige, 1973).
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import LARGEST, SMALLEST, full_rank_limit, side_in_range
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from .answers import Answers
from .costs import Route, cost, qr_operations
from .direct import solve_directly
from .plan import Plan, batch_parts
from .problems import Problems, stored

SLAB_ITEMS, SLAB_PROBLEMS = 2**18, 16  # what stays in cache, but enough problems to fill the lanes

# Where the rows are nearer to dependence than this, one step of refinement no longer brings the residual down.
_DUAL = Options(normal=False, refine=False, cutoff=1e-7, rounding=1e-7)


def routes(plan: Plan, problems: Problems) -> Iterator[Route]:
    m, n = plan.batch.m, plan.batch.n
    if m < n:
        factoring = plan.batch.items * qr_operations(n, m, 1)
        yield Route(cost(calls=60, kernel=factoring, items=4 * plan.size * (m * n + 100)), _solve)


def _solve(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    (m, n), first, shape = problems.a.shape[-2:], 0, plan.shape or (1,)
    sides = plan.batch.all_sides if plan.batch.side_stride == 1 else 1  # that stay with their matrix in a slab
    for index in batch_parts(shape, max(SLAB_ITEMS // (m * n // sides + n), SLAB_PROBLEMS * sides)):
        slab = problems.pick(shape, index)
        answers.put(first, *_solve_slab(slab, options))
        first += math.prod(slab.a.shape[:-2])


@np.errstate(all="ignore")
def _solve_slab(problems: Problems, options: Options) -> tuple[Array, Any, Any, Array]:
    """x, `rss`, the rank, and where they can be trusted."""
    a, b, valid = _weighted(problems)
    count, n = valid.sum(axis=-1), a.shape[-1]
    if problems.ridge is None:
        x, rss, healthy = _solve_dual(a, b, ~valid, options)  # a row that is ignored gets y = 0 by its own ridge
        return x, rss, count, healthy & (count > 0)
    free = ~problems.ridge.reshape(-1, n).any(axis=0)
    units = np.where(free, 0.0, 1 / np.sqrt(problems.ridge))
    x, rss, healthy = _solve_dual(a * units[..., None, :], b, np.ones(1), options, a[..., free])
    solutions = x[..., :n] * units
    solutions[..., free] = x[..., n:]
    return solutions, rss, n, healthy & (count > 0)


def _weighted(problems: Problems) -> tuple[Array, Array, Array]:
    """A and b times the weights' roots, with zeros in the rows that are ignored; and which rows are valid."""
    a, b = stored(problems.a, 2).astype(np.float64, copy=False), np.asarray(problems.b, np.float64)
    if problems.weights is None:
        return a, b, np.ones(a.shape[-2], bool)
    roots = np.sqrt(stored(problems.weights, 1), dtype=np.float64)
    valid = roots != 0
    if problems.omit:
        valid = valid & ~(np.isnan(problems.weights) | np.isnan(a).any(axis=-1) | np.isnan(b))
    return np.where(valid[..., None], a * roots[..., None], 0), np.where(valid, b * roots, 0), valid


def _solve_dual(
    a: Array, b: Array, ridge: Array, options: Options, free: Array | None = None
) -> tuple[Array, Array, Array]:
    """Aᵀy for (A Aᵀ + diag `ridge`) y = b, then the unknowns of the `free` columns; `rss`; and where they hold."""
    m, n = a.shape[-2:]
    dual = Problems.of(a.mT, np.zeros(n), None, ridge=ridge if ridge.any() else None)
    found = solve_directly(dual.plan(), dual, _DUAL, with_inverses=True)
    whitening = found.inverses.reshape(*a.shape[:-2], m, m)
    size = _squares(a)
    condition = (size + 1) * np.maximum(_squares(whitening), 1) if ridge.any() else size * _squares(whitening)
    healthy = (found.status == Status.OK).reshape(size.shape) & (condition < full_rank_limit(options.cutoff, n))
    healthy = healthy & (size > SMALLEST**2) & (size < LARGEST**2) & side_in_range(np.einsum("...i->...", np.abs(b)))

    unpenalized = None
    if free is not None and free.shape[-1]:  # they minimise what the penalised ones would leave
        inner = Problems(whitening @ free, _times(b, whitening.mT))
        fit = solve_directly(inner.plan(), inner, options, with_inverses=False)
        unpenalized = fit.x.reshape(*b.shape[:-1], -1)
        b, healthy = b - _times(unpenalized, free.mT), healthy & (fit.status == Status.OK).reshape(healthy.shape)

    y = _times(_times(b, whitening.mT), whitening)
    x = _times(y, a)
    change = _times(_times(b - _times(x, a.mT) - ridge * y, whitening.mT), whitening)
    x += _times(change, a)
    residual = ridge * (y + change)
    return (
        x if unpenalized is None else np.concatenate([x, unpenalized], axis=-1),
        np.vecdot(residual, residual),
        healthy,
    )


def _squares(matrices: Array) -> Array:
    return np.einsum("...ij,...ij->...", matrices, matrices)


def _times(vectors: Array, matrices: Array) -> Array:
    """Each row vector times its matrix. Those that share one go into a single product."""
    if matrices.shape[-3] == 1:
        return vectors @ matrices[..., 0, :, :]
    return (vectors[..., None, :] @ matrices)[..., 0, :]
