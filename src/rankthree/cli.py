"""The `rankthree` command."""

import contextlib
import gc
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from . import synthetic
from ._kernels.jit import on_first_compile
from .factorization.layouts import LAYOUTS
from .factorization.pipeline import CAMERAS, factorize
from .factorization.reconstruction import Reconstruction
from .io.models import check_output
from .io.readers import read_tracks
from .precompile import precompile

app = typer.Typer(
    help="Recover 3-D shape and camera motion from 2-D feature tracks.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

Outputs = Annotated[
    list[Path] | None, typer.Option("--output", "-o", help="Write a .ply or .npz file; may be repeated.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]


@app.command()
def demo(outputs: Outputs = None, as_json: AsJson = False) -> None:
    """Reconstruct a synthetic scene, and compare the result with the truth."""
    _check_outputs(outputs or [])
    scene = synthetic.scene(frames=100, points=500, turn=30, zoom=0.2, noise=0.5)
    with _progress() as report:
        model = factorize(scene.xy, progress=report)
    error = synthetic.shape_error(model.points, scene.points)
    if not as_json:
        print("A box of points, filmed over a 30 degree turn with a 20% zoom and 0.5 px of noise:")
    _finish(model, outputs or [], as_json, shape_error=error)


@app.command()
def reconstruct(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help="A text matrix or a .npy array of tracks.")],
    layout: Annotated[str | None, typer.Option(help=f"One of {', '.join(LAYOUTS)}.")] = None,
    camera: Annotated[str, typer.Option(help=f"One of {', '.join(CAMERAS)}.")] = "scaled",
    focal: Annotated[float | None, typer.Option(help="Focal length in pixels, for pinhole cameras.")] = None,
    center: Annotated[tuple[float, float] | None, typer.Option(metavar="X Y", help="The principal point.")] = None,
    robust: Annotated[bool, typer.Option(help="Drop tracks that fit badly or lack parallax.")] = True,
    mirror: Annotated[bool, typer.Option("--mirror", help="Give the depth-reversed twin.")] = False,
    outputs: Outputs = None,
    as_json: AsJson = False,
) -> None:
    """Reconstruct the tracks in a file."""
    _check_outputs(outputs or [], source)
    if (focal is None) != (center is None):
        raise ValueError("--focal and --center go together; the center is usually half the image's width and height")
    if focal is not None and mirror:
        raise ValueError("--mirror does not go with --focal: perspective tells the two mirrors apart")
    K = None if focal is None or center is None else np.array([[focal, 0, center[0]], [0, focal, center[1]], [0, 0, 1]])
    with _progress() as report:
        report("reading", 0.0)
        model = factorize(read_tracks(source, layout), camera=camera, robust=robust, intrinsics=K, progress=report)
    _finish(model.mirrored() if mirror else model, outputs or [], as_json)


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
    try:
        app()
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (ValueError, MemoryError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()


def _check_outputs(outputs: list[Path], source: Path | None = None) -> None:
    for output in outputs:
        if source and output.exists() and output.samefile(source):
            raise ValueError(f"cannot write {output}: it is the input")
        check_output(output)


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


def _finish(model: Reconstruction, outputs: list[Path], as_json: bool, **errors: float) -> None:
    for output in outputs:
        model.save(output)
    if as_json:
        counts = {"frames": len(model.cameras), "points": len(model.points), "used": int(model.used.sum())}
        figures = {name: getattr(model, name) for name in ("model", "rms", "turn_degrees", "depth_uncertainty")}
        print(json.dumps(counts | figures | errors))
        return
    lines = [*model.summary().items(), *((name.replace("_", " "), f"{value:.2%}") for name, value in errors.items())]
    for name, value in [*lines, *(("wrote", str(output)) for output in outputs)]:
        print(f"{name:<18} {value}")
