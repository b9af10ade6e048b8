"""Between a COLMAP model and our cameras, points and observations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ...bundle.given import Start
from ...scene.problem import ProblemData, Rows
from ...scene.tracks import Observations, Size
from .binary import IMAGE, KEYPOINT, NO_POINT, POINT, VIEW, SparseModel
from .cameras import HALF_PIXEL, Camera, models_for

DENSE_IDS = 8  # ids are looked up in a table if the largest is at most this many times the observations


def observations_of(model: SparseModel) -> Observations:
    """By image, in the order of its keypoints. A point may have two in one image."""
    # Rows of plain numbers are taken several times faster than records.
    tables = [own.view(np.int64).reshape(-1, 3) for own in model.keypoints]
    seen = [table.take(np.flatnonzero(table[:, 2] != NO_POINT), axis=0) for table in tables]
    rows = np.concatenate([np.empty((0, 3), np.int64), *seen])
    frame = np.arange(len(seen)).repeat([len(own) for own in seen])
    return Observations(frame, _rows_of(rows[:, 2], model.points["id"]), rows[:, :2].view(np.float64) - HALF_PIXEL)


def camera_ids(model: SparseModel) -> list[int]:
    """Of the cameras that some image has. They are a problem's lenses, in this order."""
    return sorted(set(model.images["camera"].tolist()))


def start_of(model: SparseModel) -> Start:
    from scipy.spatial.transform import Rotation

    if model.has_rigs:
        raise ValueError("it has a rig of several sensors, which rankthree cannot hold together")
    quaternions = model.images["quaternion"]
    if not len(quaternions):
        raise ValueError("it has no registered images")
    if not (is_pose := np.isfinite(quaternions).all(axis=1) & quaternions.any(axis=1)).all():
        raise ValueError(f"the rotation of {model.names[is_pose.argmin()]} is zero, or not finite")
    rotations = Rotation.from_quat(np.ascontiguousarray(quaternions), scalar_first=True).as_matrix()
    centers = -np.einsum("fji,fj->fi", rotations, model.images["translation"])
    ids = camera_ids(model)
    lenses = [model.cameras[number].lens() for number in ids]
    lens_of_frame = np.searchsorted(ids, model.images["camera"])
    return Start(*observations_of(model), rotations, centers, model.points["xyz"].copy(), lenses, lens_of_frame)


def rows_of(model: SparseModel, seen: Observations) -> Rows:
    """Labelled by the images' names and the points' ids. They have a size if all images have the same."""
    sizes = {model.cameras[number].size for number in camera_ids(model)}
    colors = model.points["color"].copy()
    return Rows.of(
        np.array(model.names),
        model.points["id"].copy(),
        seen,
        size=sizes.pop() if len(sizes) == 1 else None,
        colors=colors if colors.any() else None,
    )


def poses_of(rotations: Array, centers: Array) -> tuple[Array, Array]:
    """COLMAP's quaternions, with the scalar first, and its translations."""
    from scipy.spatial.transform import Rotation

    quaternions = Rotation.from_matrix(np.array(rotations)).as_quat(scalar_first=True)
    return quaternions, -np.einsum("fij,fj->fi", rotations, centers)


def updated(model: SparseModel, problem: ProblemData) -> SparseModel:
    """The model that `problem` was read from, with the problem's poses, points and lenses."""
    ids = camera_ids(model)
    cameras = dict(model.cameras)
    for number, lens in zip(ids, problem.lenses, strict=True):
        cameras[number] = Camera.of(lens, cameras[number].size, [cameras[number].model, *models_for(lens)])
    images = model.images.copy()
    images["quaternion"], images["translation"] = poses_of(problem.rotations, problem.centers)
    points = model.points.copy()
    points["xyz"] = problem.points
    points["error"] = mean_errors(problem.observations.track, problem.residuals(), len(points))
    return model._replace(cameras=cameras, images=images, points=points)


class Images(NamedTuple):
    """A frame's id is its row plus one."""

    rows: Array
    names: Sequence[str]
    rotations: Array
    centers: Array
    cameras: Array  # their ids


class Points(NamedTuple):
    """A point's id is its row plus one."""

    rows: Array
    positions: Array
    colors: Array
    errors: Array


