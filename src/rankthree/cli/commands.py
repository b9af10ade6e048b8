"""The commands."""

import dataclasses
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from .. import synthetic
from ..io.footage.tracking import track_video, with_footage
from ..io.read import holds_tracks, read_tracks
from ..io.write import Output
from ..linalg.records import DegenerateSceneError
from ..pipeline.factorize import factorize, factorize_all
from ..pipeline.request import CAMERAS, Request
from ..scene.labels import describe_numbers, describe_runs
from ..scene.lens import Lens
from ..scene.model import Model
from ..scene.tracks import Tracks, as_size, check_track_output
from . import options, results
from .progress import showing_progress
from .refine import refine

MOST_MISSING = 0.1  # of the frames, without a warning


@click.group(context_settings={"show_default": True})
def app() -> None:
    """Recover 3-D shape and camera motion from 2-D feature tracks."""


@app.command()
@options.results
def demo(paths: Sequence[Path], folder_format: str | None, as_json: bool) -> None:
    """Reconstruct a synthetic scene, and compare the result with the truth."""
    outputs = results.outputs_of(paths, folder_format, [], has_footage=False)
    shot = synthetic.shot("orbit", 30, synthetic.knot(), life=150, speed=3, distortion=-0.1)
    with showing_progress() as report:
        model = factorize(tracks := shot.tracks, progress=report)
    error = synthetic.shape_error(model.points[model.used], shot.points[model.used])
    if not as_json:
        print(f"A knot, filmed by hand with a focal length of {shot.lens.focal:,.0f} px and 0.5 px of noise:")
    _finish(
        [model], outputs, tracks, None, {"shape_error": error} if as_json else None, {"shape error": f"{error:.2%}"}
    )


@app.command()
@click.argument("source", metavar="INPUT", type=Path)
@options.results
@click.option("--camera", default="auto", help=f"One of {', '.join(CAMERAS)}.")
@options.lens
@click.option("--size", type=(int, int), metavar="W H", help="The picture's size, if the input does not hold it.")
@click.option("--footage", type=Path, help="For a file of tracks: the video or the images that were tracked.")
@click.option("--all", "every", is_flag=True, help="Solve every rigid body in every shot, not only the largest.")
@click.option("--robust/--no-robust", default=True, help="Drop tracks that fit badly or lack parallax.")
@click.option("--mirror", is_flag=True, help="Give the depth-reversed twin of a model without perspective.")
@click.option("--force", is_flag=True, help="If the scene is refused, write the best fit anyway, marked as refused.")
@options.tracking
@options.reading
def reconstruct(
    source: Path,
    paths: Sequence[Path],
    folder_format: str | None,
    as_json: bool,
    camera: str,
    focal: float | None,
    center: tuple[float, float] | None,
    model: str | None,
    distortion: list[float] | None,
    zoom: bool | None,
    readout: float | None,
    size: tuple[int, int] | None,
    footage: Path | None,
    every: bool,
    robust: bool,
    mirror: bool,
    force: bool,
    frames: slice | None,
    mask: Path | None,
    features: int,
    **reading: Any,
) -> None:
    """Reconstruct INPUT: a video, a folder of images, or a file of tracks, which is - for standard input."""
    is_tracked = holds_tracks(source)
    if not is_tracked and (footage or reading["y_up"]):
        raise ValueError("--footage and --y-up go only with a file of tracks")
    footage = footage if is_tracked else source
    if mask and not footage:
        raise ValueError("--mask goes only with footage")
    inputs = [source, footage, mask, reading["visible"]]
    outputs = results.outputs_of(paths, folder_format, inputs, footage is not None)
    lens = Lens(focal, center, distortion, zoom=zoom, model=model, readout=readout)
    if Request.of(camera, lens).camera in ("pinhole", "tripod") and mirror:
        raise ValueError("--mirror does not go with perspective, which tells the two mirror images apart")
    with showing_progress() as report:
        report("reading", 0.0)
        if is_tracked:
            tracks = _in_frames(_read(source, footage, mask, size=size, **reading), frames)
        else:
            tracks = track_video(source, frames=frames, mask=mask, features=features, progress=report)
            tracks = dataclasses.replace(tracks, size=as_size(size)) if size else tracks
        bodies = _solve(tracks, every, force, camera=camera, robust=robust, intrinsics=lens, progress=report)
    _warn(bodies)
    counts = {"skipped": tracks.skipped, "unsure": tracks.unsure}
    lines = {"skipped": "spots of no track", "unsure": "points of low confidence"}
    lines = {name: f"{counts[name]:,} {what}" for name, what in lines.items() if counts[name]}
    lines["undecoded frames"] = describe_numbers(tracks.undecoded)
    figures = counts | {"undecoded": tracks.undecoded}
    models: list[Model] = [body.mirrored() if mirror else body for body in bodies]
    _finish(models, outputs, tracks, footage, figures if as_json else None, lines, every)


