"""What the fits that draw random samples share: a flat batch in, and outcomes and inliers out."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._kernels.minimal import consensus
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import UNINTERRUPTED_WORK
from .._kernels.status import Status
from ..linalg.plan import common_shape
from .fitting import broadcast

_STATUS_OF_OUTCOME = np.full(consensus.NOT_CONVERGED + 1, Status.DEGENERATE, np.int8)
_STATUS_OF_OUTCOME[consensus.FITTED] = Status.OK
_STATUS_OF_OUTCOME[consensus.NOT_FINITE] = Status.NOT_FINITE
_STATUS_OF_OUTCOME[consensus.NOT_CONVERGED] = Status.NOT_CONVERGED


def checked_threshold(threshold: Any) -> float:
    is_number = isinstance(threshold, float | Real) and not isinstance(threshold, bool)
    if not (is_number and 0 < threshold < math.inf):
        raise ValueError(f"threshold must be a positive distance in pixels, or None, not {threshold!r}")
    return min(float(threshold), 1e40)  # whose square is in range


class Batch:
    """Named inputs, each with its number of own axes, of which the first two have a row for each point.

    Each becomes C-ordered float64 with one batch axis. That has length 1 if all the problems share the input.
    """

    def __init__(self, **inputs: tuple[Array, int]) -> None:
        (first, _), (second, _), *_ = inputs.values()
        shapes = [array.shape[:-own] for array, own in inputs.values()]
        shape = common_shape(*shapes) if any(shapes) else ()
        if shape is None or first.shape[-2] != second.shape[-2]:
            named = [f"{name} {array.shape if own > 1 else array.shape[:-1]}" for name, (array, own) in inputs.items()]
            if shape is None:
                raise ValueError(f"the batch axes of {' and '.join(named)} do not broadcast")
            raise ValueError(f"{' and '.join(named[:2])} must have equally many rows")
        self.shape, self.count, self.rows = shape, math.prod(shape), first.shape[-2]
        self.arrays = [self._flat(array, own) for array, own in inputs.values()]

    def _flat(self, array: Array, own: int) -> Array:
        if array.ndim == own:
            return np.ascontiguousarray(array, np.float64)[None]
        whole = broadcast(array, self.shape + array.shape[-own:])
        return np.ascontiguousarray(whole, np.float64).reshape(self.count, *array.shape[-own:])

    def search(
        self,
        routine: Callable[..., None],
        threshold: float,
        out: tuple[Array, ...],
        work: int,
        reasons: Mapping[int, str],
    ) -> list[Any]:
        """Run the `routine`, and give `out`, the inliers and the status with the batch's axes. One problem raises."""
        inliers, outcomes = np.zeros((self.count, self.rows), bool), np.empty(self.count, np.int8)
        if not self.shape:
            routine(*self.arrays, threshold, (*out, inliers[0], outcomes))
            if (outcome := outcomes.item()) != consensus.FITTED:
                raise (np.linalg.LinAlgError if outcome == consensus.NOT_CONVERGED else ValueError)(reasons[outcome])
            return [*[values[0] for values in out], inliers[0], Status.OK]
        step = max(UNINTERRUPTED_WORK // work, 64)  # between these, Python hears Ctrl-C
        for first in range(0, self.count, step):
            part = slice(first, first + step)
            inputs = [array if len(array) == 1 else array[part] for array in self.arrays]
            routine(*inputs, threshold, (*[values[part] for values in out], inliers[part].ravel(), outcomes[part]))
        fields = *out, inliers, _STATUS_OF_OUTCOME[outcomes]
        return [values.reshape(self.shape + values.shape[1:]) for values in fields]
