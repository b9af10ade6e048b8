"""Many problems with one matrix, whose QR is found once: as a design matrix serves every pixel of a picture."""

import numpy as np

from .._kernels.lstsq.by_products import Basis, by_products
from .._kernels.lstsq.by_projection import AT_ONCE, by_projection
from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.lstsq.reduce import LARGEST, SMALLEST, full_rank_limit
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.parallel import independent_blocks
from .plan import Plan
from .problems import Problems

LEAST_PROBLEMS = 4096  # from this many on, it pays to form Q
MOST_PRODUCTS = 2**18  # of pairs of Q's columns, over all rows: their table must stay in cache


def solve_with_one_matrix(plan: Plan, problems: Problems, options: Options, out: Outputs) -> bool:
    """Solve what is plainly healthy, if there is a single matrix. Tells whether nothing is left pending."""
    batch, a = plan.batch, problems.a
    is_shared = all(length == 1 or not stride for length, stride in zip(a.shape[:-2], a.strides, strict=False))
    is_plain = problems.weights is None and batch.all_sides == plan.size
    is_weighted = problems.weights is not None and batch.all_sides == 1 and batch.m * batch.n**2 <= 2 * MOST_PRODUCTS
    if plan.regime != "lanes" or problems.ridge is not None or not (is_shared and (is_plain or is_weighted)):
        return False
    a = a[(0,) * (a.ndim - 2)].astype(np.float64)
    if (factors := _healthy_qr(a, options.cutoff)) is None:
        return False
    if is_plain:
        _project(plan, problems, *factors, out)
    else:
        _weigh(plan, problems, _basis(a, factors[1]), options, out)
    return out.status.min() != PENDING


def _healthy_qr(a: Array, cutoff: float) -> tuple[Array, Array] | None:
    peaks, n = np.abs(a).max(axis=0), a.shape[1]
    if not ((peaks > SMALLEST) & (peaks < LARGEST)).all():
        return None
    q, r = np.linalg.qr(a)
    least = np.linalg.svd(r / np.linalg.norm(r, axis=0), compute_uv=False)[-1]
    return (q, np.ascontiguousarray(r)) if least**2 * full_rank_limit(cutoff, n) > n else None


def _project(plan: Plan, problems: Problems, q: Array, r: Array, out: Outputs) -> None:
    work = 4 * plan.size * sum(q.shape) * (len(r) + 4)
    arguments = plan.batch.b, problems.addresses()[1], _padded(q.T), r, out
    by_projection(independent_blocks(plan.size, 256, work), *arguments, work=work, types_key=())
    if len(out.inverses):
        out.counts[:], out.inverses[:] = len(q), np.linalg.inv(r).T


def _weigh(plan: Plan, problems: Problems, basis: Basis, options: Options, out: Outputs) -> None:
    batch, work = plan.batch._replace(chunk=plan.batch.m), plan.work * plan.size
    arguments = batch, problems.addresses(), basis, options, out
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
