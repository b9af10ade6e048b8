"""Save and print what a command has found."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from ..io.footage.frames import IMAGE_SUFFIXES
from ..io.write import MODEL_FORMATS, Output
from ..scene.model import Model
from ..scene.tracks import Tracks

_FIGURES = (
    "model",
    "rms",
    "turn_degrees",
    "travel_degrees",
    "depth_uncertainty",
    "focal_uncertainty",
    "path_uncertainty",
    "others",
    "outside",
    "refusal",
)


def outputs_of(
    paths: Sequence[Path], folder_format: str | None, inputs: Sequence[Path | None], has_footage: bool
) -> list[Output]:
    """Checked before any work is done. `folder_format` is for the paths whose extension is no format."""
    outputs = [Output(path, None if path.suffix.lower() in MODEL_FORMATS else folder_format) for path in paths]
    if folder_format and not any(output.folder_format for output in outputs):
        raise ValueError(f"--format {folder_format} needs a folder to write, as in -o {folder_format}")
    for output in outputs:
        check_apart(output.path, inputs)
        output.checked(has_footage)
    return outputs


def check_apart(path: Path, inputs: Sequence[Path | None]) -> None:
    for source in (source for source in inputs if source and source.exists()):
        if path.exists() and (path.samefile(source) or path.resolve() in source.resolve().parents):
            raise ValueError(f"cannot write {path}: it is the input")
        if path.suffix.lower() in IMAGE_SUFFIXES and source.is_dir() and _is_among(path, source):
            raise ValueError(f"cannot write {path}: it would replace a frame of the input, or become one")


def _is_among(output: Path, folder: Path) -> bool:
    target = output.resolve()
    return target.parent == folder.resolve() or any(item.resolve() == target for item in folder.iterdir())


def save(
    bodies: list[Model], outputs: list[Output], tracks: Tracks, footage: Path | None
) -> tuple[list[Path], list[str]]:
    """What was written, and why the rest was not. An output that fails costs no other its turn."""
    written, faults = [], []
    for output, held in (job for asked in outputs for job in asked.for_each(bodies)):
        try:
            output.write(held, tracks, footage)
            written.append(output.path)
        except Exception as error:  # encoders and drawing libraries have errors of their own
            faults.append(_in_one_line(error, output.path))
    return written, faults


def _in_one_line(error: Exception, path: Path) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    text = " ".join(str(error).splitlines()) or type(error).__name__
    return text if text.startswith((f"cannot write {path}", f"{path},")) else f"cannot write {path}: {text}"


def print_json(bodies: list[Model], extra: dict[str, Any], every: bool) -> None:
    figures = [_figures(model) for model in bodies]
    print(json.dumps(figures[0] | extra | ({"bodies": figures} if every else {})))


def _figures(model: Model) -> dict[str, Any]:
    counts = {"frames": len(model.cameras), "placed": int(model.placed.sum())}
    counts |= {"points": len(model.points), "used": int(model.used.sum())}
    focal = model.lens and float(np.nanmedian(model.lens.focal))
    lens = {"focal": focal, "readout": model.lens and model.lens.readout, "lenses": len(model.lenses)}
    turn = None if model.rotation_uncertainty is None else float(np.nanmedian(model.rotation_uncertainty))
    return counts | lens | {"rotation_uncertainty": turn} | {name: getattr(model, name) for name in _FIGURES}


def print_lines(lines: dict[str, str], written: Sequence[Path] = ()) -> None:
    for name, value in [*lines.items(), *(("wrote", click.format_filename(path)) for path in written)]:
        if value:
            print(f"{name:<18} {value}")
