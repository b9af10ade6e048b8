"""What the routes of a least-squares batch fill in."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.lstsq.outputs import PENDING, Outputs
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from .triangles import NO_DOUBLES, NO_MATRICES, NO_SINGLES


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

    @np.errstate(all="ignore")
    def put(self, first: int, x: Array, rss: Any, rank: Any, healthy: Array) -> None:
        """Finish the `healthy` ones of the problems from `first` on. The other arguments broadcast with `x`."""
        shape, n = x.shape[:-1], x.shape[-1]
        places = slice(first, first + x.size // n)
        self.x[places] = x.reshape(-1, n)
        if not np.isfinite(self.x[places]).all():
            healthy = healthy & np.isfinite(self.x[places]).all(axis=1).reshape(shape)
        status = np.where(healthy, np.where(rank == n, Status.OK.value, Status.RANK_DEFICIENT.value), PENDING)
        for output, values in [(self.rss, rss), (self.rank, rank), (self.status, status)]:
            output[places].reshape(shape)[...] = values


@np.errstate(over="ignore")
def in_precision(answers: Answers, dtype: Any) -> Answers:
    """With x and `rss` as `dtype`, and NaN for every problem that has failed or overflows."""
    x, rss, status = answers.x.astype(dtype, copy=False), answers.rss.astype(dtype, copy=False), answers.status
    if not np.isfinite(x).all():
        status[(status <= Status.RANK_DEFICIENT) & ~np.isfinite(x).all(axis=1)] = Status.NOT_FINITE
    if np.count_nonzero(failed := status > Status.RANK_DEFICIENT.value):
        x[failed], rss[failed], answers.rank[failed] = np.nan, np.nan, 0
    return Answers(x, rss, *answers[2:])
