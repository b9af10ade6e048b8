"""MATLAB files of any version, with their sparse matrices and structs."""

import struct
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .archives import open_hdf5
from .request import Request
from .variables import Variable, Variables

_NUMBERS = {"double", "single", "logical", "sparse"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}
_COMPRESSED = 15  # the type of such an element


def open_mat(path: Path, request: Request) -> Variables:
    from scipy.io import matlab

    def attempt(read: Callable[..., Any], **options: Any) -> Any:
        with path.open("rb") as file:
            try:
                return read(file, **options)
            except (matlab.MatReadError, OSError, IndexError) as error:
                raise ValueError(f"it is cut short, or no MATLAB file: {error}") from None

    def load(name: str) -> Any:
        return attempt(matlab.loadmat, variable_names=[name], spmatrix=False)[name]

    if attempt(matlab.matfile_version)[0] == 2:  # version 7.3 is HDF5, with the axes reversed
        return {
            name: variable._replace(shape=variable.shape[::-1], load=lambda v=variable: v.load().T)  # type: ignore[misc]
            for name, variable in open_hdf5(path).items()
        }
    variables, listing = {}, attempt(matlab.whosmat)
    if any(kind == "struct" for *_, kind in listing):
        request.check_size(_unpacked_size(path), "it")
    for name, shape, kind in listing:
        if kind in _NUMBERS:
            variables[name] = Variable(shape, lambda name=name: _dense(load(name)))  # type: ignore[misc]
        elif kind == "struct":
            variables |= _fields(name, load(name))
    return variables


def _dense(value: Any) -> Any:
    """What a sparse matrix leaves out is missing, not 0."""
    if not hasattr(value, "tocoo"):
        return value
    dense, stored = np.full(value.shape, np.nan), value.tocoo()
    dense[stored.row, stored.col] = stored.data
    return dense


def _fields(name: str, value: Any) -> Variables:
    """An array of structs is a table: each is an observation or, if its fields are longer, a track."""
    variables: Variables = {}
    structs = value.ravel()
    for field in value.dtype.names or ():
        items, path = structs[field].tolist(), f"{name}/{field}"
        if len(items) == 1 and items[0].dtype.names:
            variables |= _fields(path, items[0])
        elif len(items) == 1 and items[0].dtype.kind in "biuf":
            variables[path] = Variable(items[0].shape, partial(_dense, items[0]))
        elif all(isinstance(item, np.ndarray) and item.dtype.kind in "biufU" for item in items):
            variables[path] = Variable.of(_stacked(items, structs))
    lengths = [_length(item) for item in structs]
    if len(structs) > 1 and max(lengths) > 1:
        variables.setdefault(f"{name}/point", Variable.of(np.arange(1, len(structs) + 1).repeat(lengths)))
    return variables


def _length(item: Any) -> int:
    """The observations in one struct of an array. A field of pairs has them in rows."""
    return max(
        (len(part) if part.ndim == 2 and part.shape[1] == 2 and len(part) > 1 else part.size for part in item),
        default=0,
    )


def _stacked(items: list[Any], structs: Any) -> Any:
    parts = [item if item.ndim == 2 and item.shape[1] == 2 and len(item) > 1 else item.ravel() for item in items]
    return np.concatenate(
        [part.repeat(_length(own)) if part.size == 1 else part for part, own in zip(parts, structs, strict=True)]
    )


def _unpacked_size(path: Path) -> int:
    """A struct does not declare its fields' shapes, but each element declares its bytes."""
    with path.open("rb") as file:
        tag, total = struct.Struct("<II" if file.read(128)[-2:] == b"IM" else ">II"), 0
        while len(head := file.read(8)) == 8:
            (kind, size), start = tag.unpack(head), file.tell()
            total += (
                tag.unpack(zlib.decompressobj().decompress(file.read(2**16), 8))[1] if kind == _COMPRESSED else size
            )
            file.seek(start + size)
    return total
