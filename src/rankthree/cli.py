"""The `rankthree` command."""

import contextlib
import dataclasses
import gc
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
import numpy as np

from . import synthetic
from .io.footage.frames import IMAGE_SUFFIXES, is_footage
from .io.footage.tracking import FEATURES, track_video
from .io.read import read_tracks
from .io.read.request import MAX_BYTES
from .io.write import MODEL_FORMATS, check_output
from .pipeline.factorize import factorize
from .pipeline.reconstruction import Reconstruction
from .pipeline.request import CAMERAS, Request
from .precompile import precompile, with_help
from .scene.lens import Lens
from .scene.tracks import as_size, check_track_output
from .storage.layouts import LAYOUTS

_OUTPUT_HELP = f"Write {', '.join(MODEL_FORMATS)} or *cameras.csv; may be repeated."
_NAMES_HELP = "Say which column or variable is frame, track, x, y, xy, visible, occluded or confidence."
_FEATURES_HELP = "For footage: the most features to follow at a time."

_outputs = click.option("--output", "-o", "outputs", type=Path, multiple=True, help=_OUTPUT_HELP)
_as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
_features = click.option("--features", type=click.IntRange(1), default=FEATURES, help=_FEATURES_HELP)


@click.group(context_settings={"show_default": True})
def app() -> None:
    """Recover 3-D shape and camera motion from 2-D feature tracks."""


@app.command()
@_outputs
@_as_json
def demo(outputs: Sequence[Path], as_json: bool) -> None:
    """Reconstruct a synthetic scene, and compare the result with the truth."""
    _check_outputs(outputs, check_output)
    shot = synthetic.shot("orbit", 30, synthetic.knot(), life=150, speed=3, distortion=-0.1)
    with _progress() as report:
        model = factorize(shot.tracks, progress=report)
    error = synthetic.shape_error(model.points[model.used], shot.points[model.used])
    if not as_json:
        print(f"A knot, filmed by hand with a focal length of {shot.lens.focal:,.0f} px and 0.5 px of noise:")
    _finish(model, outputs, as_json, {"shape_error": error}, {"shape error": f"{error:.2%}"})


@app.command()
@click.argument("source", metavar="INPUT", type=Path)
@_outputs
@click.option("--layout", help=f"For matrices and arrays: {', '.join(LAYOUTS)}.")
@click.option("--camera", default="auto", help=f"One of {', '.join(CAMERAS)}.")
@click.option("--focal", type=float, help="The focal length in pixels, if it is known.")
@click.option("--center", type=(float, float), metavar="X Y", help="The principal point, if it is known.")
@click.option("--size", type=(int, int), metavar="W H", help="The picture's size, if the input does not hold it.")
@click.option("--robust/--no-robust", default=True, help="Drop tracks that fit badly or lack parallax.")
@click.option("--mirror", is_flag=True, help="Give the depth-reversed twin of a model without perspective.")
@click.option("--column", "--variable", "names", metavar="ROLE=NAME", multiple=True, help=_NAMES_HELP)
@click.option("--visible", type=Path, help="A .npy visibility array that goes with the tracks.")
@click.option("--min-confidence", type=float, show_default="0.6", help="Less sure points count as unseen.")
@click.option("--max-bytes", default=MAX_BYTES, help="Refuse to load more than this.")
@_features
@_as_json
def reconstruct(
    source: Path,
    outputs: Sequence[Path],
    layout: str | None,
    camera: str,
    focal: float | None,
    center: tuple[float, float] | None,
    size: tuple[int, int] | None,
    robust: bool,
    mirror: bool,
    names: Sequence[str],
    visible: Path | None,
    min_confidence: float | None,
    max_bytes: int,
    features: int,
    as_json: bool,
) -> None:
    """Reconstruct INPUT: a file of tracks, a video, or a folder of images."""
    _check_outputs(outputs, check_output, source, visible)
    intrinsics, size = Lens(focal, center), as_size(size)
    if Request.of(camera, intrinsics).camera in ("pinhole", "tripod") and mirror:
        raise ValueError("--mirror does not go with perspective, which tells the two mirror images apart")
    with _progress() as report:
        report("reading", 0.0)
        if is_footage(source):
            tracks = track_video(source, features=features, progress=report)
        else:
            tracks = read_tracks(
                source,
                layout,
                columns=_roles(names),
                visible=visible,
                min_confidence=min_confidence,
                max_bytes=max_bytes,
            )
        tracks = dataclasses.replace(tracks, size=size or tracks.size)
        model = factorize(tracks, camera=camera, robust=robust, intrinsics=intrinsics, progress=report)
    skipped = {"skipped": f"{tracks.skipped:,} spots of no track"} if tracks.skipped else {}
    _finish(model.mirrored() if mirror else model, outputs, as_json, {"skipped": tracks.skipped}, skipped)


