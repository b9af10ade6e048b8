"""A summary picture, with a row for each body: its shape and cameras from two sides, and rotation and residual."""

from typing import Any, BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ...scene.labels import runs_of
from ...scene.model import Model
from . import views
from .job import Job
from .upright import upright

MOST_POINTS, FRUSTA = 20_000, 9
FRUSTUM_PATH = [1, 2, 3, 4, 1, 0, 2, 3, 0, 4]  # one line through all its edges


def write(job: Job, file: BinaryIO) -> None:
    figure = require("matplotlib.figure").Figure(figsize=(11, 4.4 * len(job.bodies)), layout="constrained")
    for row, model in zip(figure.subfigures(len(job.bodies), squeeze=False)[:, 0], job.bodies, strict=True):
        panels = row.subplot_mosaic([["front", "above", "turn"], ["front", "above", "rms"]])
        _draw_front(panels["front"], model)
        _draw_from_above(panels["above"], model)
        _draw_series(panels["turn"], model, model.frame_turns, "rotation, degrees")
        _draw_series(panels["rms"], model, model.frame_rms, "residual, px")
        worst = np.nanargmax(model.frame_rms)
        panels["rms"].plot(
            views.frame_axis(model)[worst], model.frame_rms[worst], "o", color=views.ACCENT, label="worst"
        )
        panels["rms"].set_xlabel("frame")
        panels["rms"].legend(frameon=False, loc="lower right", fontsize=8)
        row.suptitle(views.caption(model).replace("$", r"\$"), fontsize=10, wrap=True)
    figure.savefig(file, format="png", dpi=120, metadata={"Title": job.name})


def _draw_front(axes: Any, model: Model) -> None:
    """As the first camera sees it."""
    seen = (
        model.points[model.used] @ model.cameras[(first := model.placed.argmax()), :, :3].T + model.cameras[first, :, 3]
    )
    depths = seen[:, 2] if model.lens else model.points[model.used, 2]
    pixels = seen[:, :2] / np.where(seen[:, 2:] > 0, seen[:, 2:], np.nan) * (1, -1)
    _draw_points(
        axes, model, "from the first camera", pixels, depths, views.picture_box(model) * (1, -1) if model.lens else None
    )


def _draw_from_above(axes: Any, model: Model) -> None:
    right, down, away = upright(model)
    view, frusta = np.column_stack([right, away]), views.frusta(model)
    points = model.points[model.used]
    shown = np.percentile(points @ view, [2, 98], axis=0)
    if frusta is not None:
        shown = np.vstack([shown, (frusta[model.placed] @ view).reshape(-1, 2)])
        axes.plot(*(frusta[:, 0] @ view).T, color=views.ACCENT, marker="o", markevery=[model.placed.argmax()])
        axes.plot(*(frusta[views.some_frames(model, FRUSTA)][:, FRUSTUM_PATH] @ view).T, color=views.ACCENT, lw=0.6)
    _draw_points(
        axes, model, "from above" + ", with the cameras" * (frusta is not None), points @ view, points @ down, shown
    )


def _draw_points(axes: Any, model: Model, title: str, xy: Array, depths: Array, shown: Array | None) -> None:
    """The nearest last, within the bounds of what must be `shown`, or else of nearly all."""
    chosen = np.arange(0, len(xy), len(xy) // MOST_POINTS + 1)
    chosen = chosen[np.argsort(-depths[chosen])]
    axes.scatter(*xy[chosen].T, np.clip(20_000 / len(chosen), 1, 16), views.point_colors(model)[chosen] / 255, lw=0)
    shown = np.nanpercentile(xy, [0.5, 99.5], axis=0) if shown is None else shown
    middle, half = (shown.max(axis=0) + shown.min(axis=0)) / 2, 0.56 * np.ptp(shown, axis=0).max() or 1.0
    axes.set(xlim=middle[0] + [-half, half], ylim=middle[1] + [-half, half], aspect="equal")
    axes.set_title(title + f", {len(chosen):,} of the points" * (len(chosen) < len(xy)), fontsize=10)
    axes.set_axis_off()


def _draw_series(axes: Any, model: Model, values: Array | None, label: str) -> None:
    axes.set_visible(values is not None)
    if values is None:
        return
    frames = views.frame_axis(model)
    axes.plot(frames, values, color=views.INK)
    for count, (start, stop) in enumerate(runs_of(~model.placed)):
        axes.axvspan(frames[start], frames[stop - 1], color="0.85", label=None if count else "not placed")
    axes.set(ylabel=label, ylim=(0, 1.15 * np.nanmax(values) or None))
    axes.spines[["top", "right"]].set_visible(False)
