"""Track files, one module for each kind. docs/guide/formats.md describes them."""

import contextlib
import csv
import dataclasses
import importlib
import lzma
import os
import struct
import sys
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ...scene.tracks import Size, Tracks, as_size
from ...storage import layouts
from ...storage.inputs import check_choice
from ..colmap.binary import model_folder
from ..footage.frames import IMAGE_SUFFIXES, is_footage
from . import archives, arrays, colmap, deeplabcut, imod, lists, matlab, matrix, pandas_store, table
from .request import MAX_BYTES, Request
from .sheet import Sheet, is_number
from .variables import Variable

LAYOUTS = layouts.LAYOUTS + lists.LAYOUTS

_BAD_PACKING = zlib.error, lzma.LZMAError, zipfile.BadZipFile
DAMAGE = ValueError, TypeError, SyntaxError, EOFError, csv.Error, struct.error, tokenize.TokenError, *_BAD_PACKING
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_HDF5 = ".h5", ".hdf5", ".hdf", ".nc"
_OPENERS = {".npy": archives.open_npy, ".npz": archives.open_npz, ".zarr": archives.open_zarr}
_OPENERS |= dict.fromkeys(_HDF5, archives.open_hdf5) | dict.fromkeys([".parquet", ".pq"], archives.open_parquet)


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
    y_up: bool = False,
    skip_columns: int | None = None,
    empty_rows: str | None = None,
    text_labels: bool = False,
) -> Tracks:
    """Read 2-D tracks from a file. No file can run code.

    Args:
        path: A text table or matrix; a file of DeepLabCut, trackpy, TrackMate, IMOD or Bundle Adjustment in the Large;
            `.npy`, `.npz`, `.mat`, `.h5`, `.parquet` or `.zarr`; or a COLMAP model's folder. A file may be compressed
            as `.gz`, `.bz2` or `.xz`. Text may come from a pipe, or as `"-"` from standard input.
        layout: How a matrix or an array is laid out, for F frames and P points: `"stacked"` or `"interleaved"`,
            (2F, P); `"track-rows"`, (P, 2F); `"frames-points"`, (F, P, 2); or `"points-frames"`, (P, F, 2).
            A table needs none.
        columns: The column for each role whose name is not recognised, as in `{"track": "particle"}`.
        variables: The same for the arrays of an archive, as in `{"xy": "M"}`.
        visible: A `.npy` file that says where the points of an array are visible.
        min_confidence: A point with a lower confidence counts as unseen. The default is 0.6.
        max_bytes: The size of the largest text file or array that may be loaded.
        size: The picture's width and height.
        y_up: Whether the file's y grows upwards, as Blender's does. It is turned to grow downwards.
        skip_columns: How many first columns of a text matrix are an index or a margin, where that is not clear.
        empty_rows: Whether its empty rows hold `"missing"` points or are there to `"skip"`, where that is not clear.
        text_labels: Whether to keep labels as text, though most are numbers.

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
    options = Path(visible) if visible else None, min_confidence, max_bytes, skip_columns, empty_rows, text_labels
    request, size = Request(Path(path), layout, names, *options), as_size(size)
    try:
        with as_plain_file(request.path, request.check_size) as plain_path:
            tracks = _read(dataclasses.replace(request, path=plain_path))
    except DAMAGE as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    tracks = dataclasses.replace(tracks, size=tracks.size if size is None else size)
    return tracks.flipped() if y_up else tracks


def holds_tracks(path: Path) -> bool:
    """Rather than pictures."""
    return not is_footage(path) or _kind(path) in _OPENERS or model_folder(path) is not None


def is_text_of_tracks(path: Path) -> bool:
    """By its first lines: a table of tracks, or a matrix."""
    with contextlib.suppress(*DAMAGE):
        sheet, request = Sheet(path), Request(path, layouts.LAYOUTS[0], {}, None, None, MAX_BYTES, None, None, False)
        if deeplabcut.find_header(sheet) or table.find_header(sheet, request):
            return True
        is_ours = sheet.head[:1] and sheet.head[0].startswith(("track,x,y,z,rms,", "frame,rms,"))
        return not is_ours and any(sum(map(is_number, filter(None, row.cells))) > 2 for row in sheet.possible_headers())
    return False


def _kind(path: Path) -> str:
    is_zarr = path.is_dir() and any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
    return ".zarr" if is_zarr else path.suffix.lower()


@contextlib.contextmanager
def as_plain_file(path: Path, check_size: Callable[[int, str], None]) -> Iterator[Path]:
    """Readers go back to the start, so what is compressed or can be read only once is copied to a temporary file."""
    compression = COMPRESSIONS.get(path.suffix.lower())
    if str(path) != "-" and not compression and (path.is_file() or path.is_dir()):
        yield path
        return
    with contextlib.ExitStack() as stack:
        source = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        source = importlib.import_module(compression).open(source) if compression else source
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        with (copy := Path(folder, path.stem if compression else path.name)).open("wb") as file:
            while block := _next_block(source):
                check_size(file.tell() + len(block), "it")
                file.write(block)
        yield copy


def _next_block(source: BinaryIO) -> bytes:
    try:
        return source.read(2**22)
    except OSError as error:  # as gzip and bz2 report damage
        raise ValueError(str(error)) from None


def _read(request: Request) -> Tracks:
    path, kind = request.path, _kind(request.path)
    if kind in _HDF5 and (found := pandas_store.read_table(path, request)):
        return _read_data_frame(found, request)
    if kind == ".mat" or kind in _OPENERS:
        return arrays.read(matlab.open_mat(path, request) if kind == ".mat" else _OPENERS[kind](path), request)
    if not holds_tracks(path) or kind in IMAGE_SUFFIXES:
        raise ValueError("it holds pictures, not tracks; give a video or a folder of images to track_video")
    if request.visible:
        raise ValueError("a separate visibility file goes only with an array of tracks")
    request.check_size(path.stat().st_size, "it")
    if folder := model_folder(path):
        return _without_confidence(colmap.read(folder, request), request)
    if kind in (".fid", ".mod"):
        return _without_confidence(imod.read(path), request)
    return _read_text(Sheet(path), request)


def _read_text(sheet: Sheet, request: Request) -> Tracks:
    if levels := deeplabcut.find_header(sheet):
        return deeplabcut.read(sheet, levels, request)
    if header := table.find_header(sheet, request):
        return table.read(sheet, header, request)
    layout = lists.layout_of(sheet, request)
    return _without_confidence(lists.read(sheet, layout) if layout else matrix.read(sheet, request), request)


def _read_data_frame(found: pandas_store.Table, request: Request) -> Tracks:
    if max(map(len, found.columns), default=0) < 3:
        return arrays.read({name[-1]: Variable.of(values) for name, values in found.columns.items()}, request)
    names, values = (
        [name[1:] for name in found.columns],  # less the scorer
        np.column_stack(list(found.columns.values())),
    )
    return deeplabcut.tracks_from(
        names, values.astype(np.float64), found.labels, np.arange(1, len(values) + 1), request
    )


def _without_confidence(tracks: Tracks, request: Request) -> Tracks:
    request.check_confidence(has_any=False)
    return tracks
