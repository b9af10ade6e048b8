"""Track files."""

import csv
import os
import tokenize
from pathlib import Path

import numpy as np

from .._kernels.jit import Array
from ..factorization.layouts import describe_options, drop_leading_ones, pad_short_rows
from ..factorization.tracks import Tracks
from .text import read_rows


def read_tracks(path: str | os.PathLike[str], layout: str | None = None) -> Tracks:
    """Read a `.npy` array or a text matrix. Neither says how it is laid out, so `layout` must."""
    path = Path(path)
    try:
        array = _read_npy(path) if path.suffix.lower() == ".npy" else _read_text(path, layout)
        if layout is None:
            shape = drop_leading_ones(array, 3).shape
            raise ValueError(f"it does not describe itself, so name its layout. {describe_options(shape)}")
        return Tracks.from_matrix(array, layout)
    except (ValueError, TypeError, SyntaxError, csv.Error, tokenize.TokenError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _read_npy(path: Path) -> Array:
    # Mapping checks the header against the file's size before anything is allocated, and never unpickles.
    return np.array(np.lib.format.open_memmap(path, mode="r"))


def _read_text(path: Path, layout: str | None) -> Array:
    rows = read_rows(path)
    width = max(map(len, rows.values()))
    short = [number for number, row in rows.items() if len(row) < width]
    if short and layout != "track-rows":
        raise ValueError(
            f"line {short[0]} has {len(rows[short[0]])} numbers where others have {width}; "
            "only the layout track-rows allows that"
        )
    return pad_short_rows(list(rows.values())) if short else np.array(list(rows.values()))
