"""The whole of a model as `.npz`, and back. docs/guide/output.md lists the arrays of each format version."""

import dataclasses
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ...camera.lenses import MODEL_NAMES
from ...scene.lens import Lens
from ...scene.model import Model
from ...scene.tracks import as_size
from .job import Job

FORMAT_VERSION = 3

_FIELDS = [field.name for field in dataclasses.fields(Model) if field.name not in ("lens", "more_lenses")]
_LENS_FIELDS = {f"lens_{field.name}": field.name for field in dataclasses.fields(Lens)}
_REQUIRED = {"frame_ids", "track_ids", "model", "points", "cameras", "track_status", "rms", "frame_rms", "track_rms"}


def write(job: Job, file: BinaryIO) -> None:
    """`centers` and `placed` follow from the cameras, and are there for other programs."""
    model = job.model
    arrays = {name: getattr(model, name) for name in [*_FIELDS, "centers", "placed"]}
    arrays |= {name: getattr(model.lens, field, None) for name, field in _LENS_FIELDS.items()}
    if model.lens and model.lens.model is None:
        arrays["lens_model"] = "pinhole"
    if model.more_lenses:
        lenses = model.more_lenses
        arrays |= {f"more_{name}": [getattr(lens, field) for lens in lenses] for name, field in _LENS_FIELDS.items()}
    if model.lens and model.lens.readout is None:
        arrays["lens_readout"] = 0.0
    present = {name: value for name, value in arrays.items() if value is not None and name != "others"}
    present["others"] = np.array(model.others, str)
    np.savez(file, allow_pickle=False, format_version=FORMAT_VERSION, **present)


def is_model(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return "format_version.npy" in archive.namelist()


def read_fields(path: str | os.PathLike[str]) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                stored = {
                    name: archive[name] for name in ["format_version", *_FIELDS, *_LENS_FIELDS] if name in archive
                }
                more = {
                    field: archive[f"more_{name}"] for name, field in _LENS_FIELDS.items() if f"more_{name}" in archive
                }
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"cannot read {path} as a .npz reconstruction: {error}") from None
    fields: dict[str, Any] = {name: array if array.ndim else array.item() for name, array in stored.items()}
    version = fields.pop("format_version", None)
    if not isinstance(version, int):
        raise ValueError(f"{path} is not a saved reconstruction: it has no format_version")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, which needs a newer rankthree")
    has_lens = fields.get("model") in (*MODEL_NAMES, "tripod")
    if has_lens and version == 2:
        fields |= {"lens_model": "pinhole", "lens_readout": 0.0}
    needed = _REQUIRED | ({"rotations", *(_LENS_FIELDS if version > 1 else ())} if has_lens else set())
    if missing := needed - set(fields):
        raise ValueError(f"{path} is damaged: it lacks {', '.join(sorted(missing))}")
    lens = {field: fields.pop(name) for name, field in _LENS_FIELDS.items() if name in fields}
    fields = dict.fromkeys(["rotations", "scales", "depth_uncertainty"]) | fields
    if np.ndim(fields.get("size", 0)) == 1:
        fields["size"] = as_size(fields["size"])
    rows = zip(*(values.tolist() for values in more.values()), strict=True)
    fields["more_lenses"] = tuple(Lens(**dict(zip(more, row, strict=True))) for row in rows)
    fields["others"] = tuple(map(str, fields.get("others", ())))
    return _from_version_1(fields) if version == 1 else fields | {"lens": Lens(**lens) if has_lens else None}


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Its pinhole cameras had a given K and no distortion, and its points had no standard errors."""
    if fields["rotations"] is not None:
        fields["point_uncertainty"] = np.full(len(fields["points"]), np.nan)
    if fields["model"] == "pinhole":
        lens = Lens.from_matrix(np.triu(fields["cameras"][0, :, :3] @ fields["rotations"][0].T))
        fields["lens"] = dataclasses.replace(lens, distortion=(0, 0), zoom=False, model="pinhole", readout=0.0)
        fields["focal_uncertainty"] = 0.0
    return fields
