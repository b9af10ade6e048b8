"""A COLMAP model as arrays, and its binary files. NumPy reads those ten times faster than pycolmap gives the items."""

import struct
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._kernels.runtime.jit import Array
from ...extras import require
from .cameras import MODELS, Camera

FILES = "images.bin", "images.txt", "points3D.bin", "points3D.txt", "cameras.bin", "cameras.txt"
NO_POINT = -1

_POSE = [("quaternion", "<f8", 4), ("translation", "<f8", 3)]  # world to camera, with the scalar first
IMAGE = np.dtype([("id", "<u4"), *_POSE, ("camera", "<u4")])
KEYPOINT = np.dtype([("xy", "<f8", 2), ("point", "<i8")])
POINT = np.dtype([("id", "<i8"), ("xyz", "<f8", 3), ("color", "u1", 3), ("error", "<f8"), ("views", "<u8")])
VIEW = np.dtype([("image", "<u4"), ("keypoint", "<u4")])
# Of a rig with one camera. Those of several are longer.
FRAME = np.dtype([("id", "<u4"), ("rig", "<u4"), *_POSE, ("count", "<u4"), ("sensor", "<u4", 2), ("image", "<u8")])
_RIG_BYTES = 16

_COUNT = struct.Struct("<Q")
_CAMERA = struct.Struct("<IiQQ")

Part = TypeVar("Part")


class SparseModel(NamedTuple):
    """Images and points ascend by id."""

    cameras: dict[int, Camera]
    images: Array  # of IMAGE
    names: list[str]
    keypoints: list[Array]  # of KEYPOINT, for each image
    points: Array  # of POINT
    views: Array  # of VIEW: those of each point in turn
    rigs: bytes | None = None  # the files, which COLMAP writes from version 3.12 on
    frames: bytes | None = None

    @property
    def has_rigs(self) -> bool:
        """Of more than one sensor."""
        return self.rigs is not None and len(self.rigs) > _COUNT.size + _RIG_BYTES * _COUNT.unpack_from(self.rigs)[0]


def model_folder(path: Path) -> Path | None:
    """From the model's folder, one of its files, or the project's folder."""
    folders = [path, path / "0", path / "sparse", path / "sparse" / "0"]
    if not path.is_dir():
        folders = [path.parent] if path.name in FILES else []
    return next((folder for folder in folders if any((folder / name).is_file() for name in FILES[2:4])), None)


def read_model(folder: Path) -> SparseModel:
    """Text is converted by pycolmap."""
    if (folder / "points3D.bin").is_file():
        return read_binary(folder)
    try:
        model = require("pycolmap").Reconstruction(str(folder))
    except (RuntimeError, IndexError, MemoryError) as error:
        raise ValueError(f"COLMAP finds it damaged: {error}") from None
    return from_pycolmap(model)


def from_pycolmap(reconstruction: Any) -> SparseModel:
    with tempfile.TemporaryDirectory() as folder:
        reconstruction.write_binary(folder)
        return read_binary(Path(folder))


def read_binary(folder: Path) -> SparseModel:
    cameras = _parse(folder / "cameras.bin", _cameras)
    images, names, keypoints = _parse(folder / "images.bin", _images)
    points, views = _parse(folder / "points3D.bin", _points)
    model = SparseModel(cameras, images, names, keypoints, points, views)
    if (folder / "rigs.bin").is_file() and (folder / "frames.bin").is_file():
        rigs = _parse(folder / "rigs.bin", partial(_whole, _RIG_BYTES))
        frames = _parse(folder / "frames.bin", partial(_whole, FRAME.itemsize))
        model = model._replace(rigs=rigs, frames=frames)
    if unknown := set(images["camera"].tolist()) - set(cameras):
        raise ValueError(f"it is damaged: an image has camera {min(unknown)}, which is not in cameras.bin")
    return model


def write_binary(model: SparseModel, folder: Path) -> None:
    cameras = [
        _CAMERA.pack(number, MODELS.index(camera.model), *camera.size) + np.array(camera.numbers, "<f8").tobytes()
        for number, camera in model.cameras.items()
    ]
    images = [
        image.tobytes() + _encoded(name) + _COUNT.pack(len(keypoints)) + keypoints.tobytes()
        for image, name, keypoints in zip(model.images, model.names, model.keypoints, strict=True)
    ]
    is_head = _is_head(model.points["views"])
    points = np.empty(len(is_head), np.uint8)
    points[is_head] = model.points.view(np.uint8)
    points[~is_head] = model.views.view(np.uint8)
    (folder / "cameras.bin").write_bytes(_COUNT.pack(len(cameras)) + b"".join(cameras))
    (folder / "images.bin").write_bytes(_COUNT.pack(len(images)) + b"".join(images))
    (folder / "points3D.bin").write_bytes(_COUNT.pack(len(model.points)) + points.tobytes())
    if model.rigs is not None and model.frames is not None:
        (folder / "rigs.bin").write_bytes(model.rigs)
        (folder / "frames.bin").write_bytes(_frames_at(model.frames, model.images))


