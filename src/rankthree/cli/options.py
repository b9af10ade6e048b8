"""The options that commands share, or pass on whole."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from ..camera.lenses import MODEL_NAMES
from ..io.footage.tracking import FEATURES
from ..io.read import LAYOUTS
from ..io.read.request import EMPTY_ROWS, MAX_BYTES
from ..io.write import FOLDER_FORMATS, MODEL_FORMATS

_OUTPUT_HELP = f"Write {', '.join(MODEL_FORMATS)}, *cameras.csv or, with --format, a folder; may be repeated."
_NAMES_HELP = "Say which column or variable is frame, track, x, y, xy, visible, occluded, confidence or table."


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _as_slice(_: Any, __: Any, text: str | None) -> slice | None:
    if text is None:
        return None
    try:
        start, stop, *step = (int(part) if part else None for part in text.split(":", 2))
    except ValueError:
        raise ValueError(f"--frames takes A:B or A:B:STEP, as in 100:400, not {text!r}") from None
    return slice(start, stop, *step)


def _as_numbers(_: Any, __: Any, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--distortion takes numbers with commas between, as in -0.1,0.02, not {text!r}") from None


def _as_roles(_: Any, __: Any, assignments: Sequence[str]) -> dict[str, str]:
    if malformed := [item for item in assignments if "=" not in item]:
        raise ValueError(f"--column and --variable take ROLE=NAME, as in track=particle, not {malformed[0]!r}")
    return dict(item.split("=", 1) for item in assignments)


results = together(
    click.option("--output", "-o", "paths", type=Path, multiple=True, help=_OUTPUT_HELP),
    click.option(
        "--format", "folder_format", type=click.Choice(list(FOLDER_FORMATS)), help="That of an output folder."
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object."),
)
tracking = together(
    click.option("--frames", metavar="A:B", callback=_as_slice, help="Only frames A to B − 1, counted from 0."),
    click.option(
        "--mask", type=Path, help="For footage: an image that is black where no feature may be, or a folder of them."
    ),
    click.option(
        "--features", type=click.IntRange(1), default=FEATURES, help="For footage: the most to follow at a time."
    ),
)
lens = together(  # the fields of `Lens`
    click.option("--focal", type=float, help="The focal length in pixels, if it is known."),
    click.option("--center", type=(float, float), metavar="X Y", help="The principal point, if it is known."),
    click.option("--lens", "model", type=click.Choice(MODEL_NAMES), help="The kind of lens, if it is known."),
    click.option(
        "--distortion", metavar="K1[,K2,...]", callback=_as_numbers, help="OpenCV's, if it is known; 0 is none."
    ),
    click.option("--zoom/--no-zoom", default=None, help="Whether the focal length changes, if that is known."),
    click.option("--readout", type=float, help="A rolling shutter's time, in frames, if it is known; 0 is none."),
)
reading = together(  # the keywords of `read_tracks`
    click.option("--layout", help=f"For matrices and arrays: {', '.join(LAYOUTS)}."),
    click.option(
        "--column", "--variable", "columns", metavar="ROLE=NAME", multiple=True, callback=_as_roles, help=_NAMES_HELP
    ),
    click.option("--visible", type=Path, help="A .npy visibility array that goes with the tracks."),
    click.option("--min-confidence", type=float, show_default="0.6", help="Less sure points count as unseen."),
    click.option("--y-up", is_flag=True, help="The file's y grows upwards, as Blender's does."),
    click.option("--skip-columns", type=int, help="How many first columns of a text matrix are no data."),
    click.option("--empty-rows", type=click.Choice(EMPTY_ROWS), help="What those of a text matrix are."),
    click.option("--text-labels", is_flag=True, help="Keep labels as text, though most are numbers."),
    click.option("--max-bytes", default=MAX_BYTES, help="Refuse to load more than this."),
)
