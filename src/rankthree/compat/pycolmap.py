"""`bundle_adjustment` as in pycolmap."""

from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from ..bundle.given import Adjusted, Settings, Start, adjust_given
from ..extras import require
from ..io.colmap import convert
from ..io.colmap.binary import SparseModel, from_pycolmap
from ..io.colmap.cameras import Camera
from ..pipeline.bundle_adjust import numbers_of
from ..scene.lens import Lens
from ._calls import DROP_INS

__all__ = ["bundle_adjustment"]

ADJUSTMENT = DROP_INS["pycolmap.bundle_adjustment"]

LOSSES = {"TRIVIAL": None, "HUBER": "huber", "SOFT_L1": "soft_l1", "CAUCHY": "cauchy"}
FLAGS = {"focal": "refine_focal_length", "center": "refine_principal_point", "distortion": "refine_extra_params"}
TOLERANCE = 1e-6  # of the cost. COLMAP's own is 0, and it goes on until the gradient is small
NO_TIME_LIMIT = 1e9  # seconds, as Ceres has by default
LEAST_BASELINE = 1e-9  # between the two images that hold the gauge, as in COLMAP
MOST_RESCALING = 2.0


def bundle_adjustment(reconstruction: Any, options: Any = None, cancellation_token: Any = None) -> None:
    """Refine a reconstruction's poses, points and cameras in place, as `pycolmap.bundle_adjustment` does.

    Like the original, it first deletes the observations of points behind their camera, holds the first image and one
    coordinate of the second, and updates the points' errors. It logs nothing.

    Args:
        reconstruction: A `pycolmap.Reconstruction`.
        options: `pycolmap.BundleAdjustmentOptions`.
        cancellation_token: With one, the call goes to the original.

    Examples:
        >>> import pycolmap
        >>> from rankthree import synthetic
        >>> from rankthree.compat.pycolmap import bundle_adjustment
        >>> synthetic.photographs(12, in_view=60).problem().save("model")
        >>> reconstruction = pycolmap.Reconstruction("model")
        >>> bundle_adjustment(reconstruction)
        >>> reconstruction.compute_mean_reprojection_error() < 0.7
        True
    """
    pycolmap = require("pycolmap")
    if options is None:
        options = pycolmap.BundleAdjustmentOptions()
    if cancellation_token is not None:
        ADJUSTMENT.hand_over()(reconstruction, options, cancellation_token)
    elif _is_covered(reconstruction, options) and _adjust(reconstruction, options):
        ADJUSTMENT.kernels += 1
    else:
        ADJUSTMENT.hand_over()(reconstruction, options)


def _is_covered(reconstruction: Any, options: Any) -> bool:
    pycolmap = require("pycolmap")
    if not isinstance(reconstruction, pycolmap.Reconstruction) or reconstruction.num_reg_images() < 2:
        return False
    # Before version 4, the options have another layout.
    if not isinstance(options, pycolmap.BundleAdjustmentOptions) or not hasattr(options, "ceres"):
        return False
    ceres = options.ceres
    return (
        options.backend.name == "CERES"
        and not options.constant_rig_from_world_rotation
        and not ceres.use_gpu
        and ceres.loss_function_type.name in LOSSES
        and ceres.loss_function_scale > 0
        and ceres.solver_options.max_num_iterations > 0
        and ceres.solver_options.max_solver_time_in_seconds >= NO_TIME_LIMIT
    )


def _adjust(reconstruction: Any, options: Any) -> bool:
    """Whether it could. If not, it has done nothing that the original would not do first."""
    require("pycolmap").ObservationManager(reconstruction).filter_observations_with_negative_depth()
    try:
        model = from_pycolmap(reconstruction)
        start = _with_long_tracks(convert.start_of(model), options.min_track_length)
    except (ValueError, OSError):  # a rig, another kind of camera, or no room for the temporary files
        return False
    cameras = {number: model.cameras[number] for number in convert.camera_ids(model)}
    if options.refine_extra_params and any(camera.model.further_numbers for camera in cameras.values()):
        return False
    if not len(start.xy) or not all(np.isfinite(values).all() for values in (start.xy, start.centers, start.points)):
        return False
    frames = np.flatnonzero(np.bincount(start.frame))  # those that see something
    end = adjust_given(start, _settings(options, start, list(cameras.values()), frames[0]))
    if options.refine_rig_from_world and options.refine_points3D:
        end = _in_colmaps_gauge(start, end, frames)
    for (number, camera), old, new in zip(cameras.items(), start.lenses, end.lenses, strict=True):
        _store_lens(reconstruction.camera(number), camera, old, new)
    if options.refine_rig_from_world:
        _store_poses(reconstruction, model, end, frames[1:])
    if options.refine_points3D:
        _store_points(reconstruction, model, end.points)
    reconstruction.update_point_3d_errors()
    return True


