"""Problems of bundle adjustment in files: which format a path has, and what may be replaced."""

import contextlib
import importlib
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..bundle.given import Start
from ..scene.problem import ProblemData, Rows
from ..scene.tracks import Observations
from ..storage.atomic import check_replaceable_folder, check_writable, replacing, replacing_folder
from ..storage.inputs import check_choice
from . import bal
from .colmap import convert
from .colmap.binary import SparseModel, model_folder, read_model, write_binary
from .colmap.cameras import CameraModel
from .read import COMPRESSIONS, DAMAGE, as_plain_file
from .read.sheet import Sheet
from .write import MODEL_FORMATS

FORMATS = "bal", "colmap"
BAL_SUFFIXES = ".txt", ".bal", *COMPRESSIONS
MAX_BYTES = 2**33  # of an unpacked file. The largest of BAL's own has 2 GB


class Origin(NamedTuple):
    """What a problem was read from."""

    format: str
    rows: Rows
    lens_of_frame: Array
    model: SparseModel | None = None

    def model_behind(self, problem: ProblemData) -> SparseModel | None:
        """The COLMAP model, unless the problem has been given other tracks, or its frames other cameras."""
        if self.model is None or problem.tracks is not self.rows.tracks:
            return None
        has_its_cameras = len(problem.lenses) == len(convert.camera_ids(self.model))
        return self.model if has_its_cameras and np.array_equal(problem.lens_of_frame, self.lens_of_frame) else None

    def camera_models(self, problem: ProblemData) -> list[CameraModel] | None:
        """COLMAP's, for each lens."""
        model = self.model_behind(problem)
        return None if model is None else [model.cameras[number].model for number in convert.camera_ids(model)]


def read(path: Path) -> tuple[Start, Origin]:
    if folder := model_folder(path):
        model = read_model(folder)
        start = convert.start_of(model)
        rows = convert.rows_of(model, Observations(start.frame, start.track, start.xy))
        return start, Origin("colmap", rows, start.lens_of_frame, model)
    if path.is_dir():
        raise ValueError("it is no COLMAP model: it has neither points3D.bin nor points3D.txt")
    with as_plain_file(path, _check_size) as plain:
        lines = (line for line in Sheet(plain).lines() if line.strip())
        head = list(itertools.islice(lines, 2))
        if not bal.HEAD.fullmatch("".join(head)):
            raise ValueError(
                "it is neither a COLMAP model nor a BAL file, whose first line counts cameras, points and observations"
            )
        start = bal.read(itertools.chain(head, lines), plain.stat().st_size)
    seen = Observations(start.frame, start.track, start.xy)
    rows = Rows.of(np.arange(len(start.centers)), np.arange(len(start.points)), seen)
    return start, Origin("bal", rows, start.lens_of_frame)


def checked_format(path: Path, format: str | None, origin: Origin | None) -> str:
    """The format to write. It raises now if that is bound to fail, or would destroy what cannot be made again."""
    suffix = path.suffix.lower()
    if format is None:
        if suffix in MODEL_FORMATS:
            raise ValueError(f"cannot write {path}: a problem is saved as a BAL file, .txt, or as a COLMAP folder")
        format = "bal" if suffix in BAL_SUFFIXES else origin.format if origin else "colmap"
    check_choice(format, "format", FORMATS)
    if format == "colmap":
        check_replaceable_folder(path)
        return format
    check_writable(path)
    if path.is_file() and path.stat().st_size and not _is_bal(path):
        raise FileExistsError(f"cannot write {path}: it is no BAL file, and a problem replaces nothing else")
    return format


def write(problem: ProblemData, path: Path, format: str | None, origin: Origin | None) -> None:
    if checked_format(path, format, origin) == "colmap":
        source = origin.model_behind(problem) if origin else None
        model = convert.new_model(problem) if source is None else convert.updated(source, problem)
        with replacing_folder(path) as folder:
            write_binary(model, folder)
        return
    with replacing(path) as file:
        if compression := COMPRESSIONS.get(path.suffix.lower()):
            with importlib.import_module(compression).open(file, "wb") as packed:
                bal.write(problem, packed)
        else:
            bal.write(problem, file)


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{what} unpacks to more than {MAX_BYTES:,} bytes; unpack it first")


def _is_bal(path: Path) -> bool:
    compression = COMPRESSIONS.get(path.suffix.lower())
    opener = importlib.import_module(compression).open if compression else open
    with contextlib.suppress(OSError, *DAMAGE), opener(path, "rt", encoding="utf-8-sig") as file:
        return bool(bal.HEAD.fullmatch(file.readline(1000) + file.readline(1000)))
    return False
