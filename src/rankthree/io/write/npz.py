"""The whole of a reconstruction as `.npz`, and back."""

import dataclasses
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...pipeline.reconstruction import Reconstruction

FORMAT_VERSION = 1

_FIELDS = [field.name for field in dataclasses.fields(Reconstruction)]
_OPTIONAL_FIELDS = {"rotations", "scales", "depth_uncertainty", "colors"}


def write(model: Reconstruction, file: BinaryIO, _: str) -> None:
    fields = {name: value for name in _FIELDS if (value := getattr(model, name)) is not None}
    np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **fields)


def load(path: str | os.PathLike[str]) -> Reconstruction:
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                stored = {name: archive[name] for name in ["format_version", *_FIELDS] if name in archive}
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"cannot read {path} as a .npz reconstruction: {error}") from None
    fields: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in stored.items()}
    version = fields.pop("format_version", None)
    if not isinstance(version, int):
        raise ValueError(f"{path} is not a saved reconstruction: it has no format_version")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, which needs a newer rankthree")
    if missing := set(_FIELDS) - _OPTIONAL_FIELDS - set(fields):
        raise ValueError(f"{path} is damaged: it lacks {', '.join(sorted(missing))}")
    fields |= dict.fromkeys(_OPTIONAL_FIELDS - set(fields))
    return Reconstruction(**fields)
