"""What kernels return, and the rule for failure: one problem raises, a batch reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.status import Status

_STATUSES = tuple(Status)  # indexing is ten times faster than calling an enum


class DegenerateSceneError(ValueError):
    """The tracks do not determine the scene's depth. The message says why, and what to try.

    Attributes:
        model: The best fit that `factorize` found, to see what went wrong, or `None`. Its `refusal` is the message.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> still = np.tile(np.eye(2, 3), (10, 1, 1))  # ten frames of a camera that does not turn
        >>> try:
        ...     r3.metric_matrix(still)
        ... except r3.DegenerateSceneError as error:
        ...     print(str(error).split(":")[0])
        no metric matrix fits this motion
    """

    model: Any = None


@dataclass(frozen=True, eq=False)
class Record:
    """`status` is a `Status`, or an array of their values with the batch's shape."""

    status: Any = field(kw_only=True)

    @property
    def ok(self) -> Any:
        """Where there is an answer. Elsewhere the outputs are NaN."""
        return self.status <= Status.RANK_DEFICIENT


def settle(
    status: Array, batch: tuple[int, ...], reasons: Mapping[Status, str], degenerate: type[ValueError] = ValueError
) -> Any:
    """The `status` field of a record. Without batch axes, a failure raises with its entry in `reasons`."""
    if batch:
        return status.reshape(batch)
    outcome = _STATUSES[status.item()]
    if outcome > Status.RANK_DEFICIENT:
        kinds: dict[Status, Any] = {Status.NOT_CONVERGED: np.linalg.LinAlgError, Status.DEGENERATE: degenerate}
        raise kinds.get(outcome, ValueError)(reasons[outcome])
    return outcome


def unflatten(values: Array, batch: tuple[int, ...], dtype: Any = None) -> Any:
    """Give per-problem `values` the batch's axes. One problem's number comes out as a scalar."""
    return np.asarray(values, dtype).reshape(batch + values.shape[1:])[()]
