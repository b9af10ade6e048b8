"""A reconstruction as a Plotly figure, and as one page that works offline."""

import html
from typing import Any, BinaryIO

import numpy as np

from ..._kernels.jit import Array
from ...extras import require
from ...factorization.reconstruction import WHY_DROPPED, Reconstruction
from . import views

_PAGE = """<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title></head>
<body style="margin: 0; height: 100vh; min-height: 640px; min-width: 900px">{figure}</body>
</html>
"""
_SIDE = [0.70, 1.0]  # of the page's width, for the charts and the table


def write(model: Reconstruction, file: BinaryIO, name: str) -> None:
    options = {"displaylogo": False, "responsive": True, "modeBarButtonsToRemove": ["sendChartToCloud"]}
    content = figure(model, name).to_html(config=options, include_plotlyjs=True, full_html=False, div_id="model")
    file.write(_PAGE.format(title=html.escape(name), figure=content).encode(errors="replace"))


def figure(model: Reconstruction, title: str) -> Any:
    clouds = [model] if model.model == "pinhole" else [model, model.mirrored()]
    groups = [_in_space(cloud, visible=cloud is model) for cloud in clouds]
    traces = [trace for group in groups for trace in group] + _by_frame(model) + _dropped(model)
    return require("plotly.graph_objects").Figure(traces, _layout(model, title, len(groups[0]), len(groups)))


def _in_space(model: Reconstruction, visible: bool) -> list[dict[str, Any]]:
    used = model.used
    points = {
        "mode": "markers",
        "name": "points",
        "marker": {
            "color": model.track_rms[used].astype(np.float32),
            "coloraxis": "coloraxis",
            "size": float(np.clip(14 / used.sum() ** 0.2, 1.5, 5)),
        },
        "customdata": _labels(model.track_ids[used]),
        "hovertemplate": "track %{customdata}<br>%{marker.color:.3g} px<extra></extra>",
    }
    traces = [points | _xyz(model.points[used])]
    if (path := views.camera_path(model)) is not None:
        line = {"color": views.ACCENT, "width": 5}
        on_hover = {"customdata": _labels(model.frame_ids), "hovertemplate": "frame %{customdata}<extra></extra>"}
        traces.append({"mode": "lines", "name": "camera path", "line": line, **on_hover, **_xyz(path)})
        first = {"text": ["first camera"], "marker": {"color": views.ACCENT, "size": 5}, "hoverinfo": "skip"}
        traces.append({"mode": "markers+text", "name": "first camera", **first, **_xyz(path[:1])})
    return [trace | {"type": "scatter3d", "visible": visible} for trace in traces]


def _by_frame(model: Reconstruction) -> list[dict[str, Any]]:
    series = [("rotation", model.frame_turns, "°", "y"), ("residual", model.frame_rms, " px", "y2")]
    shared = {"type": "scatter", "mode": "lines", "x": views.frame_axis(model), "line": {"color": views.INK}}
    return [
        shared
        | {"name": name, "y": values, "yaxis": axis, "customdata": _labels(model.frame_ids)}
        | {"hovertemplate": f"frame %{{customdata}}<br>%{{y:.3g}}{unit}<extra></extra>"}
        for name, values, unit, axis in series
        if values is not None
    ]


def _dropped(model: Reconstruction) -> list[dict[str, Any]]:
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


def _layout(model: Reconstruction, title: str, traces_each: int, twins: int) -> dict[str, Any]:
    low, high = views.residual_range(model)
    bar = {"title": {"text": "residual, px"}, "x": 0.58, "len": 0.3, "y": 0.02, "yanchor": "bottom", "thickness": 12}
    dropped = len(model.points) - int(model.used.sum())
    note = {"x": _SIDE[0], "y": 0.305, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    # As the first camera sees it, from a little above and to one side. Its y points down.
    eye = {"eye": {"x": 1.25, "y": -0.85, "z": -1.35}, "up": {"x": 0, "y": -1, "z": 0}}
    return {
        "template": "plotly_white",
        "title": {"text": _escape(title), "subtitle": {"text": views.caption(model)}, "x": 0.01},
        "margin": {"l": 10, "r": 20, "t": 90, "b": 15},
        "showlegend": False,
        "scene": {"domain": {"x": [0, 0.63]}, "aspectmode": "data", "dragmode": "orbit", "camera": eye},
        "coloraxis": {"colorscale": views.COLOR_SCALE, "cmin": low, "cmax": high, "colorbar": bar},
        "xaxis": {"domain": _SIDE, "anchor": "y2", "title": {"text": "frame", "standoff": 4}},
        "yaxis": {"domain": [0.74, 1], "title": {"text": "rotation, degrees"}},
        "yaxis2": {"domain": [0.43, 0.69], "title": {"text": "residual, px"}, "rangemode": "tozero"},
        "annotations": [note | {"text": f"<b>Dropped tracks: {dropped:,}</b>", "showarrow": False}],
        "updatemenus": [_mirror_switch(traces_each)] if twins == 2 else [],
    }


def _mirror_switch(count: int) -> dict[str, Any]:
    buttons = [
        {
            "label": label,
            "method": "restyle",
            "args": [{"visible": [not twin] * count + [twin] * count}, [*range(2 * count)]],
        }
        for label, twin in [("as solved", False), ("mirror image", True)]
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