def assemble(cameras: dict[int, Camera], images: Images, points: Points, seen: Observations) -> SparseModel:
    """A new model. `seen` may only refer to these images and points."""
    frame, track, xy = (column[np.argsort(seen.frame, kind="stable")] for column in seen)
    image_records = np.empty(len(images.rows), IMAGE)
    image_records["id"] = images.rows + 1
    image_records["quaternion"], image_records["translation"] = poses_of(images.rotations, images.centers)
    image_records["camera"] = images.cameras
    keypoints = np.empty(len(xy), KEYPOINT)
    keypoints["xy"] = xy + HALF_PIXEL
    keypoints["point"] = track + 1
    point_records = np.empty(len(points.rows), POINT)
    point_records["id"] = points.rows + 1
    point_records["xyz"] = points.positions
    point_records["color"] = points.colors
    point_records["error"] = points.errors
    point_records["views"] = np.bincount(points.rows.searchsorted(track), minlength=len(points.rows))
    views = np.empty(len(xy), VIEW)
    views["image"] = frame + 1
    views["keypoint"] = np.arange(len(xy)) - frame.searchsorted(frame)
    by_image = np.split(keypoints, frame.searchsorted(images.rows[1:]))
    by_point = views[np.argsort(track, kind="stable")]
    return SparseModel(cameras, image_records, list(images.names), by_image, point_records, by_point)


def new_model(problem: ProblemData) -> SparseModel:
    """Of the frames that have a pose, and the points that have a place."""
    tracks = problem.tracks
    sizes, shift = _pictures(problem)
    seen = problem.observations._replace(xy=problem.observations.xy + shift)
    lenses = [replace(lens, center=lens.center + shift) for lens in problem.lenses]
    cameras = {k + 1: Camera.of(lens, sizes[k], models_for(lens)) for k, lens in enumerate(lenses)}
    placed = np.flatnonzero(problem.placed)
    names = image_names(tracks.frame_ids[placed])
    images = Images(
        placed, names, problem.rotations[placed], problem.centers[placed], problem.lens_of_frame[placed] + 1
    )
    used = np.flatnonzero(problem.used)
    colors = np.zeros((len(used), 3)) if tracks.colors is None else tracks.colors[used]
    errors = mean_errors(problem.observations.track, problem.residuals(), len(problem.points))
    return assemble(cameras, images, Points(used, problem.points[used], colors, errors[used]), seen)


def _pictures(problem: ProblemData) -> tuple[list[Size], Array]:
    """The size of each lens's, and a shift for all pixels.

    Without a size, it is the least picture about the principal point that holds them. They are shifted only if that
    point cannot be a picture's middle, as BAL's (0, 0) cannot.
    """
    if problem.tracks.size is not None:
        by_frame = np.broadcast_to(problem.tracks.size, (len(problem.centers), 2))
        by_lens = np.tile(by_frame[0], (len(problem.lenses), 1))
        by_lens[problem.lens_of_frame[problem.placed]] = by_frame[problem.placed]
        return [(width, height) for width, height in by_lens.tolist()], np.zeros(2)
    center = np.median([lens.center for lens in problem.lenses], axis=0)
    reach = np.ceil(np.abs(problem.observations.xy - center).max(axis=0))
    shift = np.zeros(2) if (center > 0).all() else reach - center
    width, height = np.ceil(2 * np.maximum(reach, center) + 1).astype(int).tolist()
    return [(width, height)] * len(problem.lenses), shift


def image_names(labels: Array) -> list[str]:
    return [f"{label:06}.jpg" if isinstance(label, int) else str(label) for label in labels.tolist()]


def mean_errors(track: Array, residuals: Array, points: int) -> Array:
    """The mean length of each point's residuals, and 0 if it has none."""
    totals = np.bincount(track, np.linalg.norm(residuals, axis=1), points)
    return totals / np.maximum(np.bincount(track, minlength=points), 1)


def _rows_of(wanted: Array, ids: Array) -> Array:
    """The places of point ids among all, which ascend."""
    if not len(wanted):
        return np.empty(0, np.int64)
    if not len(ids):
        raise ValueError("it is damaged: its images see points, but it has none")
    ids = np.ascontiguousarray(ids)
    if ids[0] >= 0 and ids[-1] <= DENSE_IDS * len(wanted):
        table = np.zeros(ids[-1] + 1, np.int64)
        table[ids] = np.arange(len(ids))
        rows = table.take(wanted, mode="clip")
    else:
        rows = np.minimum(ids.searchsorted(wanted), len(ids) - 1)
    if not (is_found := ids.take(rows) == wanted).all():
        raise ValueError(f"it is damaged: an image sees point {wanted[is_found.argmin()]}, which it does not have")
    return rows
