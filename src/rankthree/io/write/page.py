"""One page that works offline, on which to turn each body and to look through its cameras."""

import base64
import html
import json
import string
from importlib import resources
from typing import Any, BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.labels import runs_of
from ...scene.model import WHY_DROPPED, Model
from . import views
from .job import Job

SCRIPTS = "scene.js", "charts.js", "page.js"


def write(job: Job, file: BinaryIO) -> None:
    def text(name: str) -> str:
        return (resources.files(__package__) / "viewer" / name).read_text("utf-8")

    labels = {"frames": _as_text(job.model.frame_ids), "tracks": _as_text(job.model.track_ids)}
    content = json.dumps(labels | {"bodies": [_body(model) for model in job.bodies]}).replace("<", "\\u003c")
    parts = {"style": text("page.css"), "script": "\n".join(map(text, SCRIPTS)), "content": content}
    file.write(
        string.Template(text("page.html")).substitute(parts, title=html.escape(job.name)).encode(errors="replace")
    )


def _body(model: Model) -> dict[str, Any]:
    """Whatever is in space comes upright, about the scene's middle, and in units of its radius."""
    (middle, radius), axes, frusta = views.Bounds.of(model), views.upright(model), views.frusta(model)
    to_model = np.block([[radius * axes.T, middle[:, None]], [np.zeros(3), 1]])
    dropped = np.flatnonzero(~model.used)
    dropped = dropped[np.argsort(-model.track_status[dropped], kind="stable")]
    arrays = {
        "points": (model.points[model.used] - middle) @ axes.T / radius,
        "frusta": None if frusta is None else (frusta - middle) @ axes.T / radius,
        "cameras": model.cameras @ to_model,
        "turns": model.frame_turns,
        "residuals": model.frame_rms,
        "trackResiduals": model.track_rms,
    }
    colors = {
        "residual": views.residual_colors(model),
        "footage": None if model.colors is None else views.point_colors(model),
    }
    return {
        "floats": {name: _packed(values, "<f4") for name, values in arrays.items() if values is not None},
        "colors": {name: _packed(values, "u1") for name, values in colors.items() if values is not None},
        "residualRange": views.residual_range(model),
        "reach": views.reach(model) / radius,
        "box": views.picture_box(model).ravel().tolist(),
        "aspect": model.lens.aspect if model.lens else 1,
        "hasPerspective": model.lens is not None,
        "summary": model.summary(),
        "notPlaced": runs_of(~model.placed).tolist(),
        "worst": int(np.nanargmax(model.frame_rms)),
        "used": np.flatnonzero(model.used).tolist(),
        "dropped": np.column_stack([dropped, model.track_status[dropped]]).tolist(),
        "reasons": {int(status): why for status, why in WHY_DROPPED.items()},
    }


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _as_text(labels: Array) -> list[str]:
    return labels.astype(str).tolist()
