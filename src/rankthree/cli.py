"""The `rankthree` command."""

import contextlib
import gc
import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from . import synthetic
from ._kernels.jit import Array, on_first_compile
from .factorization.layouts import LAYOUTS
from .factorization.pipeline import CAMERAS, check_cameras, factorize
from .factorization.reconstruction import Reconstruction
from .io.frames import IMAGE_SUFFIXES, is_footage
from .io.read import read_tracks
from .io.read.request import MAX_BYTES
from .io.tracking import FEATURES, track_video
from .io.write import MODEL_FORMATS, TRACK_FORMATS, Format, check_output
from .precompile import precompile

app = typer.Typer(
    help="Recover 3-D shape and camera motion from 2-D feature tracks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

_OUTPUT_HELP = f"Write {', '.join(MODEL_FORMATS)} or *cameras.csv; may be repeated."
_NAMES_HELP = "Say which column or variable is frame, track, x, y, xy, visible, occluded or confidence."

Outputs = Annotated[list[Path] | None, typer.Option("--output", "-o", help=_OUTPUT_HELP)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
Features = Annotated[int, typer.Option(min=1, help="For footage: the most features to follow at a time.")]
Names = Annotated[list[str] | None, typer.Option("--column", "--variable", metavar="ROLE=NAME", help=_NAMES_HELP)]


@app.command()
def demo(outputs: Outputs = None, as_json: AsJson = False) -> None:
    """Reconstruct a synthetic scene, and compare the result with the truth."""
    _check_outputs(outputs or [], MODEL_FORMATS)
    scene = synthetic.scene(frames=100, points=synthetic.knot(), turn=30, zoom=0.2, noise=0.5)
    with _progress() as report:
        model = factorize(scene.xy, progress=report)
    error = synthetic.shape_error(model.points, scene.points)
    if not as_json:
        print("A knot, filmed over a 30 degree turn with a 20% zoom and 0.5 px of noise:")
    _finish(model, outputs or [], as_json, {"shape_error": error}, {"shape error": f"{error:.2%}"})


@app.command()
def reconstruct(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A file of tracks, a video, or a folder of images.")],
    outputs: Outputs = None,
    layout: Annotated[str | None, typer.Option(help=f"For matrices and arrays: {', '.join(LAYOUTS)}.")] = None,
    camera: Annotated[str, typer.Option(help=f"One of {', '.join(CAMERAS)}.")] = "scaled",
    focal: Annotated[float | None, typer.Option(help="Focal length in pixels, for pinhole cameras.")] = None,
    center: Annotated[tuple[float, float] | None, typer.Option(metavar="X Y", help="The principal point.")] = None,
    robust: Annotated[bool, typer.Option(help="Drop tracks that fit badly or lack parallax.")] = True,
    mirror: Annotated[bool, typer.Option("--mirror", help="Give the depth-reversed twin.")] = False,
    names: Names = None,
    visible: Annotated[Path | None, typer.Option(help="A .npy visibility array that goes with the tracks.")] = None,
    min_confidence: Annotated[
        float | None, typer.Option(help="Less sure points are unseen.", show_default="0.6")
    ] = None,
    max_bytes: Annotated[int, typer.Option(help="Refuse to load more than this.")] = MAX_BYTES,
    features: Features = FEATURES,
    as_json: AsJson = False,
) -> None:
    """Reconstruct the tracks in a file, or track footage first."""
    _check_outputs(outputs or [], MODEL_FORMATS, source, visible)
    intrinsics = check_cameras(camera, _intrinsics(focal, center, mirror))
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
        model = factorize(tracks, camera=camera, robust=robust, intrinsics=intrinsics, progress=report)
    skipped = {"skipped": f"{tracks.skipped:,} spots of no track"} if tracks.skipped else {}
    _finish(model.mirrored() if mirror else model, outputs or [], as_json, {"skipped": tracks.skipped}, skipped)


@app.command()
def track(
    source: Annotated[Path, typer.Argument(metavar="VIDEO", help="A video, or a folder of images.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .csv file to write.")],
    features: Features = FEATURES,
) -> None:
    """Follow features through footage, and save their tracks."""
    _check_outputs([output], TRACK_FORMATS, source)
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
        app()
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (ValueError, MemoryError, ImportError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()


def _check_outputs(outputs: list[Path], formats: Mapping[str, Format], *inputs: Path | None) -> None:
    for output in outputs:
        for source in filter(None, inputs):
            if output.exists() and output.samefile(source):
                raise ValueError(f"cannot write {output}: it is the input")
            if output.suffix.lower() in IMAGE_SUFFIXES and source.is_dir() and _is_among(output, source):
                raise ValueError(f"cannot write {output}: it would replace a frame of the input, or become one")
        check_output(output, formats)


def _is_among(output: Path, folder: Path) -> bool:
    target = output.resolve()
    return target.parent == folder.resolve() or any(item.resolve() == target for item in folder.iterdir())


def _intrinsics(focal: float | None, center: tuple[float, float] | None, mirror: bool) -> Array | None:
    if focal is None and center is None:
        return None
    if focal is None or center is None:
        raise ValueError("--focal and --center go together; the center is usually half the image's width and height")
    if mirror:
        raise ValueError("--mirror does not go with --focal: perspective tells the two mirrors apart")
    return np.array([[focal, 0, center[0]], [0, focal, center[1]], [0, 0, 1]])


def _roles(assignments: list[str] | None) -> dict[str, str]:
    if malformed := [item for item in assignments or [] if "=" not in item]:
        raise ValueError(f"--column and --variable take ROLE=NAME, as in track=particle, not {malformed[0]!r}")
    return dict(item.split("=", 1) for item in assignments or [])


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, float], None]]:
    """Say so when kernels have to be compiled and, on a terminal, show a bar."""
    notice = "Compiling kernels for this machine; later runs will skip this."
    with on_first_compile(lambda: print(notice, file=sys.stderr)):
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
    model: Reconstruction, outputs: list[Path], as_json: bool, figures: dict[str, float], lines: dict[str, str]
) -> None:
    """Save and report. `figures` and `lines` are what the command adds to each form of the summary."""
    for output in outputs:
        model.save(output)
    if as_json:
        counts = {"frames": len(model.cameras), "points": len(model.points), "used": int(model.used.sum())}
        fields = {name: getattr(model, name) for name in ("model", "rms", "turn_degrees", "depth_uncertainty")}
        print(json.dumps(counts | fields | figures))
    else:
        _print(model.summary() | lines, outputs)


def _print(lines: dict[str, str], outputs: list[Path]) -> None:
    for name, value in [*lines.items(), *(("wrote", typer.format_filename(output)) for output in outputs)]:
        print(f"{name:<18} {value}")
