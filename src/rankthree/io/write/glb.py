"""Coloured points and an animated camera as binary glTF, which has y upwards and cameras that look along −z."""

import json
import struct
from typing import Any, BinaryIO

import numpy as np

from ..._kernels.runtime.jit import Array
from ...linalg.similarity import Similarity
from ...scene.model import Model
from . import views
from .job import Job
from .world import Z_UP, to_world

FLIP = np.array([1, -1, -1])  # between its camera's axes and ours
TO_Y_UP = Similarity(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), 1.0, np.zeros(3))  # which Blender undoes
RATE = 24  # frames a second, where the times are not known: Blender's default
FLOAT, POINTS = 5126, 0
POINTER = "KHR_animation_pointer"


class _Buffer:
    def __init__(self) -> None:
        self.content = bytearray()
        self.views: list[dict[str, Any]] = []
        self.accessors: list[dict[str, Any]] = []

    def add(self, values: Array) -> int:
        """Gives the accessor's number."""
        rows = values.astype("<f4").reshape(len(values), -1)
        kind, bounds = (
            f"VEC{rows.shape[1]}".replace("VEC1", "SCALAR"),
            {"min": rows.min(0).tolist(), "max": rows.max(0).tolist()},
        )
        self.accessors.append(
            {"bufferView": len(self.views), "componentType": FLOAT, "count": len(rows), "type": kind} | bounds
        )
        self.views.append({"buffer": 0, "byteOffset": len(self.content), "byteLength": rows.nbytes})
        self.content += rows.tobytes()
        return len(self.accessors) - 1


def check(model: Model, target: str) -> None:
    if model.rotations is None:
        raise ValueError(f"{target} cannot hold affine cameras, which have no rotations. Save the points as .ply")


def write(job: Job, file: BinaryIO) -> None:
    model, buffer = job.model.moved(to_world(job.model, Z_UP)).moved(TO_Y_UP), _Buffer()
    colors = views.point_colors(model) / 255
    linear = np.where(colors > 0.04045, ((colors + 0.055) / 1.055) ** 2.4, colors / 12.92)  # from sRGB
    attributes = {"POSITION": buffer.add(model.points[model.used]), "COLOR_0": buffer.add(linear)}
    poses = _poses(model)
    camera, zoom = _camera(model)
    times = buffer.add(_times(model))
    targets = [({"node": 1, "path": path}, values) for path, values in poses.items()]
    targets += [
        ({"path": "pointer", "extensions": {POINTER: {"pointer": f"/cameras/0/{at}"}}}, v) for at, v in zoom.items()
    ]
    animation = {
        "samplers": [{"input": times, "output": buffer.add(values)} for _, values in targets],
        "channels": [{"sampler": k, "target": target} for k, (target, _) in enumerate(targets)],
    }
    first = {path: values[0].tolist() for path, values in poses.items()}
    content = {
        "asset": {"version": "2.0", "generator": "rankthree"},
        "scene": 0,
        "scenes": [{"name": job.name, "nodes": [0, 1]}],
        "nodes": [{"name": "points", "mesh": 0}, {"name": "camera", "camera": 0} | first],
        "meshes": [{"primitives": [{"attributes": attributes, "mode": POINTS}]}],
        "cameras": [camera | {"extras": model.summary()}],
        "animations": [animation],
        "buffers": [{"byteLength": len(buffer.content)}],
        "bufferViews": buffer.views,
        "accessors": buffer.accessors,
    } | ({"extensionsUsed": [POINTER]} if zoom else {})
    text = json.dumps(content).encode()
    text += b" " * (-len(text) % 4)
    chunks = (
        struct.pack("<I4s", len(text), b"JSON")
        + text
        + struct.pack("<I4s", len(buffer.content), b"BIN")
        + buffer.content
    )
    file.write(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)


def _times(model: Model) -> Array:
    """In seconds from the model's first frame."""
    if model.times is not None and (np.diff(model.times) > 0).all():
        times = model.times
    elif model.frame_ids.dtype.kind in "iu" and (np.diff(model.frame_ids) > 0).all():
        times = model.frame_ids / RATE
    else:
        times = np.arange(len(model.frame_ids)) / RATE
    return (times - times[0])[model.placed]


def _poses(model: Model) -> dict[str, Array]:
    """A camera without perspective stands outside the scene, on the line through the middle of its picture."""
    from scipy.spatial.transform import Rotation

    assert model.rotations is not None
    rotations, cameras = model.rotations[model.placed], model.cameras[model.placed]
    if model.centers is None:
        middle = views.Bounds.of(model).middle
        pixels = views.picture_box(model).mean(axis=0) - cameras[:, :2] @ [*middle, 1]
        offsets = np.einsum("fi,fij->fj", pixels / np.linalg.norm(cameras[:, :2, :3], axis=2), rotations[:, :2])
        centers = middle + offsets - views.reach(model) * rotations[:, 2]
    else:
        centers = model.centers[model.placed]
    turns = Rotation.from_matrix(rotations.mT * FLIP).as_quat()
    turns[1:] *= np.where((turns[1:] * turns[:-1]).sum(axis=1) < 0, -1, 1).cumprod()[:, None]  # the short way round
    return {"translation": centers, "rotation": turns}


def _camera(model: Model) -> tuple[dict[str, Any], dict[str, Array]]:
    """And those of its numbers that change from frame to frame, by their path."""
    width, height = np.ptp(views.picture_box(model), axis=0)
    depths = {"znear": views.reach(model) / 500, "zfar": 200 * views.reach(model)}
    if model.lens:
        focal = views.matrices_of(model)[model.placed, 1, 1]
        heights = model.size[model.placed, 1] if np.ndim(model.size) == 2 else height
        kind, fixed = "perspective", {"aspectRatio": width * model.lens.aspect / height}
        series = {"yfov": 2 * np.arctan(heights / 2 / focal)}
    else:
        halves = np.array([width, height]) / 2 / np.linalg.norm(model.cameras[model.placed, :2, :3], axis=2)
        kind, fixed, series = "orthographic", {}, {"xmag": halves[:, 0], "ymag": halves[:, 1]}
    first = {name: float(values[0]) for name, values in series.items()}
    changing = {f"{kind}/{name}": values for name, values in series.items() if np.ptp(values) > 1e-9 * values[0]}
    return {"type": kind, kind: depths | fixed | first}, changing