@app.command()
@click.argument("source", metavar="VIDEO", type=Path)
@click.option("--output", "-o", type=Path, required=True, help="The .csv file to write.")
@_features
def track(source: Path, output: Path, features: int) -> None:
    """Follow features through a video or a folder of images, and save their tracks."""
    _check_outputs([output], check_track_output, source)
    with _progress() as report:
        tracks = track_video(source, features=features, progress=report)
    tracks.save(output)
    _print({"frames": f"{len(tracks.frame_ids):,}", "tracks": f"{len(tracks.track_ids):,}"}, [output])


@app.command("compile")
def compile_kernels() -> None:
    """Compile every kernel now, so that no later run has to."""
    with _progress() as report:
        precompile(report)
    print("All kernels are compiled.")


def main() -> None:
    # numba's many long-lived objects are not worth scanning: that would be a fifth of a short run.
    gc.freeze()
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our own message says what is wrong
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
    try:
        app(prog_name="rankthree")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (ValueError, MemoryError, ImportError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()


def _check_outputs(outputs: Sequence[Path], check: Callable[[Path], object], *inputs: Path | None) -> None:
    for output in outputs:
        for source in filter(None, inputs):
            if output.exists() and output.samefile(source):
                raise ValueError(f"cannot write {output}: it is the input")
            if output.suffix.lower() in IMAGE_SUFFIXES and source.is_dir() and _is_among(output, source):
                raise ValueError(f"cannot write {output}: it would replace a frame of the input, or become one")
        check(output)


def _is_among(output: Path, folder: Path) -> bool:
    target = output.resolve()
    return target.parent == folder.resolve() or any(item.resolve() == target for item in folder.iterdir())


def _roles(assignments: Sequence[str]) -> dict[str, str]:
    if malformed := [item for item in assignments if "=" not in item]:
        raise ValueError(f"--column and --variable take ROLE=NAME, as in track=particle, not {malformed[0]!r}")
    return dict(item.split("=", 1) for item in assignments)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """Say so when kernels have to be compiled and, on a terminal, show a bar."""
    notice = "Compiling kernels for this machine; later runs will skip this."
    with with_help(lambda: print(notice, file=sys.stderr)):
        if not sys.stderr.isatty():
            yield lambda *_: None
            return
        from rich.console import Console  # a twentieth of a second that pipes need not pay
        from rich.progress import BarColumn, Progress, SpinnerColumn, TimeElapsedColumn

        columns = SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1.0)
            yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)


def _finish(
    model: Reconstruction, outputs: Sequence[Path], as_json: bool, figures: dict[str, float], lines: dict[str, str]
) -> None:
    """Save and report. `figures` and `lines` are what the command adds to each form of the summary."""
    for output in outputs:
        model.save(output)
    if as_json:
        counts = {"frames": len(model.cameras), "points": len(model.points), "used": int(model.used.sum())}
        fields = {name: getattr(model, name) for name in ("model", "rms", "turn_degrees", "depth_uncertainty")}
        focal = model.lens and float(np.nanmedian(model.lens.focal))
        lens = {"focal": focal, "focal_uncertainty": model.focal_uncertainty, "placed": int(model.placed.sum())}
        print(json.dumps(counts | fields | lens | figures))
    else:
        _print(model.summary() | lines, outputs)


def _print(lines: dict[str, str], outputs: Sequence[Path]) -> None:
    for name, value in [*lines.items(), *(("wrote", click.format_filename(output)) for output in outputs)]:
        print(f"{name:<18} {value}")
