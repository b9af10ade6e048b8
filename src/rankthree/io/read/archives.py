"""Files of named arrays. Each is opened to its variables' shapes, so that nothing is loaded unchecked."""

import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...extras import require
from ...storage.stores import is_stored

_MATLAB_NUMBERS = {"double", "single", "logical", "sparse"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}


class Variable(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], Any]
    item_size: int = 8
    in_place: bool = False  # whether `load` leaves the data on disk


def open_npy(path: Path) -> dict[str, Variable]:
    # Mapping checks the header against the file's size, and never unpickles.
    array = np.lib.format.open_memmap(path, mode="r")
    if is_stored(array) and array.dtype.char in "fd" and array.dtype.isnative:
        return {"array": Variable(array.shape, lambda: array, in_place=True)}
    return {"array": Variable(array.shape, lambda: np.array(array), array.itemsize)}


def _open_npz(path: Path) -> dict[str, Variable]:
    def load(member: str) -> Any:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                is_first_version = np.lib.format.read_magic(file) == (1, 0)
                read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                shape, _, dtype = read(file)
            variables[member.removesuffix(".npy")] = Variable(shape, partial(load, member), dtype.itemsize)
    if "format_version" in variables and "cameras" in variables:
        raise ValueError("it is a saved reconstruction, not tracks; open it with Reconstruction.load")
    return variables


def _open_mat(path: Path) -> dict[str, Variable]:
    from scipy.io import matlab

    def attempt(read: Callable[..., Any], **options: Any) -> Any:
        with path.open("rb") as file:
            try:
                return read(file, **options)
            except (matlab.MatReadError, OSError, IndexError) as error:
                raise ValueError(f"it is cut short, or no MATLAB file: {error}") from None

    def load(name: str) -> Any:
        value = attempt(matlab.loadmat, variable_names=[name])[name]
        return value.toarray() if hasattr(value, "toarray") else value

    if attempt(matlab.matfile_version)[0] == 2:  # version 7.3 is HDF5, with the axes reversed
        return {
            name: variable._replace(shape=variable.shape[::-1], load=lambda v=variable: v.load().T)  # type: ignore[misc]
            for name, variable in _open_hdf5(path).items()
        }
    listing = attempt(matlab.whosmat)
    return {name: Variable(shape, partial(load, name)) for name, shape, kind in listing if kind in _MATLAB_NUMBERS}


def _open_hdf5(path: Path) -> dict[str, Variable]:
    h5py, variables = require("h5py"), {}

    def load(name: str) -> Any:
        with h5py.File(path) as file:
            return file[name][...]

    def note(name: str, item: Any) -> None:
        is_inside = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        if is_inside and item.dtype.kind in "biuf" and item.attrs.get("MATLAB_class") != b"char":
            variables[name] = Variable(item.shape or (), partial(load, name), item.dtype.itemsize)

    path.stat()  # h5py's own error for a missing file is hard to read
    try:
        with h5py.File(path) as file:
            file.visititems(note)
    except OSError as error:
        raise ValueError(f"it is cut short, or no HDF5 file: {error}") from None
    return variables


OPENERS = {".npy": open_npy, ".npz": _open_npz, ".mat": _open_mat, ".h5": _open_hdf5, ".hdf5": _open_hdf5}
