"""Track files, one module for each kind. docs/formats.md describes them."""

import csv
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from ...scene.tracks import Tracks
from ...storage.inputs import check_choice
from ...storage.layouts import LAYOUTS
from ..frames import IMAGE_SUFFIXES, is_footage
from . import archives, arrays, deeplabcut, imod, matrix, table
from .request import MAX_BYTES, Request
from .sheet import Sheet

_DAMAGE = ValueError, TypeError, SyntaxError, EOFError, csv.Error, struct.error, tokenize.TokenError, zlib.error


def read_tracks(
    path: str | os.PathLike[str],
    layout: str | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    variables: Mapping[str, str] | None = None,
    visible: str | os.PathLike[str] | None = None,
    min_confidence: float | None = None,
    max_bytes: int = MAX_BYTES,
) -> Tracks:
    """Read a table, a DeepLabCut CSV, a text matrix, `.npy`, `.npz`, `.mat`, `.h5`, or an IMOD `.fid` or `.mod`.

    Matrices and arrays do not say how they are laid out, so `layout` must. Where names leave doubt, `columns` or
    `variables` settle it, as in `{"track": "particle"}`. `visible` is a `.npy` file that goes with an array.
    A point whose confidence is under `min_confidence`, by default 0.6, counts as unseen. Nothing of over
    `max_bytes` is loaded, and nothing is unpickled.
    """
    if layout is not None:
        check_choice(layout, "layout", LAYOUTS)
    names = {**(columns or {}), **(variables or {})}
    request = Request(Path(path), layout, names, Path(visible) if visible else None, min_confidence, max_bytes)
    try:
        return _read(request)
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _read(request: Request) -> Tracks:
    suffix = request.path.suffix.lower()
    if suffix in archives.OPENERS:
        return arrays.read(archives.OPENERS[suffix](request.path), request)
    if is_footage(request.path) or suffix in IMAGE_SUFFIXES:
        raise ValueError("it holds pictures, not tracks; give a video or a folder of images to track_video")
    if request.visible:
        raise ValueError("a separate visibility file goes only with an array of tracks")
    request.check_size(request.path.stat().st_size, "it")
    if suffix in (".fid", ".mod"):
        return imod.read(request.path)
    sheet = Sheet(request.path)
    if header := deeplabcut.find_header(sheet):
        return deeplabcut.read(sheet, header, request)
    if header := table.find_header(sheet, request):
        return table.read(sheet, header, request)
    return matrix.read(sheet, request)
