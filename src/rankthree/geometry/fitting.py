"""What every geometric fit shares: flat batches of float64 in, and named failures out."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..linalg.plan import common_shape
from ..linalg.records import unflatten
from ..storage.inputs import real_array


def shaped(value: ArrayLike, name: str, *axes: int | str) -> Array:
    """`value` as a real array that ends in `axes`, where a string stands for any length."""
    array = real_array(value, name)
    if not _ends_in(array.shape, axes):
        raise ValueError(f"{name} must have shape (..., {', '.join(map(str, axes))}), not {array.shape}")
    return array


@functools.lru_cache(256)
def _ends_in(shape: tuple[int, ...], axes: tuple[int | str, ...]) -> bool:
    tail = shape[-len(axes) :]
    return len(shape) >= len(axes) and all(isinstance(a, str) or a == b for a, b in zip(axes, tail, strict=True))


def broadcast(array: Array, shape: tuple[int, ...]) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)


def epsilon_of(array: Array) -> float:
    """For float32 or float64."""
    return 2.0**-23 if array.itemsize == 4 else 2.0**-52


def unit(vectors: Array) -> Array:
    vectors = vectors / np.abs(vectors).max(axis=-1, keepdims=True)  # squares must not overflow
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


class Problems:
    """Named inputs, each with `ndim` axes of its own and equally long along the first, as one flat batch."""

    def __init__(self, ndim: int, **inputs: Array) -> None:
        shape = common_shape(*[array.shape[:-ndim] for array in inputs.values()])
        has_equal_rows = len({array.shape[-ndim] for array in inputs.values()}) == 1
        if shape is None or not has_equal_rows:
            shapes = " and ".join(f"{name} {array.shape}" for name, array in inputs.items())
            if has_equal_rows:
                raise ValueError(f"the batch axes of {shapes} do not broadcast")
            raise ValueError(f"{shapes} must have equally many rows")
        self.shape, count = shape, math.prod(shape)
        self.dtype = np.result_type(*inputs.values())
        self.epsilon = max(map(epsilon_of, inputs.values()))
        self.arrays = [
            broadcast(array, shape + array.shape[-ndim:]).reshape(count, *array.shape[-ndim:]).astype(float, copy=False)
            for array in inputs.values()
        ]
        self._status = np.zeros(count, np.int8)
        for name, array in zip(inputs, self.arrays, strict=True):
            if not (finite := np.isfinite(array)).all():
                failed = ~finite.all(axis=tuple(range(1, ndim + 1)))
                self.refuse(failed, f"there is NaN or infinity in {name}", Status.NOT_FINITE)

    def refuse(self, failed: Any, reason: str, status: Status = Status.DEGENERATE) -> None:
        """Raise for a single problem. In a batch, the first cause stands."""
        if failed is False or not np.count_nonzero(failed):
            return
        if not self.shape:
            raise (np.linalg.LinAlgError if status == Status.NOT_CONVERGED else ValueError)(reason)
        self._status[failed & (self._status == Status.OK)] = status

    def mark_deficient(self, where: Any) -> None:
        self._status[where & (self._status == Status.OK)] = Status.RANK_DEFICIENT

    def rounding(self, magnitude: Array, spread: Array) -> Array:
        """What the rounding of coordinates of this `magnitude` can do to a shape, as a share of its `spread`."""
        # Half a unit in the last place from storing them, and several from the float64 arithmetic.
        return (self.epsilon / 2 + 16 * 2.0**-52) * (1 + magnitude / spread)

    @property
    def status(self) -> Any:
        return self._status.reshape(self.shape) if self.shape else Status(self._status.item())

    def output(self, values: Array, dtype: Any = np.float64) -> Any:
        """`values` with the batch's axes, and NaN where there is no answer.

        Float32 cannot hold a model of points far from the origin, even if it holds the points.
        """
        if self.shape:  # a single problem has raised instead
            values[self._status > Status.RANK_DEFICIENT] = np.nan
        return unflatten(values, self.shape, dtype)
