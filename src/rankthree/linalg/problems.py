"""The arrays of a batch of least-squares problems, checked and in dtypes that the kernels read in place."""

from typing import Any, NamedTuple, TypeGuard

import numpy as np

from .._kernels.lstsq.problems import OMIT_BY_ALL, OMIT_BY_B, Batch
from .._kernels.runtime.jit import Array
from .._kernels.runtime.raw import KINDS, address_of
from ..storage.inputs import check_choice, numeric_array, with_mask
from .labels import matched
from .plan import Plan, batch_shape, common_shape, plan_for

NOT_FINITE = (
    "A, b or weights hold NaN or infinity, a weight is negative, or the solution overflows. "
    'To ignore the rows that hold NaN, pass nan_policy="omit"'
)
NO_ROWS = "there is no valid row: each has weight 0, is masked, or was omitted for its NaN"

MODERATE_EXPONENT = 32  # of a problem's largest weight


class Problems(NamedTuple):
    a: Array
    b: Array | None = None
    weights: Array | None = None
    omit: int = 0  # as in `Batch`
    ridge: Array | None = None  # C-ordered float64: (n,), or the batch's whole shape and n

    @classmethod
    def of(cls, A: Any, b: Any, weights: Any, nan_policy: str = "propagate", ridge: Any = None) -> "Problems":
        """Masks become weights of 0."""
        if _is_ready(A) and _is_ready(b) and weights is None and nan_policy == "propagate" and ridge is None:
            return cls(A, b)
        check_choice(nan_policy, "nan_policy", ("propagate", "omit", "raise"))
        A, b, weights = matched(A, b=b, weights=weights)
        given = {"A": A} | {name: value for name, value in [("b", b), ("weights", weights)] if value is not None}
        masked = {name: with_mask(value, name) for name, value in given.items()}
        arrays = {name: _in_a_known_kind(array) for name, (array, _) in masked.items()}
        a, b, weights = arrays["A"], arrays.get("b"), arrays.get("weights")
        shape = batch_shape(a.shape, None if b is None else b.shape, None if weights is None else weights.shape)
        for name, (array, mask) in masked.items():
            if nan_policy == "raise" and np.isnan(array).any(where=True if mask is None else ~mask):
                raise ValueError(f'{name} holds NaN, and nan_policy is "raise"')
            if mask is not None:
                hidden = mask.any(axis=-1) if name == "A" else mask
                weights = ~hidden if weights is None else np.where(hidden, weights.dtype.type(0), weights)
        if nan_policy == "omit" and weights is None:
            weights = np.broadcast_to(True, a.shape[-2:-1])
        problems = cls(a, b, weights)
        if nan_policy == "omit":
            is_complete = a.ndim == 2 and not np.isnan(a.min(initial=0))  # one matrix for all is worth a look
            problems = problems._replace(omit=OMIT_BY_B if is_complete else OMIT_BY_ALL)
        return problems if ridge is None else problems._with_ridge(numeric_array(ridge, "ridge"), shape)

    def _with_ridge(self, ridge: Array, shape: tuple[int, ...]) -> "Problems":
        m, n = self.a.shape[-2:]
        if ridge.size and not (ridge.min() >= 0 and ridge.max() < np.inf):
            raise ValueError("ridge must be finite and not negative")
        whole = common_shape(ridge.shape, (*shape, n)) or ()
        if whole[-1:] != (n,):
            raise ValueError(
                f"ridge must be a number, or broadcast with the solutions' shape {(*shape, n)}, not {ridge.shape}"
            )
        penalties = np.empty(whole if ridge.ndim > 1 else n)
        penalties[...] = ridge
        b = self.b if self.b is None or whole[:-1] == shape else np.broadcast_to(self.b, (*whole[:-1], m))
        return Problems(self.a, b, self.weights, self.omit, penalties)

    def plan(self, share: bool = True, refine: bool = False) -> Plan:
        """With `share`, right-hand sides whose problems differ in nothing else are solved together."""
        differ = self.omit or (self.ridge is not None and self.ridge.ndim > 1)
        return plan_for(self.a, self.b, self.weights, share and not differ, refine)

    def batch(self, plan: Plan) -> Batch:
        if self.ridge is None:
            return plan.batch._replace(omit=self.omit) if self.omit else plan.batch
        stride = 8 * plan.batch.n if self.ridge.ndim > 1 else 0
        return plan.batch._replace(omit=self.omit, ridge=(address_of(self.ridge), stride))

    def only_matrix(self) -> Array | None:
        """A, (m, n), if all the problems have the same."""
        a = stored(self.a, 2)
        return a.reshape(a.shape[-2:]) if a.size == a.shape[-2] * a.shape[-1] else None

    def addresses(self) -> tuple[int, int, int]:
        a, b, weights = self[:3]
        return address_of(a), 0 if b is None else address_of(b), 0 if weights is None else address_of(weights)

    def pick(self, shape: tuple[int, ...], index: tuple[Any, ...]) -> "Problems":
        """A part of the batch, as views."""

        def part(array: Any, axes: int = 1) -> Any:
            return None if array is None else np.broadcast_to(array, shape + array.shape[-axes:])[index]

        ridge = self.ridge if self.ridge is None or self.ridge.ndim == 1 else np.ascontiguousarray(part(self.ridge))
        return Problems(part(self.a, 2), part(self.b), part(self.weights), self.omit, ridge)

    @np.errstate(all="ignore")
    def with_moderate_weights(self) -> tuple["Problems", Array | None]:
        """Problems with the same solutions, whose data stay in range when weighted; and each one's divisor, if any."""
        if self.weights is None or self.weights.dtype.kind != "f":
            return self, None
        exponents = np.frexp(np.fmax.reduce(self.weights, axis=-1, initial=0, keepdims=True))[1]
        if (np.abs(exponents) <= MODERATE_EXPONENT).all():
            return self, None
        units = np.ldexp(1.0, (exponents - 1) & ~1)  # powers of four, whose roots are exact
        problems = self._replace(weights=self.weights / units)
        if self.ridge is not None:
            problems = problems._with_ridge(self.ridge / units, self.plan().shape)
        return problems, units[..., 0]


def operand(value: Any, name: str) -> Array:
    """`value` in a dtype that the kernels read in place, with masked items as NaN."""
    return value if _is_ready(value) else _in_a_known_kind(numeric_array(value, name))


def is_one_matrix(value: Any) -> bool:
    """A plain one with some items: what the quick ways for a single small problem take."""
    return type(value) is np.ndarray and value.ndim == 2 and value.dtype in KINDS and value.size > 0


def are_matrices(value: Any) -> TypeGuard[Array]:
    """The same, or a stack of them."""
    return type(value) is np.ndarray and value.ndim >= 2 and value.dtype in KINDS and value.size > 0


def are_sides(value: Any, a: Array) -> TypeGuard[Array]:
    """A plain array with one right-hand side for each matrix."""
    return type(value) is np.ndarray and value.dtype in KINDS and value.shape == a.shape[:-1]


def stored(array: Array, own_axes: int = 0) -> Array:
    """What is in memory, not what broadcasting makes of it: each batch axis that only repeats gets length 1."""
    return array[tuple(slice(None) if stride else slice(1) for stride in array.strides[: array.ndim - own_axes])]


def _is_ready(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype in KINDS


def _in_a_known_kind(array: Array) -> Array:
    if array.dtype in KINDS:
        return array
    native = array.dtype.newbyteorder("=")
    return np.broadcast_to(stored(array).astype(native if native in KINDS else np.float64), array.shape)
