"""Adjust a caller's own problem: from plain cameras and points to an `Estimate`, through the loop, and back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import listening
from ..camera import fields
from ..camera.cameras import Cameras
from ..camera.lenses import LENS_MODELS
from ..camera.poses import PINHOLE
from ..linalg.similarity import Similarity
from ..scene.estimate import Constraints, Estimate, estimate_of
from ..scene.lens import Lens
from ..scene.picture import Picture
from ..scene.points import IS_FIXED, STAYS_IN_FRONT
from ..scene.report import Progress, SolveReport, Stop
from ..scene.unknowns import LensPrior, Unknowns
from .adjust import adjust
from .arrange import arrange, weigh_observations
from .losses import LOSSES
from .tally import count_behind, residual_sums
from .triangulate import triangulate

FAR = 1e7  # times its anchor's typical depth: where a point at infinity is put


class Start(NamedTuple):
    """Rows that nothing observes may hold anything, and come back as they are."""

    frame: Array  # of each observation, in any order
    track: Array
    xy: Array
    rotations: Array
    centers: Array
    points: Array
    lenses: Sequence[Lens]
    lens_of_frame: Array


class Settings(NamedTuple):
    free: Sequence[frozenset[str]]  # for each lens: among "focal", "center", "aspect" and its coefficients
    fixed_frames: Array  # a mask
    fixed_points: Array
    weights: Array | None  # on each observation's loss
    loss: str | None
    loss_scale: float
    positions: Array | None  # (F, 3), NaN where unknown
    position_error: Array | None  # (F, 3), against noise of one pixel
    tolerance: float
    max_steps: int
    progress: Progress | None


class Adjusted(NamedTuple):
    rotations: Array
    centers: Array
    points: Array
    lenses: list[Lens]
    rms: float  # unweighted, of the observations that have weight
    behind: Array  # which points lie behind a camera that sees them
    report: SolveReport


@np.errstate(all="ignore")
def adjust_given(start: Start, settings: Settings) -> Adjusted:
    """If nothing fixes the gauge, the result keeps to the start's axes and unit."""
    if settings.weights is not None and not (has_weight := settings.weights > 0).all():
        start = start._replace(frame=start.frame[has_weight], track=start.track[has_weight], xy=start.xy[has_weight])
        settings = settings._replace(weights=settings.weights[has_weight])
    if not len(start.xy):
        raise ValueError("there is nothing to adjust: no observation has any weight")
    estimate, origin = _estimate_of(start, settings)
    # A point that passed through infinity would come back from behind its cameras.
    estimate.points.table[STAYS_IN_FRONT, : len(estimate.tracks)] = count_behind(estimate) < estimate.points.views
    report = SolveReport(math.nan, 0, Stop.OUT_OF_STEPS)
    if settings.max_steps:
        triangulate(estimate)
        with listening(_listener(settings.progress)):
            report = adjust(estimate, settings.max_steps, settings.tolerance)
        triangulate(estimate, tolerance=settings.tolerance / 100)  # the loop only foresees each point's last step
    return _result(estimate, origin, start, settings, report)


def _estimate_of(start: Start, settings: Settings) -> tuple[Estimate, Array]:
    """Its world is the start's about the origin that is given too, since map coordinates would cost digits."""
    arrays = (
        np.ascontiguousarray(array, np.float64) for array in (start.xy, start.rotations, start.centers, start.points)
    )
    xy, rotations, centers, points = arrays
    frame, track = (np.ascontiguousarray(rows, np.int64) for rows in (start.frame, start.track))
    weights = np.zeros(0) if settings.weights is None else np.ascontiguousarray(settings.weights, np.float64)
    seen, frames, depths, weights = arrange(frame, track, xy, weights, rotations, centers, points)

    used, lens_of_frame = np.unique(start.lens_of_frame[frames], return_inverse=True)
    lenses = np.array([start.lenses[k].as_fields(start.lenses[k].focal, start.lenses[k].center) for k in used])
    origin = centers[frames].mean(axis=0)
    cameras = Cameras.at(lenses[lens_of_frame], rotations[frames], centers[frames] - origin, depths[frames])
    positions = _positions(settings, frames, origin)
    keeps_places = bool(settings.fixed_frames[frames].any() or len(positions))
    free = np.array([_free_fields(start.lenses[k], settings.free[k], keeps_places) for k in used])
    unknowns = _unknowns(int(np.bitwise_or.reduce(free)), len(used) == len(frames), lenses[0], xy)

    estimate = estimate_of(seen, frames, unknowns, cameras)
    held = ~free[lens_of_frame] & ~np.where(settings.fixed_frames[frames], 0, PINHOLE.unknowns)
    is_fixed = settings.fixed_points[estimate.tracks]
    estimate.constraints = Constraints(
        lens_of_frame,
        held,
        positions,
        len(used),
        LOSSES.index(settings.loss),
        settings.loss_scale,
        fixes_gauge=keeps_places or bool(is_fixed.any()),
        keeps_every_point=True,
    )
    estimate.points.position[:, :3] = points[estimate.tracks] - origin
    estimate.points.position[:, 3] = 1.0
    estimate.points.table[IS_FIXED, : len(is_fixed)] = is_fixed
    estimate.points.squares[:] = np.inf  # no start is too poor to descend from
    estimate.points.views[:] = np.bincount(track)[estimate.tracks]
    estimate.kept[:] = True
    estimate.variance = 1.0
    weigh_observations(estimate, weights)
    return estimate, origin


