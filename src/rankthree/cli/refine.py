"""The command that refines a COLMAP model or a BAL file."""

import json
from pathlib import Path
from typing import Any

import click

from ..io import problems
from ..io.colmap.binary import model_folder
from ..pipeline.bundle_adjust import LENS_NUMBERS, LOSSES, bundle_adjust
from ..pipeline.problem import Problem
from . import results
from .progress import showing_progress


def _as_names(_: Any, __: Any, text: str) -> list[str]:
    names = [] if text == "none" else [name.strip() for name in text.split(",")]
    if not set(names) <= set(LENS_NUMBERS):
        raise ValueError(f"--free takes none, or some of {','.join(LENS_NUMBERS)}, not {text!r}")
    return names


@click.command()
@click.argument("source", metavar="MODEL", type=Path)
@click.option("--output", "-o", type=Path, help="The folder or the file to write.")
@click.option("--format", "output_format", type=click.Choice(problems.FORMATS), help="By default, that of MODEL.")
@click.option("--free", default="focal,distortion", callback=_as_names, help="What may change in a lens, or none.")
@click.option("--loss", type=click.Choice(LOSSES), help="Discount large residuals.")
@click.option("--loss-scale", default=1.0, help="The length in pixels from which on the loss discounts them.")
@click.option("--tolerance", default=1e-5, help="Stop when a step lowers the cost by less than this share.")
@click.option("--max-iterations", default=100, help="The most steps to try.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def refine(source: Path, output: Path | None, output_format: str | None, as_json: bool, **settings: Any) -> None:
    """Refine MODEL by bundle adjustment: a COLMAP model's folder, or a file of Bundle Adjustment in the Large."""
    if output:
        results.check_apart(output, [source, model_folder(source)])
    with showing_progress() as report:
        report("reading", 0.0)
        problem = Problem.read(source)
        if output:
            problems.checked_format(output, output_format, problem._origin)
        fit = bundle_adjust(problem, progress=report, **settings)
    if output:
        fit.problem.save(output, output_format)
    counts = {
        "frames": len(problem.centers),
        "points": len(problem.points),
        "observations": len(problem.observations.xy),
        "lenses": len(problem.lenses),
    }
    behind = int(fit.behind.sum())
    if as_json:
        outcome = {"iterations": fit.iterations, "stop": fit.stop.name.lower(), "behind": behind}
        print(json.dumps(counts | {"initial_rms": problem.rms, "rms": fit.rms} | outcome))
        return
    lines = {name: f"{count:,}" for name, count in counts.items()}
    lines["rms"] = f"{fit.rms:.4g} px, from {problem.rms:.4g}"
    lines["iterations"] = f"{fit.iterations}, and {fit.stop.reason}"
    if behind:
        lines["behind a camera"] = f"{behind:,} of the points"
    results.print_lines(lines, [output] if output else [])