def _with_long_tracks(start: Start, least: int) -> Start:
    if least <= 1:
        return start
    rows = np.flatnonzero(np.bincount(start.track)[start.track] >= least)
    return start._replace(frame=start.frame[rows], track=start.track[rows], xy=start.xy[rows])


def _settings(options: Any, start: Start, cameras: list[Camera], first: int) -> Settings:
    names = {name for name, flag in FLAGS.items() if getattr(options, flag)}
    fixed_frames = np.full(len(start.centers), not options.refine_rig_from_world)
    if not options.refine_points3D:
        fixed_frames[first] = True
    solver = options.ceres.solver_options
    return Settings(
        free=[numbers_of(names, lens, camera.model) for lens, camera in zip(start.lenses, cameras, strict=True)],
        fixed_frames=fixed_frames,
        fixed_points=np.full(len(start.points), not options.refine_points3D),
        weights=None,
        loss=LOSSES[options.ceres.loss_function_type.name],
        loss_scale=options.ceres.loss_function_scale,
        positions=None,
        position_error=None,
        tolerance=max(solver.function_tolerance, TOLERANCE),
        max_steps=solver.max_num_iterations,
        progress=None,
    )


def _in_colmaps_gauge(start: Start, end: Adjusted, frames: Array) -> Adjusted:
    """Moved so that the first frame is where it was, and the next has one number of its translation as it was."""
    first = frames[0]
    origin = start.centers[first]
    turn = end.rotations[first].T @ start.rotations[first]
    rotations = end.rotations @ turn
    offsets = (end.centers - end.centers[first]) @ turn
    baselines = np.abs((start.centers[frames] - origin) @ start.rotations[first].T)
    place = (baselines.max(axis=1) > LEAST_BASELINE).argmax()
    second, axis = frames[place], baselines[place].argmax()
    wanted = start.rotations[second, axis] @ start.centers[second] - rotations[second, axis] @ origin
    reached = rotations[second, axis] @ offsets[second]
    # If that number hardly depends on the scale, it cannot set it, and the solver's own stands.
    scale = wanted / reached if reached and 1 / MOST_RESCALING < wanted / reached < MOST_RESCALING else 1.0
    points = origin + (end.points - end.centers[first]) @ (scale * turn)
    is_seen = np.bincount(start.track, minlength=len(points)) > 0
    points[~is_seen] = start.points[~is_seen]
    return end._replace(rotations=rotations, centers=origin + scale * offsets, points=points)


def _store_lens(target: Any, camera: Camera, old: Lens, new: Lens) -> None:
    """A number that was held keeps its last bit, which the way to a `Lens` and back may change."""
    before, after = (Camera.of(lens, camera.size, [camera.model]).numbers for lens in (old, new))
    target.params = [own if a == b else b for own, a, b in zip(camera.numbers, before, after, strict=True)]


def _store_poses(reconstruction: Any, model: SparseModel, end: Adjusted, frames: Array) -> None:
    pycolmap = require("pycolmap")
    quaternions, translations = convert.poses_of(end.rotations[frames], end.centers[frames])
    scalar_last = np.roll(quaternions, -1, axis=1)
    for number, quaternion, translation in zip(
        model.images["id"][frames].tolist(), scalar_last, translations, strict=True
    ):
        pose = pycolmap.Rigid3d(pycolmap.Rotation3d(quaternion), translation)
        reconstruction.image(number).frame.rig_from_world = pose


def _store_points(reconstruction: Any, model: SparseModel, points: Array) -> None:
    """In pycolmap's own order, which is twice as fast as asking it for each id."""
    targets = reconstruction.points3D
    rows = model.points["id"].searchsorted(np.fromiter(targets, np.int64, len(targets)))
    for target, position in zip(targets.values(), points[rows], strict=True):
        target.xyz = position
