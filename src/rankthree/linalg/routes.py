"""From a plan to its answers. The cheapest shortcut solves what is plainly healthy, and a direct route the rest."""

import numpy as np

from .._kernels.lstsq.by_rows import by_rows
from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.runtime.jit import Array
from .._kernels.runtime.raw import address_of
from . import bidiagonal, one_matrix, wide
from .answers import Answers, in_precision
from .costs import Route, cost
from .direct import direct_cost, finish
from .plan import Plan
from .problems import Problems
from .triangles import NO_DOUBLES, NO_MATRICES, NO_SINGLES, ONE_PENDING

CHEAPEST_SHORTCUT = cost(calls=20)


def solve(plan: Plan, problems: Problems, options: Options, with_inverses: bool = False) -> Answers:
    shortcut = None if options.refine else choose_shortcut(plan, problems, with_inverses)
    return solve_by(shortcut, plan, problems, options, with_inverses)


def solve_by(shortcut: Route | None, plan: Plan, problems: Problems, options: Options, with_inverses: bool) -> Answers:
    dtype = plan.dtype if problems.ridge is None else np.float64
    answers = Answers.pending(plan.size, plan.batch.n, dtype, with_inverses)
    if shortcut:
        shortcut.run(plan, problems, options, answers)
        if answers.status.min() != PENDING:
            return answers if dtype == plan.dtype else in_precision(answers, plan.dtype)
    if problems.ridge is None:
        finish(plan, problems, options, answers)
        return answers
    pending = answers.status == PENDING
    finish(plan, problems, options, answers)
    with np.errstate(all="ignore"):
        penalty = np.square(np.sqrt(problems.ridge.reshape(-1, plan.batch.n)) * answers.x).sum(axis=1)
        np.maximum(answers.rss - penalty, 0, out=answers.rss, where=pending)
    return in_precision(answers, plan.dtype)


def choose_shortcut(plan: Plan, problems: Problems, with_inverses: bool) -> Route | None:
    """The cheapest one that takes these problems, if it is cheaper than the direct route."""
    direct = direct_cost(plan, problems)
    if direct <= CHEAPEST_SHORTCUT or not plan.batch.m:
        return None
    routes = list(one_matrix.routes(plan, problems))
    if not with_inverses:
        routes += [*wide.routes(plan, problems), *bidiagonal.routes(plan, problems)]
    return min((route for route in routes if route.cost < direct), key=lambda route: route.cost, default=None)


def solve_alone(plan: Plan, inputs: tuple[Array, Array, Array | None], options: Options) -> tuple[Array, ...]:
    """x, rss, rank and status for one small A, b and weights, where each of Python's microseconds counts."""
    a, b, weights = inputs
    x, rss = np.empty(plan.batch.n, plan.dtype), np.empty(1, plan.dtype)
    rank, status = np.empty(1, np.int64), ONE_PENDING.copy()
    x64, rss64, x32, rss32 = (x, rss, NO_SINGLES, NO_SINGLES) if x.itemsize == 8 else (NO_DOUBLES, NO_DOUBLES, x, rss)
    out = Outputs(x64, rss64, x32, rss32, rank, status, NO_MATRICES, NO_DOUBLES, NO_MATRICES)
    addresses = address_of(a), address_of(b), 0 if weights is None else address_of(weights)
    by_rows(1, plan.batch, addresses, 0, options, out, NO_MATRICES, work=0, types_key=())
    return x, rss, rank, status
