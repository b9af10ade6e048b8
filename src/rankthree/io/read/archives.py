"""Files of named arrays: NumPy's, HDF5, Zarr and Parquet."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...extras import require
from ...storage.inputs import decoded
from ...storage.stores import is_stored
from .variables import Variable, Variables, variables_in


def open_npy(path: Path) -> Variables:
    # Mapping checks the header against the file's size, and never unpickles.
    array = np.lib.format.open_memmap(path, mode="r")
    if is_stored(array) and array.dtype.char in "fd" and array.dtype.isnative:
        return {"array": Variable(array.shape, lambda: array, in_place=True)}
    return variables_in("array", array.shape, array.dtype, lambda: np.array(array))


def open_npz(path: Path) -> Variables:
    def load(member: str) -> Any:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    variables: Variables = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                is_first_version = np.lib.format.read_magic(file) == (1, 0)
                read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
                shape, _, dtype = read(file)
            variables |= variables_in(member.removesuffix(".npy"), shape, dtype, partial(load, member))
    if "format_version" in variables and "cameras" in variables:
        raise ValueError("it is a saved reconstruction, not tracks; open it with Reconstruction.load")
    return variables


def open_hdf5(path: Path) -> Variables:
    h5py, variables = require("h5py"), {}

    def load(name: str) -> Any:
        with open_h5py(path) as file:
            return decoded(file[name])[...]

    def note(name: str, item: Any) -> None:
        if not is_plain_dataset(item) or item.attrs.get("MATLAB_class") == b"char":
            return
        if item.dtype.kind in "biuf" or item.dtype.names or (item.ndim == 1 and h5py.check_string_dtype(item.dtype)):
            found = variables_in(name, item.shape or (), item.dtype, partial(load, name))
            variables.update({key: variable._replace(flaw=_unwritten(item)) for key, variable in found.items()})

    with open_h5py(path) as file:
        file.visititems(note)
    return variables


def open_h5py(path: Path) -> Any:
    path.stat()  # h5py's own error for a missing file is hard to read
    try:
        return require("h5py").File(path)
    except OSError as error:
        raise ValueError(f"it is cut short, or no HDF5 file: {error}") from None


def is_plain_dataset(item: Any) -> bool:
    """One that reads no other file."""
    return isinstance(item, require("h5py").Dataset) and not (item.external or item.is_virtual)


def _unwritten(dataset: Any) -> str:
    """Chunks that were never written read as the fill value, by default 0, which would pass for a position."""
    if dataset.size and not dataset.id.get_storage_size():
        return "was never written"
    is_marked = dataset.dtype.kind not in "iuf" or "_FillValue" in dataset.attrs or np.isnan(dataset.fillvalue)
    chunks = np.prod(-(-np.array(dataset.shape) // dataset.chunks)) if dataset.chunks else 0
    return "" if is_marked or not chunks or dataset.id.get_num_chunks() == chunks else "was only partly written"


def open_zarr(path: Path) -> Variables:
    zarr = require("zarr")
    variables: Variables = {}
    root = zarr.open(path, mode="r")
    for name, item in root.members(max_depth=None) if isinstance(root, zarr.Group) else [("array", root)]:
        if isinstance(item, zarr.Array) and item.dtype.kind != "O":
            if "pickle" in repr((item.filters, item.compressors)).lower():
                raise ValueError(f"its {name} is pickled, and reading it could run code")
            variables |= variables_in(name, item.shape, item.dtype, lambda item=item: decoded(item)[...])  # type: ignore[misc]
    return variables


def open_parquet(path: Path) -> Variables:
    """A file, or a folder of them as Dask and Spark write."""
    table = require("pyarrow.dataset").dataset(str(path), format="parquet")

    def load(name: str) -> Any:
        return table.to_table([name])[name].to_numpy()

    rows = table.count_rows()
    return {name: Variable((rows,), partial(load, name)) for name in table.schema.names}
