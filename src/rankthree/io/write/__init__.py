"""Files that we write. The extension picks the format, and docs/formats.md describes each."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...extras import require
from ...scene.model import Model
from ...storage.atomic import check_writable, replacing
from . import npz, page, picture, ply, tables


class Format(NamedTuple):
    write: Callable[[Model, BinaryIO, str], None]  # also given the file's name, less its extension
    needs: str = "numpy"


MODEL_FORMATS = {
    ".html": Format(page.write, "plotly"),
    ".png": Format(picture.write, "matplotlib"),
    ".ply": Format(ply.write),
    ".csv": Format(tables.write),
    ".npz": Format(npz.write),
}


def check_output(path: Path) -> Format:
    """Raise now if saving is bound to fail."""
    if (chosen := MODEL_FORMATS.get(path.suffix.lower())) is None:
        raise ValueError(f"cannot write {path}: the extension must be one of {', '.join(MODEL_FORMATS)}")
    check_writable(path)
    require(chosen.needs)
    return chosen


def save(model: Model, path: str | os.PathLike[str]) -> None:
    path = Path(path)
    chosen = check_output(path)
    with replacing(path) as file:
        chosen.write(model, file, path.stem.encode(errors="replace").decode())
