"""Files that we write. The extension picks the format, and docs/formats.md describes each."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from ...extras import require
from ...pipeline.reconstruction import Reconstruction
from ...scene.tracks import Tracks
from ...storage.atomic import check_writable, replacing
from . import npz, page, picture, ply, tables


class Format(NamedTuple):
    write: Callable[[Any, BinaryIO, str], None]  # also given the file's name, less its extension
    needs: str = "numpy"


MODEL_FORMATS = {
    ".html": Format(page.write, "plotly"),
    ".png": Format(picture.write, "matplotlib"),
    ".ply": Format(ply.write),
    ".csv": Format(tables.write_model),
    ".npz": Format(npz.write),
}
TRACK_FORMATS = {".csv": Format(tables.write_tracks)}


def check_output(path: Path, formats: Mapping[str, Format]) -> Format:
    """Raise now if saving is bound to fail."""
    if (chosen := formats.get(path.suffix.lower())) is None:
        raise ValueError(f"cannot write {path}: the extension must be one of {', '.join(formats)}")
    check_writable(path)
    require(chosen.needs)
    return chosen


def save(item: Reconstruction | Tracks, path: str | os.PathLike[str]) -> None:
    path = Path(path)
    chosen = check_output(path, TRACK_FORMATS if isinstance(item, Tracks) else MODEL_FORMATS)
    with replacing(path) as file:
        chosen.write(item, file, path.stem.encode(errors="replace").decode())