def _positions(settings: Settings, frames: Array, origin: Array) -> Array:
    if settings.positions is None or settings.position_error is None:
        return np.zeros((0, 6))
    known = np.isfinite(settings.positions[frames])
    precisions = np.where(known, 1 / settings.position_error[frames], 0.0)
    return np.hstack([np.where(known, settings.positions[frames] - origin, 0.0), precisions])


def _free_fields(lens: Lens, names: frozenset[str], keeps_places: bool) -> int:
    """A camera whose place matters must stay there as its focal length changes."""
    by_name = {
        "focal": [fields.FOCAL if keeps_places else fields.PERSPECTIVE],
        "center": fields.CENTER,
        "aspect": [fields.ASPECT],
    }
    coefficients = LENS_MODELS[lens.code].coefficients
    by_name |= {name: [field] for name, field in zip(coefficients, fields.COEFFICIENTS, strict=False)}
    return fields.field_set(*(field for name in names for field in by_name[name]))


def _unknowns(free: int, has_a_lens_each: bool, lens: Array, xy: Array) -> Unknowns:
    """Nothing is believed of the lenses. A few numbers that each frame has to itself join those of its pose."""
    extent = float(np.abs(xy[:: len(xy) // 1000 + 1]).max())
    picture = Picture((0.0, 0.0), 2 * extent or 1.0, False, False, (1e-6 * extent) ** 2)
    unknowns = Unknowns(PINHOLE, LensPrior(lens, 0 * lens, 0 * lens, 0, np.zeros(0), 0, False, False), picture)
    if has_a_lens_each and free.bit_count() <= fields.MOST_PRIVATE:
        return replace(unknowns, private=free)
    return replace(unknowns, shared=free)


def _listener(progress: Progress | None) -> Callable[[float], None] | None:
    """No one knows how many steps are to come, and most problems take under ten."""

    def tell(steps_done: float) -> None:
        if progress and math.isfinite(steps_done):
            progress("adjusting", 1 - 0.8**steps_done)

    return tell if progress else None


def _result(estimate: Estimate, origin: Array, start: Start, settings: Settings, report: SolveReport) -> Adjusted:
    frames, tracks, cameras, position = estimate.frames, estimate.tracks, estimate.cameras, estimate.points.position
    weights = np.where(np.abs(position[:, 3]) < 1 / FAR, 1 / FAR, position[:, 3])
    found = cameras.rotations, cameras.centers + origin, position[:, :3] / weights[:, None] + origin
    if not estimate.constraints.fixes_gauge:
        change = Similarity.between_cameras(found[0], found[1], start.rotations[frames], start.centers[frames])
        found = found[0] @ change.rotation.T, change(found[1]), change(found[2])
    rotations, centers, points = (np.array(part, np.float64) for part in (start.rotations, start.centers, start.points))
    moves, is_free = ~settings.fixed_frames[frames], ~settings.fixed_points[tracks]
    rotations[frames[moves]], centers[frames[moves]] = found[0][moves], found[1][moves]
    points[tracks[is_free]] = found[2][is_free]

    lenses = list(start.lenses)
    for k, place in zip(*np.unique(start.lens_of_frame[frames], return_index=True), strict=True):
        lenses[k] = _lens_after(start.lenses[k], settings.free[k], cameras.table[place])
    position[:, 3] = weights
    behind = np.zeros(len(points), bool)
    behind[tracks] = count_behind(estimate) > 0
    squares = residual_sums(estimate, estimate.kept).frame_squares.sum()
    return Adjusted(rotations, centers, points, lenses, math.sqrt(squares / (2 * len(start.xy))), behind, report)


def _lens_after(lens: Lens, free: frozenset[str], camera: Array) -> Lens:
    """What was held keeps its very bits."""
    if not free:
        return lens
    model = LENS_MODELS[lens.code]
    needed = max([len(lens.coefficients), *(k + 1 for k, name in enumerate(model.coefficients) if name in free)])
    count = next(length for length in model.lengths if length >= needed)
    return replace(
        lens,
        focal=1 / camera[fields.PERSPECTIVE] if "focal" in free else lens.focal,
        center=camera[fields.CENTER],
        aspect=camera[fields.ASPECT] if "aspect" in free else lens.aspect,
        distortion=camera[list(fields.COEFFICIENTS[:count])] if needed else None,
    )
