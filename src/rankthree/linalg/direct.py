"""The routes that take any problem, as its plan says: through the kernels, in parts if it is tall, or by LAPACK."""

import numpy as np

from .._kernels.lstsq.outputs import PENDING, Options
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from . import lapack
from .answers import Answers, in_precision
from .costs import cost
from .plan import Plan
from .problems import Problems
from .triangles import reduce_items, run_kernels

LAPACK_CALLS = 140  # of NumPy, around each problem


def direct_cost(plan: Plan, problems: Problems) -> float:
    m, n = plan.batch.m, plan.batch.n
    pivoting = 3 * m * n * (n + 10 * plan.batch.sides) if m < n and problems.ridge is None else 0
    return plan.batch.items * cost(calls=LAPACK_CALLS * (plan.regime == "lapack"), kernel=plan.work, factoring=pivoting)


def solve_directly(plan: Plan, problems: Problems, options: Options, with_inverses: bool) -> Answers:
    """In float64. Here `rss` includes the ridge's penalty."""
    answers = Answers.pending(plan.size, plan.batch.n, np.float64, with_inverses)
    finish(plan, problems, options, answers)
    return answers


def finish(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    """Solve what is pending. Here `rss` includes the ridge's penalty."""
    if not plan.size:
        return
    if plan.regime == "tall":
        _solve_tall(plan, problems, options, answers)
    elif plan.regime == "lapack":
        _solve_by_lapack(plan, problems, options, answers)
    else:
        if problems.omit or problems.ridge is not None:
            plan = plan._replace(batch=problems.batch(plan))
        run_kernels(plan, problems.addresses(), 0, options, answers.as_outputs())


def _output_indices(plan: Plan) -> Array:
    """The flat index of each matrix's each right-hand side, (matrices, sides)."""
    indices = np.zeros(1, np.int64)
    for *_, stride, length in [*plan.batch.axes.tolist(), (plan.batch.side_stride, plan.batch.all_sides)]:
        indices = np.add.outer(indices, stride * np.arange(length))
    return indices.reshape(-1, plan.batch.all_sides)


def _solve_tall(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    """TSQR: the parts' triangles, stacked, are a short problem with the same answers."""
    n, parts, sides, indices = plan.batch.n, plan.batch.parts, plan.batch.sides, _output_indices(plan)
    triangles, counts = reduce_items(plan, problems, 0, plan.batch.items, options.normal)
    stacked, ridge = triangles.reshape(-1, parts * (n + 1), n + sides), problems.ridge
    if ridge is not None and ridge.ndim > 1:
        ridge = ridge.reshape(-1, n)[indices]
    short = Problems(stacked[:, None, :, :n], stacked[..., n:].mT, ridge=ridge)
    found = solve_directly(short.plan(), short, options._replace(normal=False), len(answers.inverses) > 0)
    counts = counts.reshape(-1, parts).sum(axis=1).repeat(sides)
    found.status[counts == 0] = Status.DEGENERATE
    _put_pending(answers, indices.ravel(), found._replace(counts=counts))


def _solve_by_lapack(plan: Plan, problems: Problems, options: Options, answers: Answers) -> None:
    shape, indices = plan.shape or (1,), _output_indices(plan)
    sides = np.broadcast_to(problems.b, (*shape, plan.batch.m))  # type: ignore[arg-type]
    for places in indices[(answers.status[indices] == PENDING).any(axis=1)]:
        index = np.unravel_index(places, shape)
        problem = problems.pick(shape, tuple(axis[0] for axis in index))._replace(b=sides[index])
        _put_pending(answers, places, Answers(*lapack.solve(problem, options, len(answers.inverses) > 0)))


def _put_pending(answers: Answers, places: Array, found: Answers) -> None:
    pending = answers.status[places] == PENDING
    for output, values in zip(answers, in_precision(found, answers.x.dtype), strict=True):
        if output is not None and values is not None and len(output):
            output[places[pending]] = values[pending]
