"""Scores as Markdown. A row is a data set, our score, and the peer's or `None`."""

import math
import textwrap
from pathlib import Path

from ..cases.datasets import FOOTAGE
from ..table import against, header, line

LEAST_STAGE = 0.05  # of the time, for a stage to be listed

DETAILS = header("Data", "Placed", "Rotation", "Path", "Focal length", "Seconds", "By stage", "Peer")
FOOTAGE_HEADER = header("Footage", "Frames placed", "COLMAP's", "Error", "COLMAP's", "Seconds", "COLMAP's")
PROBLEM_HEADER = header("Problem", "RMS, px", "Ceres'", "Milliseconds", "Ceres'", "Times faster")


def details(dataset, ours, peer):
    """Each error has, in brackets, its ratio to the uncertainty that the model reports."""

    def error(name, form):
        return (form + " ({:.1f}σ)").format(*ours.errors[name]) if name in ours.errors else ""

    stages = [
        f"{name} {against(seconds)}" for name, seconds in ours.stages.items() if seconds > LEAST_STAGE * ours.seconds
    ]
    return line(
        dataset.name,
        f"refused: {textwrap.shorten(ours.refusal, 70, placeholder='…')}" if ours.refusal else _placed(ours),
        error("rotation", "{:.3f}°") or _degrees(ours),
        error("path", "{:.2%}"),
        error("focal", "{:.2%}"),
        against(ours.seconds),
        ", ".join(stages),
        f"{peer.solver}: {_placed(peer)}, {_degrees(peer) or 'not scored'}, {against(peer.seconds)} s" if peer else "",
    )


def footage(dataset, ours, peer):
    cells = [_placed, _degrees, lambda score: _rounded(score.seconds)]
    return line(_title(dataset), *(cell(score) if score else "" for cell in cells for score in (ours, peer)))


def problem(dataset, ours, peer):
    cells = [lambda score: f"{score.error:.3f}", lambda score: _rounded(1e3 * score.seconds)]
    figures = (cell(score) if score else "" for cell in cells for score in (ours, peer))
    return line(
        f"{_title(dataset)}, {ours.frames:,} pictures", *figures, _rounded(peer.seconds / ours.seconds) if peer else ""
    )


def _title(dataset):
    name = Path(dataset.name).stem.replace("_", " ")
    if dataset.kind == FOOTAGE:
        return f"{name}, {'pictures' if dataset.path.is_dir() else 'video'}"
    return f"{name}, {'a COLMAP model' if dataset.path.is_dir() else 'a BAL file'}"


def _placed(score):
    return "refused" if score.refusal else f"{score.placed:,} of {score.frames:,}"


def _degrees(score):
    return "" if math.isnan(score.error) else f"{score.error:.2f}°"


def _rounded(value):
    return against(float(f"{value:.2g}"))
