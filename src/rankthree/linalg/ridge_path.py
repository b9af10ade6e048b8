"""One matrix under many ridges, each the same for all unknowns. With A = U Σ Vᵀ, x = V Σ (Σ² + λ)⁻¹ Uᵀb."""

from collections.abc import Iterator

import numpy as np

from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import LARGEST, SMALLEST, full_rank_limit, side_in_range
from .._kernels.runtime.jit import Array
from .answers import Answers
from .costs import Route, cost, qr_operations, svd_operations
from .plan import Plan
from .problems import Problems, stored
from .triangles import shortened

# Of Σ² + λ. The SVD's error is a share of the largest column, so beyond this QR does better on unequal columns.
MOST_CONDITION = 1e12


def routes(plan: Plan, problems: Problems) -> Iterator[Route]:
    ridge, m, n = problems.ridge, plan.batch.m, plan.batch.n
    if ridge is None or problems.weights is not None or problems.b is None or problems.only_matrix() is None:
        return
    sides = stored(problems.b, 1).size // m
    if ridge.ndim > 1 and sides < plan.size and (ridge == ridge[..., :1]).all():
        shortens = _shortens(m, n, sides)
        kernel = qr_operations(m, n, sides) if shortens else 0
        factoring = svd_operations(n if shortens else m, n)
        products, items = 2 * min(m, n) * (2 * m * sides + n * plan.size), 16 * m * sides + 12 * n * plan.size
        yield Route(cost(calls=85, kernel=kernel, factoring=factoring, products=products, items=items), _solve)


def _shortens(m: int, n: int, sides: int) -> bool:
    """Whether to take the SVD of A's triangle, which is worth it unless the right-hand sides are most of the work."""
    return m > 2 * n and sides <= n


def _thin_svd(a: Array) -> tuple[Array, Array, Array]:
    if len(a) >= a.shape[1]:
        return np.linalg.svd(a, full_matrices=False)
    v, s, ut = np.linalg.svd(a.T, full_matrices=False)  # LAPACK is faster on the tall one
    return ut.T, s, v.T


@np.errstate(all="ignore")
def _solve(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    a, b, ridge = problems.only_matrix(), problems.b, problems.ridge
    assert a is not None and b is not None and ridge is not None  # noqa: PT018
    (m, n), b, ridge = a.shape, stored(b, 1), ridge[..., :1]
    shape, columns = b.shape[:-1], b.reshape(-1, m).T
    if _shortens(m, n, columns.shape[1]):
        a, columns = shortened(a, columns)
    a, sides = a.astype(np.float64, copy=False), columns.T.astype(np.float64, copy=False)
    if not SMALLEST < np.abs(a).max() < LARGEST:
        return
    order = np.argsort(-np.einsum("ij,ij->j", a, a))  # with the long columns first, the short ones keep their digits
    u, s, vt = _thin_svd(a[:, order])
    vt = vt[:, np.argsort(order)]
    c = sides @ u
    outside = np.square(sides - c @ u.T).sum(axis=1).reshape(shape)
    shrunk = c.reshape(*shape, -1) / (s**2 + ridge)
    x = ((shrunk * s).reshape(-1, len(s)) @ vt).reshape(*plan.shape, n)

    condition = (s[0] ** 2 + ridge[..., 0]) / ((s[-1] ** 2 if m >= n else 0) + ridge[..., 0])
    healthy = (condition < min(MOST_CONDITION, full_rank_limit(options.cutoff, n))) & (ridge[..., 0] < LARGEST**2)
    healthy = healthy & side_in_range(np.abs(sides).sum(axis=1)).reshape(shape)
    residual = shrunk * ridge
    answers.put(0, x, outside + np.vecdot(residual, residual), n, healthy)