def _parse(path: Path, parser: Callable[[bytes], Part]) -> Part:
    if not path.is_file():
        raise ValueError(f"it is damaged: it lacks {path.name}")
    try:
        return parser(path.read_bytes())
    except (struct.error, ValueError, OverflowError) as error:
        raise ValueError(f"{path.name} is damaged or cut short: {error}") from None


def _whole(least_record: int, content: bytes) -> bytes:
    if len(content) < _COUNT.size + least_record * _COUNT.unpack_from(content)[0]:
        raise ValueError("it has fewer records than it says")
    return content


def _cameras(content: bytes) -> dict[int, Camera]:
    cameras = {}
    at = _COUNT.size
    for _ in range(_COUNT.unpack_from(content)[0]):
        number, kind, width, height = _CAMERA.unpack_from(content, at)
        if not 0 <= kind < len(MODELS):
            raise ValueError(f"camera {number} has the unknown model {kind}")
        numbers = struct.unpack_from(f"<{MODELS[kind].numbers}d", content, at + _CAMERA.size)
        cameras[number] = Camera(MODELS[kind], (width, height), numbers)
        at += _CAMERA.size + 8 * len(numbers)
    return cameras


def _images(content: bytes) -> tuple[Array, list[str], list[Array]]:
    heads, names, keypoints = [], [], []
    at = _COUNT.size
    for _ in range(_COUNT.unpack_from(content)[0]):
        end = content.index(b"\0", at + IMAGE.itemsize)
        heads.append(content[at : at + IMAGE.itemsize])
        names.append(content[at + IMAGE.itemsize : end].decode(errors="surrogateescape"))
        (count,) = _COUNT.unpack_from(content, end + 1)
        at = end + 1 + _COUNT.size
        keypoints.append(np.frombuffer(content, KEYPOINT, count, at))
        at += count * KEYPOINT.itemsize
    images = np.frombuffer(b"".join(heads), IMAGE)
    order = np.argsort(images["id"]).tolist()
    return images[order], [names[row] for row in order], [keypoints[row] for row in order]


def _points(content: bytes) -> tuple[Array, Array]:
    count_at = _COUNT.unpack_from
    starts = []
    at = _COUNT.size
    head, last_field, view = POINT.itemsize, POINT.itemsize - _COUNT.size, VIEW.itemsize
    for _ in range(count_at(content)[0]):
        starts.append(at)
        at += head + view * count_at(content, at + last_field)[0]
    if at > len(content):
        raise ValueError("its last point is not whole")
    if not starts:
        return np.empty(0, POINT), np.empty(0, VIEW)
    raw = np.frombuffer(content, np.uint8)
    heads = np.array(starts)
    points = sliding_window_view(raw, head)[heads].view(POINT)[:, 0]
    if (np.diff(points["id"]) < 0).any():
        order = np.argsort(points["id"])
        points, heads = points[order], heads[order]
    counts = points["views"].astype(np.int64)
    before = counts.cumsum() - counts
    places = (heads + head - view * before).repeat(counts) + view * np.arange(counts.sum())
    at_every_byte = np.ndarray(len(content) - view + 1, np.uint64, content, strides=1)
    return points, at_every_byte[places].view(VIEW)


def _is_head(views: Array) -> Array:
    """For each byte of the points' records, whether it comes before that point's views."""
    lengths = np.column_stack([np.full(len(views), POINT.itemsize), VIEW.itemsize * views.astype(np.int64)])
    return np.tile([True, False], len(views)).repeat(lengths.ravel())


def _encoded(name: str) -> bytes:
    return name.replace("\0", "").encode(errors="surrogateescape") + b"\0"


def _frames_at(content: bytes, images: Array) -> bytes:
    """COLMAP takes the poses from this file, where there is one."""
    frames = np.frombuffer(content, FRAME, offset=_COUNT.size).copy()
    _, own, rows = np.intersect1d(frames["image"], images["id"], return_indices=True)
    frames["quaternion"][own] = images["quaternion"][rows]
    frames["translation"][own] = images["translation"][rows]
    return content[: _COUNT.size] + frames.tobytes()
