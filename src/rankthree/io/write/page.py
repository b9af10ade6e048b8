"""One page that works offline, on which to turn each body and to look through its cameras."""

import base64
import html
import json
import string
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from typing import Any, BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ...scene.labels import runs_of
from ...scene.lens import Lens
from ...scene.model import LEAST_PIECE, PIECE, WHY_DROPPED, Model
from . import views
from .job import Job
from .upright import upright

SCRIPTS = "lens.js", "scene.js", "gestures.js", "charts.js", "page.js"
BLUE_TO_YELLOW = np.array([[90, 160, 255], [60, 210, 200], [140, 225, 100], [253, 231, 37]])  # all light, on black
ANOTHER_BODY = -1  # as a track's status
REASONS = WHY_DROPPED | {ANOTHER_BODY: "another body"}


def write(job: Job, file: BinaryIO) -> None:
    def text(name: str) -> str:
        return (resources.files(__package__) / "viewer" / name).read_text("utf-8")

    labels = {"frames": _as_text(job.model.frame_ids), "tracks": _as_text(job.model.track_ids)}
    content = json.dumps(labels | {"bodies": [_body(model, job) for model in job.bodies]}).replace("<", "\\u003c")
    parts = {"style": text("page.css"), "script": "\n".join(map(text, SCRIPTS)), "content": content}
    file.write(
        string.Template(text("page.html")).substitute(parts, title=html.escape(job.name)).encode(errors="replace")
    )


def _body(model: Model, job: Job) -> dict[str, Any]:
    is_elsewhere = np.any([body.used for body in job.bodies], axis=0) & ~model.used
    status = np.where(is_elsewhere, ANOTHER_BODY, model.track_status)
    dropped = np.flatnonzero(~model.used)
    dropped = dropped[np.argsort(-status[dropped], kind="stable")]
    series = {"turns": model.frame_turns, "residuals": model.frame_rms, "trackResiduals": model.track_rms}
    series["uncertainties"] = model.rotation_uncertainty
    gaps, lens_of_frame = runs_of(~model.placed), np.zeros(len(model.cameras), int)
    if model.lens_of_frame is not None:
        lens_of_frame = model.lens_of_frame
    has_pieces = any(other.startswith(PIECE) for other in model.others)
    colors = {
        "residual": views.residual_colors(model, BLUE_TO_YELLOW),
        "footage": None if model.colors is None else views.point_colors(model),
    }
    return {
        "shapes": [_shape(model)] if model.lens else [_shape(model), _shape(model.mirrored())],
        "floats": _each_packed(series, "<f4"),
        "colors": _each_packed(colors, "u1"),
        "residualRange": views.residual_range(model),
        "pictures": _pictures(model, job, lens_of_frame),
        "pictureOfFrame": lens_of_frame.tolist(),
        "summary": _summary(model, status),
        "notPlaced": gaps.tolist(),
        "pieces": gaps[np.diff(gaps)[:, 0] >= LEAST_PIECE].tolist() if has_pieces else [],
        "worst": int(np.nanargmax(model.frame_rms)),
        "used": np.flatnonzero(model.used).tolist(),
        "dropped": np.column_stack([dropped, status[dropped]]).tolist(),
        "reasons": {int(code): why for code, why in REASONS.items()},
    }


def _shape(model: Model) -> dict[str, Any]:
    """Whatever is in space: upright, about the scene's middle, and in units of its radius."""
    (middle, radius), axes, frusta = views.Bounds.of(model), upright(model), views.frusta(model)
    to_model = np.block([[radius * axes.T, middle[:, None]], [np.zeros(3), 1]])
    arrays = {
        "points": (model.points[model.used] - middle) @ axes.T / radius,
        "frusta": None if frusta is None else (frusta - middle) @ axes.T / radius,
        "cameras": model.cameras @ to_model,
    }
    return {"floats": _each_packed(arrays, "<f4"), "reach": views.reach(model) / radius}


def _pictures(model: Model, job: Job, lens_of_frame: Array) -> list[dict[str, Any]]:
    """For each lens, or for the one camera without any, its picture's box and its distortion."""
    if model.size is None:
        box = _guessed_box(model, job).ravel().tolist()
        return [{"box": box, "lens": lens and _lens(lens)} for lens in model.lenses or [None]]
    frames = dict(zip(lens_of_frame[model.placed].tolist(), np.flatnonzero(model.placed).tolist(), strict=True))
    return [
        {"box": views.picture_box(model, frames[number]).ravel().tolist(), "lens": lens and _lens(lens)}
        for number, lens in enumerate(model.lenses or [None])
    ]


def _guessed_box(model: Model, job: Job) -> Array:
    """It is widened to hold the observations."""
    pixels = np.vstack([views.picture_box(model), job.observations(model).xy])
    return np.array([pixels.min(axis=0), pixels.max(axis=0)])


def _lens(lens: Lens) -> dict[str, Any]:
    """`widest` is the radius, at a focal length of 1, beyond which the distortion would fold points back."""
    radii = np.tan(np.radians(np.arange(0, 89.9, 0.1)))
    rays = np.column_stack([radii, np.zeros_like(radii), np.ones_like(radii)])
    shown = replace(lens, focal=1.0, zoom=None).project(rays)[:, 0]
    is_unfolded = np.logical_and.accumulate(np.diff(shown) > 0)
    return {
        "model": lens.model or "pinhole",
        "focals": np.nan_to_num(np.atleast_1d(lens.focal)).tolist(),
        "center": lens.center,
        "aspect": lens.aspect,
        "skew": lens.skew,
        "coefficients": dict(zip(lens.coefficients, lens.distortion, strict=True)),
        "widest": radii[is_unfolded.sum()],
    }


def _summary(model: Model, status: Array) -> dict[str, str]:
    """The model's own does not know which tracks the other bodies use."""
    counts = {why: np.count_nonzero(status == code) for code, why in REASONS.items()}
    dropped = ", ".join(f"{count:,} with {why}" for why, count in counts.items() if count)
    return model.summary() | ({"dropped": dropped} if dropped else {})


def _each_packed(arrays: Mapping[str, Array | None], dtype: str) -> dict[str, str]:
    return {name: _packed(values, dtype) for name, values in arrays.items() if values is not None}


def _packed(values: Array, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def _as_text(labels: Array) -> list[str]:
    return labels.astype(str).tolist()
