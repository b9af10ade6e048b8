"""Robust fits: the ordinary fit of a slab of problems, and then its reweighting while the slab is in cache."""

import numpy as np

from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.robust import Fits, reweight
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.status import Status
from .answers import Answers, in_precision
from .costs import Route
from .plan import Plan, batch_parts
from .problems import Problems
from .routes import choose_shortcut, solve_by

SLAB_ITEMS = 2**21  # of b and of the inverses
TYPICAL_ROUNDS = 10


def fit_robustly(plan: Plan, problems: Problems, options: Options, tukey: bool, with_inverses: bool) -> Answers:
    size, m, n, first = plan.size, plan.batch.m, plan.batch.n, 0
    answers = Answers.pending(size, n, np.float64, with_inverses)._replace(
        scale=np.empty(size), deviation=np.empty(size)
    )
    shortcut = choose_shortcut(plan, problems, with_inverses=True)  # the same for every slab
    for index in batch_parts(plan.shape, max(SLAB_ITEMS // (m + n * n), 64)) if size else ():
        found = _fit_slab(shortcut, problems.pick(plan.shape, index), options, tukey)
        for output, values in zip(answers, found, strict=True):
            if output is not None and len(output):
                output[first : first + len(found.x)] = values
        first += len(found.x)
    return in_precision(answers, plan.dtype)


def _fit_slab(shortcut: Route | None, problems: Problems, options: Options, tukey: bool) -> Answers:
    start = solve_by(shortcut, problems.plan()._replace(dtype=np.float64), problems, options, with_inverses=True)
    plan = problems.plan(share=False, refine=True)  # one item for each whole problem
    scale, deviation = np.full((2, plan.size), np.nan)
    fits, work = Fits(*start[:4], start.inverses, scale, deviation), TYPICAL_ROUNDS * plan.work * plan.size
    arguments = problems.batch(plan), problems.addresses(), tukey, fits
    reweight(independent_blocks(plan.size, 1, work), *arguments, work=work, types_key=())
    scale[start.status == Status.NOT_CONVERGED] = np.nan
    return start._replace(scale=scale, deviation=deviation)
