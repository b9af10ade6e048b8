"""The metric step of Tomasi–Kanade factorization, batched."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.affine.metric import metric_matrices
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen
from .._kernels.runtime.parallel import count_blocks
from .._kernels.status import Status
from ..storage.inputs import check_choice, real_array
from .records import DegenerateSceneError, Record, settle, unflatten

METRIC_CAMERAS = ("scaled", "orthographic")

_REASONS = {
    Status.NOT_FINITE: "motion holds NaN or infinity",
    Status.NOT_CONVERGED: "Gauss–Newton did not settle on a metric matrix; the motion is close to degenerate",
    Status.DEGENERATE: (
        "no metric matrix fits this motion: it has fewer than three distinct views, or its rows do not "
        "come from turning cameras. Check that its axes are (frames, 2, 3), and try a wider turn"
    ),
}


@dataclass(frozen=True, eq=False)
class MetricMatrix(Record):
    """The result of `metric_matrix`. The leading axes `...` are the batch's.

    Attributes:
        q: The matrix that makes the motion metric, (..., 3, 3). The metric shape is Q⁻¹ times the affine one.
        rms: The root mean square of the constraints' residuals, (...).
        iterations: The number of Gauss–Newton steps, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> fit = r3.metric_matrix(synthetic.scene(frames=10).rotations[:, :2])
        >>> fit.q.shape, bool(fit.rms < 1e-12)
        ((3, 3), True)
    """

    q: Array
    rms: Any
    iterations: Any


def metric_matrix(motion: ArrayLike, *, camera: str = "scaled") -> MetricMatrix:
    """Upgrade affine cameras to metric ones: find Q such that `motion @ q` holds rows of rotations.

    Let i and j be a frame's two rows of `motion @ q`. For scaled cameras, Q minimises the squares of i·j
    and (‖i‖² − ‖j‖²)/2, at a mean scale of 1. For orthographic ones, it minimises those of i·j, ‖i‖² − 1
    and ‖j‖² − 1. Frame 0 comes out along x and y, at unit scale. The sign of z is arbitrary.

    This function does not see the tracks' noise, so it cannot tell whether Q is well determined;
    `factorize` can.

    Args:
        motion: The affine cameras' rows, (..., F, 2, 3).
        camera: `"scaled"`, if each frame has a scale of its own, or `"orthographic"`.

    Returns:
        `q`, (..., 3, 3), with the constraints' `rms` and the `iterations`.

    Raises:
        DegenerateSceneError: If the constraints do not determine Q, or no invertible Q fits them. In
            a batch, such a problem gets NaN and the status `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> motion = synthetic.scene(frames=10).rotations[:, :2] @ [[2, 1, 0], [0, 1, 0], [1, 0, 3]]
        >>> rows = motion @ r3.metric_matrix(motion).q
        >>> np.allclose(rows @ rows.mT, np.eye(2))
        True
    """
    check_choice(camera, "camera", METRIC_CAMERAS)
    array = real_array(motion, "motion")
    if array.ndim < 3 or array.shape[-2:] != (2, 3):
        raise ValueError(
            f"motion must have shape (..., frames, 2, 3), not {array.shape}; "
            "reshape an interleaved 2F×3 matrix with .reshape(-1, 2, 3)"
        )
    batch = array.shape[:-3]
    q, rms, iterations, status = solve_metric(array.reshape(math.prod(batch), *array.shape[-3:]), camera)
    failed = status != Status.OK
    q[failed] = rms[failed] = np.nan
    return MetricMatrix(
        unflatten(q, batch, array.dtype),
        unflatten(rms, batch, array.dtype),
        unflatten(iterations, batch),
        status=settle(status, batch, _REASONS, DegenerateSceneError),
    )


def solve_metric(motions: Array, camera: str) -> tuple[Array, Array, Array, Array]:
    """Q, RMS, iterations and status for checked `motions`, (B, F, 2, 3)."""
    count = len(motions)
    out = np.empty((count, 3, 3)), np.empty(count), np.empty(count, np.int64), np.empty(count, np.int8)
    metric_matrices(count_blocks(count, 32), frozen(motions), camera == "scaled", out, work=100 * motions.size)
    return out
