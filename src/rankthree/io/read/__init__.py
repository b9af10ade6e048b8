"""Track files, one module for each kind. docs/guide/formats.md describes them."""

import csv
import dataclasses
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from ...scene.tracks import Size, Tracks, as_size
from ...storage.inputs import check_choice
from ...storage.layouts import LAYOUTS
from ..footage.frames import IMAGE_SUFFIXES, is_footage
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
    size: Size | None = None,
) -> Tracks:
    """Read 2-D tracks from a file. Nothing is unpickled.

    Args:
        path: A text table or matrix, a DeepLabCut CSV, a `.npy`, `.npz`, `.mat` or `.h5` file, or an IMOD
            `.fid` or `.mod` model.
        layout: How a matrix or an array is laid out, for F frames and P points: `"stacked"` or `"interleaved"`,
            (2F, P); `"track-rows"`, (P, 2F); `"frames-points"`, (F, P, 2); or `"points-frames"`, (P, F, 2).
            A table needs none.
        columns: The column for each role whose name is not recognised, as in `{"track": "particle"}`.
        variables: The same for the arrays of an archive, as in `{"xy": "M"}`.
        visible: A `.npy` file that says where the points of an array are visible.
        min_confidence: A point with a lower confidence counts as unseen. The default is 0.6.
        max_bytes: The size of the largest text file or array that may be loaded.
        size: The picture's width and height.

    Returns:
        The tracks, with the file's labels.

    Raises:
        ValueError: If the file is damaged, ambiguous or too large.

    Examples:
        >>> import rankthree as r3
        >>> from pathlib import Path
        >>> _ = Path("tracks.csv").write_text("frame,track,x,y\\n0,7,1.5,2\\n1,7,3,4\\n")
        >>> r3.read_tracks("tracks.csv").to_array().tolist()
        [[[1.5, 2.0]], [[3.0, 4.0]]]
    """
    if layout is not None:
        check_choice(layout, "layout", LAYOUTS)
    names = {**(columns or {}), **(variables or {})}
    request = Request(Path(path), layout, names, Path(visible) if visible else None, min_confidence, max_bytes)
    size = as_size(size)
    try:
        return dataclasses.replace(_read(request), size=size)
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
