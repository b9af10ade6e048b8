"""Data frames in HDF5, as DeepLabCut and trackpy save them. pandas' own reader would let the file run code."""

import io
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from .archives import is_plain_dataset, open_h5py
from .request import Request, hint

Name = tuple[str, ...]  # of a column, with a part for each level


class Table(NamedTuple):
    labels: Array  # of the rows
    columns: dict[Name, Array]


def read_table(path: Path, request: Request) -> Table | None:
    """None if the file holds no data frame. trackpy's one for each frame are joined."""
    with open_h5py(path) as file:
        groups: dict[str, Any] = {}
        file.visititems(lambda name, item: groups.update({name: item} if "pandas_type" in item.attrs else {}))
        keys = [key for key in groups if re.fullmatch(r"Frame_-?\d+", key)] or [k for k in groups if "/meta/" not in k]
        if wanted := request.names.get("table"):
            keys = [key for key in groups if key == wanted.strip("/")]
        if not groups:
            return None
        if not keys or (len(keys) > 1 and not keys[0].startswith("Frame_")):
            raise ValueError(f"it holds the tables {', '.join(list(groups)[:20])}; {hint('table', 'variable')}")
        datasets = [groups[key][name] for key in keys for name in groups[key] if _is_inside(groups[key], name)]
        request.check_size(sum(8 * item.size * max(item.dtype.itemsize // 8, 1) for item in datasets), "its table")
        try:
            tables = [(_table_format if "table" in groups[key] else _fixed_format)(groups[key]) for key in keys]
            tables = [table for table in tables if table.columns] or tables
            columns = {name: np.concatenate([table.columns[name] for table in tables]) for name in tables[0].columns}
        except (KeyError, OSError, pickle.UnpicklingError) as error:
            raise ValueError(f"its data frame is damaged, or of a kind that is not read: {error}") from None
    return Table(np.concatenate([table.labels for table in tables]), columns)


def _is_inside(group: Any, name: str) -> bool:
    return not hasattr(group.get(name, getlink=True), "filename") and is_plain_dataset(group.get(name))


def _array(group: Any, name: str) -> Array:
    if not _is_inside(group, name):
        raise KeyError(name)
    return _as_text(group[name][...])


def _as_text(values: Array) -> Array:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values


def _fixed_format(group: Any) -> Table:
    """Blocks of columns of one type. Those of Python objects are pickled, and are left out."""
    index = _axis(group, "axis1")
    columns: dict[Name, Array] = {}
    for block in (f"block{k}" for k in range(group.attrs["nblocks"])):
        values = group[f"{block}_values"]
        if values.dtype.kind in "biuf" and "shape" not in values.attrs:  # an empty array has its shape there
            columns |= dict(
                zip(map(_name, _axis(group, f"{block}_items")), _array(group, f"{block}_values").T, strict=True)
            )
    return Table(np.array([row[0] if len(row) == 1 else "/".join(_name(row)) for row in index]), columns)


def _axis(group: Any, name: str) -> list[tuple[Any, ...]]:
    if name in group:
        return [(label,) for label in _array(group, name).tolist()]
    levels = range(group.attrs[f"{name}_nlevels"])
    return list(
        zip(
            *(_array(group, f"{name}_level{k}")[_array(group, f"{name}_label{k}")].tolist() for k in levels),
            strict=True,
        )
    )


def _table_format(group: Any) -> Table:
    """One structured array, with the names of each field's columns as a pickled list."""
    rows = _array(group, "table")
    columns: dict[Name, Array] = {}
    for field in (rows.dtype.names or ())[1:]:
        names = _PlainValues(io.BytesIO(bytes(group["table"].attrs[f"{field}_kind"]))).load()
        if f"meta/{field}" not in group:  # the codes of a category are not its values
            columns |= dict(zip(map(_name, names), _as_text(rows[field]).reshape(len(rows), len(names)).T, strict=True))
    return Table(_as_text(rows["index"]), columns)


def _name(label: Any) -> Name:
    parts = label if isinstance(label, tuple) else (label,)
    if not all(isinstance(part, str | int | float) for part in parts):
        raise KeyError("a column's name is no text")
    return tuple(map(str, parts))


class _PlainValues(pickle.Unpickler):
    """Lists, tuples, text and numbers. Without any class or function, a pickle can run nothing."""

    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"a column's name needs {module}.{name}, and reading it could run code")
