"""What users pass, as arrays that kernels can read."""

import base64
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array

_FLOATS = {np.dtype(np.float32), np.dtype(np.float64)}
FILE_LIBRARIES = "h5py", "zarr"
_PACKING = "_FillValue", "missing_value", "scale_factor", "add_offset"


def real_array(value: ArrayLike, name: str) -> Array:
    """`value` as native float32, if it was float32, or else float64. Such arrays are not copied."""
    if type(value) is np.ndarray and value.dtype in _FLOATS and (value.flags.carray or is_addressable(value)):
        return value
    array = numeric_array(value, name)
    dtype = np.float32 if array.dtype.type is np.float32 else np.float64
    if array.dtype == dtype and is_addressable(array):
        return array
    return array.astype(dtype)


def numeric_array(value: ArrayLike, name: str) -> Array:
    """`value` as an array of real numbers, with masked items as NaN."""
    array, mask = with_mask(value, name)
    return array if mask is None else np.where(mask, np.nan, array)


def with_mask(value: Any, name: str) -> tuple[Array, Array | None]:
    """`value` as an array of real numbers, and its mask if any item is masked."""
    try:
        if isinstance(value, list | tuple) and _holds_masked(value):
            parts = (with_mask(item, name) for item in value)
            value = np.ma.stack([np.ma.array(data, mask=False if mask is None else mask) for data, mask in parts])
        elif hasattr(value, "map_blocks") and hasattr(value, "_meta"):
            value = value.compute()
        elif type(value).__module__.partition(".")[0] in FILE_LIBRARIES:
            value = decoded(value)[...]
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if array.dtype.kind == "O":
        try:
            array = array.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name} must hold real numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    is_masked = hasattr(value, "_mask") and np.ma.is_masked(value)  # the first test saves importing numpy.ma
    return array, np.asarray(np.ma.getmask(value)) if is_masked else None


def _holds_masked(items: Sequence[Any]) -> bool:
    """Lists of plain numbers are not searched."""
    if not items or isinstance(items[0], float | int):
        return False
    return any(_holds_masked(item) if isinstance(item, list | tuple) else hasattr(item, "_mask") for item in items)


def decoded(array: Any) -> Any:
    """A Dask, HDF5 or Zarr array whose slices are the values themselves, with NaN for those that are missing."""
    if hasattr(array, "map_blocks"):
        dtype = np.float32 if array.dtype == np.float32 else np.float64
        is_masked = hasattr(array._meta, "_mask")
        return (
            array.map_blocks(real_array, "the array", meta=np.empty((0,) * array.ndim, dtype)) if is_masked else array
        )
    packing = {name: np.ravel(array.attrs[name]) for name in _PACKING if name in getattr(array, "attrs", ())}
    return _Unpacked(array, packing) if packing and array.dtype.kind in "iuf" else array


class _Unpacked:
    """By the attributes of the CF conventions, as netCDF and xarray write them."""

    def __init__(self, array: Any, packing: dict[str, Array]) -> None:
        self.array, self.packing, self.shape, self.chunks = array, packing, array.shape, array.chunks
        self.dtype = np.dtype(np.float32 if array.dtype.type is np.float32 else np.float64)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        stored = np.asarray(self.array[index])
        values = stored * np.float64(self.packing.get("scale_factor", [1])[0]) + self.packing.get("add_offset", [0])[0]
        for marks in (self.packing[name] for name in _PACKING[:2] if name in self.packing):
            if marks.dtype.kind == "U":  # xarray writes a float for Zarr in base 64
                marks = np.frombuffer(base64.b64decode(marks[0]), "<f8")
            values = np.where(
                np.isin(stored, marks.astype(stored.dtype) if stored.dtype.kind == "f" else marks), np.nan, values
            )
        return values.astype(self.dtype)


def is_addressable(array: Array) -> bool:
    """Whether every stride is a whole number of items, which a field of a record array's may not be."""
    flags = array.flags
    return flags.aligned and (flags.forc or not any(stride % array.itemsize for stride in array.strides))


def whole_number(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def check_choice(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
