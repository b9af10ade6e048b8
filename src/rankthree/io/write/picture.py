"""A summary picture: the shape from two sides, and rotation and residual by frame."""

from typing import Any, BinaryIO

import numpy as np

from ...extras import require
from ...scene.model import Model
from . import views

MOST_POINTS = 20_000


def write(model: Model, file: BinaryIO, name: str) -> None:
    figure = require("matplotlib.figure").Figure(figsize=(11, 4.4), layout="constrained")
    panels = figure.subplot_mosaic([["front", "above", "turn"], ["front", "above", "rms"]])
    _draw_points(panels["front"], model, "from the first camera", np.diag([1, -1, 1]))
    dots = _draw_points(panels["above"], model, "from above", np.eye(3)[[0, 2, 1]])
    figure.colorbar(dots, ax=panels["above"], label="residual, px", shrink=0.6)
    if (path := views.camera_path(model)) is not None:
        panels["above"].plot(
            path[:, 0], path[:, 2], color=views.ACCENT, marker="o", markevery=[model.placed.argmax()], label="camera"
        )
        panels["above"].legend(frameon=False, loc="lower left")
    series = [("turn", model.frame_turns, "rotation, degrees"), ("rms", model.frame_rms, "residual, px")]
    for panel, values, label in series:
        panels[panel].set_visible(values is not None)
        if values is not None:
            panels[panel].plot(views.frame_axis(model), values, color=views.INK)
            panels[panel].set(ylabel=label, ylim=(0, 1.1 * np.nanmax(values) or None))
            panels[panel].spines[["top", "right"]].set_visible(False)
    panels["rms"].set_xlabel("frame")
    figure.suptitle(views.caption(model), fontsize=10, wrap=True)
    figure.savefig(file, format="png", dpi=120, metadata={"Title": name})


def _draw_points(axes: Any, model: Model, title: str, view: Any) -> Any:
    """`view` gives right, up and away."""
    chosen = np.flatnonzero(model.used)[:: model.used.sum() // MOST_POINTS + 1]
    chosen = chosen[np.argsort(-model.points[chosen] @ view[2])]  # the nearest are drawn last
    (right, up, _), (low, high) = view @ model.points[chosen].T, views.residual_range(model)
    axes.set_title(title, fontsize=10)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()
    size = np.clip(20_000 / len(chosen), 1, 16)
    return axes.scatter(right, up, size, model.track_rms[chosen], cmap=views.COLOR_SCALE, vmin=low, vmax=high, lw=0)
