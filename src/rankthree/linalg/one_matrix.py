"""Many problems with one matrix, whose QR is found once: as a design matrix serves every pixel of a picture."""

from collections.abc import Iterator

import numpy as np

from .._kernels.lstsq.by_products import Basis, by_products
from .._kernels.lstsq.by_projection import AT_ONCE, by_projection
from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import full_rank_limit
from .._kernels.lstsq.thin_qr import thin_qr
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.runtime.simd import LANES
from .answers import Answers
from .costs import Route, cost
from .plan import Plan
from .problems import Problems
from .triangles import BLOCK_WORK

MOST_PRODUCTS = 2**18  # of pairs of Q's columns, over all rows: their table must stay in cache
MOST_ROWS = 2**15  # eight right-hand sides must stay in cache


def routes(plan: Plan, problems: Problems) -> Iterator[Route]:
    m, n, size = plan.batch.m, plan.batch.n, plan.size
    if not n <= m <= MOST_ROWS or problems.ridge is not None:
        return
    forming_q = cost(calls=10, kernel=4 * (m + 40) * n**2, items=10 * m * n)
    if problems.weights is None and plan.batch.all_sides == size:  # they all share one matrix
        yield Route(forming_q + cost(kernel=round_up(size, LANES) * _projection_operations(m, n)), _project)
    is_weighted = problems.weights is not None and plan.batch.all_sides == 1
    if is_weighted and plan.regime == "lanes" and m * n**2 <= 2 * MOST_PRODUCTS and problems.only_matrix() is not None:
        yield Route(forming_q + cost(calls=30 + 4 * n, kernel=0.6 * size * plan.work, items=4 * m * n**2), _weigh)


def _projection_operations(m: int, n: int) -> int:
    return (3 * m + 2 * n) * (n + 6) // 2


def _healthy_qr(a: Array, cutoff: float) -> tuple[Array, Array] | None:
    """Qᵀ, padded for `by_projection`, and R; if the rank is plainly full."""
    m, n = a.shape
    qt, r = np.zeros((round_up(n, AT_ONCE), round_up(m, AT_ONCE))), np.zeros((n, n))
    qt[:n, :m] = a.T
    return (qt, r) if thin_qr(qt, r) < full_rank_limit(cutoff, n) else None


def _matrix(problems: Problems) -> Array:
    return problems.a[(0,) * (problems.a.ndim - 2)].astype(np.float64, copy=False)


def _project(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    if (factors := _healthy_qr(_matrix(problems), options.cutoff)) is None:
        return
    qt, r = factors
    each = _projection_operations(plan.batch.m, plan.batch.n)
    blocks = independent_blocks(plan.size, max(4 * LANES, BLOCK_WORK // each), each * plan.size)
    arguments = (
        plan.batch.b,
        problems.addresses()[1],
        (plan.batch.m, len(r)),
        qt,
        _with_reciprocals(r, len(qt)),
        answers.as_outputs(),
    )
    by_projection(blocks, *arguments, work=each * plan.size, types_key=())
    if len(answers.inverses):
        answers.counts[:], answers.inverses[:] = plan.batch.m, np.linalg.inv(r).T


def _with_reciprocals(r: Array, padded: int) -> Array:
    table, n = np.zeros((padded, padded)), len(r)
    table[:n, :n] = r
    table.ravel()[:: padded + 1][:n] = 1 / r.diagonal()
    return table


def _weigh(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    a = _matrix(problems)
    if (factors := _healthy_qr(a, options.cutoff)) is None:
        return
    batch, work = problems.batch(plan)._replace(chunk=plan.batch.m), plan.work * plan.size
    arguments = batch, problems.addresses(), _basis(a, factors[1]), options, answers.as_outputs()
    by_products(independent_blocks(plan.size, 256, work), *arguments, work=work, types_key=())


def _basis(a: Array, r: Array) -> Basis:
    """Q = AR⁻¹ by substitution. Unlike a reflection, it keeps the rounding of a large, masked row out of the others."""
    qt = a.T.copy()
    for j in range(len(r)):
        qt[j] = (qt[j] - np.einsum("k,ki->i", r[:j, j], qt[:j])) / r[j, j]
    first, second = np.triu_indices(len(r))
    return Basis(_padded(qt), _padded(qt[first] * qt[second]), r)


def _padded(rows: Array) -> Array:
    table = np.zeros((round_up(len(rows), AT_ONCE), rows.shape[1]))
    table[: len(rows)] = rows
    return table
