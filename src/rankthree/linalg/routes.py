"""From a plan to its answers: through the kernels, one shared QR, parts of tall problems, or LAPACK."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.lstsq.by_rows import by_rows
from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.runtime.jit import Array
from .._kernels.runtime.raw import address_of
from .._kernels.status import Status
from . import lapack
from .one_matrix import LEAST_PROBLEMS, solve_with_one_matrix
from .plan import Plan
from .problems import Problems
from .triangles import NO_DOUBLES, NO_MATRICES, NO_SINGLES, reduce_items, run_kernels

_ONE_PENDING = np.array([PENDING], np.int8)


class Answers(NamedTuple):
    """With the batch flattened. `counts` and `inverses` are as in `Outputs`."""

    x: Array
    rss: Array
    rank: Array
    status: Array
    counts: Array
    inverses: Array
    scale: Array | None = None  # of a robust fit
    deviation: Array | None = None  # likewise

    @classmethod
    def pending(cls, size: int, n: int, dtype: type, with_inverses: bool) -> "Answers":
        status = np.empty(size, np.int8)
        status.fill(PENDING)
        extras = (np.empty(size), np.empty((size, n, n))) if with_inverses else (NO_DOUBLES, NO_MATRICES)
        return cls(np.empty((size, n), dtype), np.empty(size, dtype), np.empty(size, np.int64), status, *extras)

    def as_outputs(self) -> Outputs:
        x, rss, rank, status, counts, inverses, _, _ = self
        if x.itemsize == 8:
            return Outputs(x.ravel(), rss, NO_SINGLES, NO_SINGLES, rank, status, NO_MATRICES, counts, inverses)
        return Outputs(NO_DOUBLES, NO_DOUBLES, x.ravel(), rss, rank, status, NO_MATRICES, counts, inverses)


def solve(plan: Plan, problems: Problems, options: Options, with_inverses: bool = False) -> Answers:
    if problems.ridge is None:
        return _solve_penalized(plan, problems, options, with_inverses)
    answers = _solve_penalized(plan._replace(dtype=np.float64), problems, options, with_inverses)
    with np.errstate(all="ignore"):
        penalty = np.square(np.sqrt(problems.ridge.reshape(-1, plan.batch.n)) * answers.x).sum(axis=1)
        return in_precision(answers._replace(rss=np.maximum(answers.rss - penalty, 0)), plan.dtype)


@np.errstate(over="ignore")
def in_precision(answers: Answers, dtype: Any) -> Answers:
    """With x and `rss` as `dtype`, and NaN for every problem that has failed or overflows."""
    x, rss, status = answers.x.astype(dtype, copy=False), answers.rss.astype(dtype, copy=False), answers.status
    if not np.isfinite(x).all():
        status[(status <= Status.RANK_DEFICIENT) & ~np.isfinite(x).all(axis=1)] = Status.NOT_FINITE
    failed = np.flatnonzero(status > Status.RANK_DEFICIENT)
    x[failed], rss[failed], answers.rank[failed] = np.nan, np.nan, 0
    return answers._replace(x=x, rss=rss)


def _solve_penalized(plan: Plan, problems: Problems, options: Options, with_inverses: bool) -> Answers:
    """Here `rss` includes the ridge's penalty."""
    if plan.size and plan.regime in ("tall", "lapack"):
        route, indices = _solve_tall if plan.regime == "tall" else _solve_wide, _output_indices(plan)
        order = np.argsort(indices, axis=None)
        x, rss, rank, status, counts, inverses = (
            part[order] if len(part) else part for part in route(plan, problems, options, indices, with_inverses)
        )
        return in_precision(Answers(x, rss, rank, status.astype(np.int8), counts, inverses), plan.dtype)
    answers = Answers.pending(plan.size, plan.batch.n, plan.dtype, with_inverses)
    out = answers.as_outputs()
    if problems.omit or problems.ridge is not None:
        plan = plan._replace(batch=problems.batch(plan))
    if plan.size and not (plan.size >= LEAST_PROBLEMS and solve_with_one_matrix(plan, problems, options, out)):
        run_kernels(plan, problems.addresses(), 0, options, out)
    return answers


def solve_alone(plan: Plan, a: Array, b: Array, options: Options) -> tuple[Array, Array, Array, Array]:
    """x, rss, rank and status of one small float64 problem, where each of Python's microseconds counts."""
    x, rss, rank, status = np.empty(plan.batch.n), np.empty(1), np.empty(1, np.int64), _ONE_PENDING.copy()
    out = Outputs(x, rss, NO_SINGLES, NO_SINGLES, rank, status, NO_MATRICES, NO_DOUBLES, NO_MATRICES)
    by_rows(1, plan.batch, (address_of(a), address_of(b), 0), 0, options, out, work=0, types_key=())
    return x, rss, rank, status


def _output_indices(plan: Plan) -> Array:
    """The flat index of each matrix's each right-hand side, (matrices, sides)."""
    indices = np.zeros(1, np.int64)
    for *_, stride, length in [*plan.batch.axes.tolist(), (plan.batch.side_stride, plan.batch.all_sides)]:
        indices = np.add.outer(indices, stride * np.arange(length))
    return indices.reshape(-1, plan.batch.all_sides)


def _solve_tall(
    plan: Plan, problems: Problems, options: Options, indices: Array, with_inverses: bool
) -> tuple[Array, ...]:
    """TSQR: the parts' triangles, stacked, are a short problem with the same answers."""
    n, parts, sides = plan.batch.n, plan.batch.parts, plan.batch.sides
    triangles, counts = reduce_items(plan, problems, 0, plan.batch.items, options.normal)
    stacked, ridge = triangles.reshape(-1, parts * (n + 1), n + sides), problems.ridge
    if ridge is not None and ridge.ndim > 1:
        ridge = ridge.reshape(-1, n)[indices]
    short = Problems(stacked[:, None, :, :n], stacked[..., n:].mT, ridge=ridge)
    answers = _solve_penalized(short.plan(), short, options._replace(normal=False), with_inverses)
    counts = counts.reshape(-1, parts).sum(axis=1).repeat(sides)
    answers.status[counts == 0] = Status.DEGENERATE
    return *answers[:4], counts, answers.inverses


def _solve_wide(
    plan: Plan, problems: Problems, options: Options, indices: Array, with_inverses: bool
) -> tuple[Array, ...]:
    shape, answers = plan.shape or (1,), []
    sides = np.broadcast_to(problems.b, (*shape, plan.batch.m))  # type: ignore[arg-type]
    for places in indices:
        problem = problems.pick(shape, np.unravel_index(places[0], shape))
        answers.append(lapack.solve(problem._replace(b=sides[np.unravel_index(places, shape)]), options, with_inverses))
    return tuple(np.concatenate(values) for values in zip(*answers, strict=True))
