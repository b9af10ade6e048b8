"""A reconstruction as a Plotly figure, for notebooks."""

import html
from typing import Any

import numpy as np

from ..._kernels.runtime.jit import Array
from ...extras import require
from ...scene.model import WHY_DROPPED, Model
from . import views

# These keep a large figure responsive: Plotly draws each circle as dozens of triangles.
ROUND_POINTS, POINTS_AT_FIRST = 3_000, 25_000

_SIDE = [0.70, 1.0]  # of the page's width, for the charts and the table


def figure(model: Model, title: str) -> Any:
    clouds = [model] if model.lens else [model, model.mirrored()]
    groups = [_in_space(cloud) for cloud in clouds]
    shown = [trace.get("visible", True) for trace in groups[0]]
    traces = groups[0] + [trace | {"visible": False} for group in groups[1:] for trace in group]
    traces = [{"showlegend": False} | trace for trace in traces + _by_frame(model)] + _dropped(model)
    layout = _layout(model, title) | {"updatemenus": [_mirror_switch(shown)] if groups[1:] else []}
    return require("plotly.graph_objects").Figure(traces, layout)


def _points(model: Model, chosen: Array) -> dict[str, Any]:
    count = int(model.used.sum())
    marker = {
        "color": model.track_rms[chosen].astype(np.float32),
        "coloraxis": "coloraxis",
        "size": float(np.clip(14 / count**0.2, 1.5, 5)),
        "symbol": "circle" if count <= ROUND_POINTS else "square",
    }
    hover = "track %{customdata}<br>%{marker.color:.3g} px<extra></extra>"
    look = {"mode": "markers", "name": "points", "marker": marker, "hovertemplate": hover}
    return look | {"customdata": _labels(model.track_ids[chosen])} | _xyz(model.points[chosen])


def _in_space(model: Model) -> list[dict[str, Any]]:
    used = np.flatnonzero(model.used)
    is_first = np.arange(len(used)) % -(-len(used) // POINTS_AT_FIRST) == 0
    traces = [_points(model, used[is_first])]
    if len(rest := used[~is_first]):
        switch = {"name": f"the other {len(rest):,} points", "visible": "legendonly", "showlegend": True}
        traces.append(_points(model, rest) | switch)
    if (path := views.camera_path(model)) is not None:
        line = {"color": views.ACCENT, "width": 5}
        on_hover = {"customdata": _labels(model.frame_ids), "hovertemplate": "frame %{customdata}<extra></extra>"}
        traces.append({"mode": "lines", "name": "camera path", "line": line, **on_hover, **_xyz(path)})
        first = {"text": ["first camera"], "marker": {"color": views.ACCENT, "size": 5}, "hoverinfo": "skip"}
        traces.append({"mode": "markers+text", "name": "first camera", **first, **_xyz(path[model.placed][:1])})
    return [trace | {"type": "scatter3d"} for trace in traces]


def _by_frame(model: Model) -> list[dict[str, Any]]:
    series = [("rotation", model.frame_turns, "°", "y"), ("residual", model.frame_rms, " px", "y2")]
    shared = {"type": "scatter", "mode": "lines", "x": views.frame_axis(model), "line": {"color": views.INK}}
    return [
        shared
        | {"name": name, "y": values, "yaxis": axis, "customdata": _labels(model.frame_ids)}
        | {"hovertemplate": f"frame %{{customdata}}<br>%{{y:.3g}}{unit}<extra></extra>"}
        for name, values, unit, axis in series
        if values is not None
    ]


def _dropped(model: Model) -> list[dict[str, Any]]:
    rows = np.flatnonzero(~model.used)
    rows = rows[np.argsort(-model.track_status[rows], kind="stable")]
    cells = [
        _as_text(model.track_ids[rows]),
        [WHY_DROPPED[status] for status in model.track_status[rows].tolist()],
        ["" if np.isnan(rms) else f"{rms:.3g}" for rms in model.track_rms[rows]],
    ]
    look = {"align": "left", "line": {"color": "#dde3ea"}, "height": 22}
    table = {
        "type": "table",
        "name": "dropped tracks",
        "domain": {"x": _SIDE, "y": [0, 0.30]},
        "columnwidth": [3, 4, 2],
        "header": look | {"values": ["track", "why", "px"], "fill": {"color": "#eef2f6"}},
        "cells": look | {"values": cells, "fill": {"color": "white"}},
    }
    return [table] if len(rows) else []


def _layout(model: Model, title: str) -> dict[str, Any]:
    low, high = views.residual_range(model)
    bar = {"title": {"text": "residual, px"}, "x": 0.58, "len": 0.3, "y": 0.02, "yanchor": "bottom", "thickness": 12}
    dropped = len(model.points) - int(model.used.sum())
    note = {"x": _SIDE[0], "y": 0.305, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    # As the first camera sees it, from a little above and to one side. Its y points down.
    eye = {"eye": {"x": 1.25, "y": -0.85, "z": -1.35}, "up": {"x": 0, "y": -1, "z": 0}}
    middle, reach = views.Bounds.of(model).middle * (1, 1, bool(model.lens)), 1.3 * views.reach(model)
    ranges = {f"{axis}axis": {"range": [at - reach, at + reach]} for axis, at in zip("xyz", middle, strict=True)}
    return {
        "template": "plotly_white",
        "title": {"text": _escape(title), "subtitle": {"text": _escape(views.caption(model))}, "x": 0.01},
        "margin": {"l": 10, "r": 20, "t": 90, "b": 15},
        "showlegend": True,
        "legend": {"x": 0, "y": 0, "itemsizing": "constant"},
        "scene": {"domain": {"x": [0, 0.63]}, "aspectmode": "cube", "dragmode": "orbit", "camera": eye} | ranges,
        "coloraxis": {"colorscale": views.COLOR_SCALE, "cmin": low, "cmax": high, "colorbar": bar},
        "xaxis": {"domain": _SIDE, "anchor": "y2", "title": {"text": "frame", "standoff": 4}},
        "yaxis": {"domain": [0.74, 1], "title": {"text": "rotation, degrees"}},
        "yaxis2": {"domain": [0.43, 0.69], "title": {"text": "residual, px"}, "rangemode": "tozero"},
        "annotations": [note | {"text": f"<b>Dropped tracks: {dropped:,}</b>", "showarrow": False}],
    }


def _mirror_switch(shown: list[Any]) -> dict[str, Any]:
    hidden, both = [False] * len(shown), [*range(2 * len(shown))]
    buttons = [
        {"label": label, "method": "restyle", "args": [{"visible": visible}, both]}
        for label, visible in [("as solved", shown + hidden), ("mirror image", hidden + shown)]
    ]
    return {"type": "buttons", "direction": "right", "buttons": buttons, "x": 0, "xanchor": "left", "y": 1}


def _xyz(points: Array) -> dict[str, Array]:
    return dict(zip("xyz", np.ascontiguousarray(points.T, np.float32), strict=True))


def _labels(labels: Array) -> Any:
    return labels if labels.dtype.kind in "iu" and np.abs(labels).max() < 2**31 else _as_text(labels)


def _as_text(labels: Array) -> list[str]:
    return [_escape(label) for label in labels.astype(str).tolist()]


def _escape(text: str) -> str:
    """Plotly would follow tags, and in a notebook typeset what lies between dollars."""
    return html.escape(text, quote=False).replace("$", "&#36;")
