"""Files and folders that we write. docs/guide/output.md describes each."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ...extras import require
from ...scene.model import Model
from ...scene.tracks import Tracks
from ...storage.atomic import check_replaceable_folder, check_writable, replacing, replacing_folder
from ...storage.inputs import check_choice
from ..read import is_text_of_tracks
from . import colmap, glb, nerfstudio, npz, overlay, page, picture, ply, projects, tables, video
from .job import Job


class Format(NamedTuple):
    write: Callable[[Job, Any], None]  # to an open file, or into a folder
    needs: str = "numpy"
    holds_all: bool = False  # whether one file takes several bodies
    check: Callable[[Model, str], None] = lambda *_: None  # raises if it cannot hold a model


MODEL_FORMATS = {
    ".html": Format(page.write, holds_all=True),
    ".png": Format(picture.write, "matplotlib", holds_all=True),
    ".mp4": Format(overlay.write, "av", holds_all=True),
    ".glb": Format(glb.write, check=glb.check),
    ".ply": Format(ply.write),
    ".csv": Format(tables.write),
    ".npz": Format(npz.write),
}
FOLDER_FORMATS = {
    "colmap": Format(colmap.write, check=projects.check_exportable),
    "nerfstudio": Format(nerfstudio.write, check=projects.check_exportable),
}


class Output(NamedTuple):
    path: Path
    folder_format: str | None = None

    def checked(self, has_footage: bool) -> Format:
        """Raise now if saving is bound to fail, or would destroy what cannot be made again."""
        path, suffix = self.path, self.path.suffix.lower()
        if self.folder_format is not None:
            check_choice(self.folder_format, "format", tuple(FOLDER_FORMATS))
            check_replaceable_folder(path)
            return FOLDER_FORMATS[self.folder_format]
        if suffix not in MODEL_FORMATS:
            raise ValueError(
                f"cannot write {path}: the extension must be one of {', '.join(MODEL_FORMATS)}, "
                f"or a folder's format one of {', '.join(FOLDER_FORMATS)}"
            )
        check_writable(path)
        require(MODEL_FORMATS[suffix].needs)
        if suffix == ".mp4" and not has_footage:
            raise ValueError(f"cannot write {path}: it is drawn on the footage, so it needs that and its tracks")
        if path.is_file() and (held := _what_would_be_lost(path)):
            raise FileExistsError(f"cannot write {path}: it holds {held}, which a model never replaces")
        return MODEL_FORMATS[suffix]

    def for_each(self, bodies: list[Model]) -> list[tuple["Output", list[Model]]]:
        """In a format that holds one, each body after the first gets a number: a-2.ply, a-2_cameras.csv."""
        if self.folder_format is None and MODEL_FORMATS[self.path.suffix.lower()].holds_all:
            return [(self, bodies)]
        stem = tables.CAMERAS.split(self.path.stem if self.folder_format is None else self.path.name)[0]
        names = (f"{stem}-{k}{self.path.name[len(stem) :]}".lstrip("-") for k in range(2, len(bodies) + 1))
        paths = [self.path, *map(self.path.with_name, names)]
        return [(self._replace(path=path), [body]) for path, body in zip(paths, bodies, strict=True)]

    def write(self, bodies: list[Model], tracks: Tracks | None, footage: Path | None) -> None:
        chosen = self.checked(footage is not None and tracks is not None)
        if footage and self.path.resolve() in footage.resolve().parents:
            raise ValueError(f"cannot write {self.path}: it holds the footage")
        chosen.check(bodies[0], f"{self.path}, as {self.folder_format or self.path.suffix},")
        job = Job(bodies, self.path.stem.encode(errors="replace").decode(), tracks, footage)
        with (replacing_folder if self.folder_format else replacing)(self.path) as target:
            chosen.write(job, target)


def _what_would_be_lost(path: Path) -> str | None:
    match path.suffix.lower():
        case ".csv" if is_text_of_tracks(path):
            return "tracks"
        case ".npz" if zipfile.is_zipfile(path) and not npz.is_model(path):
            return "arrays, such as tracks"
        case ".mp4" if path.stat().st_size and not video.is_ours(path, overlay.COMMENT):
            return "footage"
    return None