@app.command()
@click.argument("source", metavar="VIDEO", type=Path)
@click.option("--output", "-o", type=Path, required=True, help="The .csv file to write.")
@options.tracking
def track(source: Path, output: Path, **tracking: Any) -> None:
    """Find the tracks in a video or a folder of images, and save them."""
    results.check_apart(output, [source])
    check_track_output(output)
    with showing_progress() as report:
        tracks = track_video(source, progress=report, **tracking)
    tracks.save(output)
    counts = {"frames": f"{len(tracks.frame_ids):,}", "tracks": f"{len(tracks.track_ids):,}"}
    sizes = ", ".join("{} {}".format(*size) for size in np.unique(np.atleast_2d(tracks.size), axis=0))
    lines = {"size": sizes, "undecoded frames": describe_numbers(tracks.undecoded)}
    results.print_lines(counts | lines, [output])


app.add_command(refine)


@app.command("compile")
def compile_kernels() -> None:
    """Compile every kernel now, so that no later run has to."""
    from ..precompile import precompile  # it imports the whole package

    with showing_progress() as report:
        precompile(report)
    print("All kernels are compiled.")


def _solve(tracks: Tracks, every: bool, force: bool, **settings: Any) -> Sequence[Model]:
    try:
        return factorize_all(tracks, **settings) if every else [factorize(tracks, **settings)]
    except DegenerateSceneError as error:
        if error.model is None:
            raise
        if not force:
            raise DegenerateSceneError(f"{error} --force writes the best fit anyway.") from None
        return [error.model]


def _warn(bodies: Sequence[Model]) -> None:
    """On standard error, which is seen even if the summary goes to a file."""
    if bodies[0].refusal:
        print(f"warning: this fit is refused, and cannot be trusted: {bodies[0].refusal}", file=sys.stderr)
    missing = ~np.any([body.placed for body in bodies], axis=0)
    if missing.mean() > MOST_MISSING:
        frames = describe_runs(missing, bodies[0].frame_ids)
        print(f"warning: {missing.sum():,} of {len(missing):,} frames were not placed: {frames}", file=sys.stderr)


def _read(source: Path, footage: Path | None, mask: Path | None, y_up: bool, **reading: Any) -> Tracks:
    tracks = read_tracks(source, **reading)
    tracks = with_footage(tracks, footage, mask) if footage else tracks
    return tracks.flipped() if y_up else tracks  # only now, since that needs the picture's height


def _in_frames(tracks: Tracks, frames: slice | None) -> Tracks:
    if frames is None:
        return tracks
    chosen = np.zeros(len(tracks.frame_ids), bool)
    chosen[frames] = True
    return tracks.select(chosen)


def _finish(
    bodies: list[Model],
    outputs: list[Output],
    tracks: Tracks,
    footage: Path | None,
    figures: dict[str, Any] | None,
    lines: dict[str, str],
    every: bool = False,
) -> None:
    """Save, and print the summary: as JSON with the `figures` if there are any, and else with the `lines`."""
    written, faults = results.save(bodies, outputs, tracks, footage)
    if figures is not None:
        results.print_json(bodies, figures, every)
    else:
        for number, model in enumerate(bodies, 1):
            results.print_lines({"body": f"{number} of {len(bodies)}" * every} | model.summary())
        results.print_lines(lines, written)
    if faults:
        sys.exit("\n".join(f"error: {fault}" for fault in faults))
