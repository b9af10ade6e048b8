"""`bundle_adjust`: refine a start that the caller gives."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.runtime.jit import Array
from ..bundle.given import Settings, Start, adjust_given
from ..io.colmap.cameras import CameraModel
from ..scene.lens import Lens
from ..scene.problem import row_numbers
from ..scene.report import Progress, Stop
from ..storage.inputs import check_choice, numeric_array, whole_number
from .positions import checked_positions, moved_to
from .problem import Problem

LOSSES = "huber", "soft_l1", "cauchy"
COEFFICIENTS = "k1", "k2", "k3", "k4", "p1", "p2"
LENS_NUMBERS = "focal", "center", "aspect", "distortion", *COEFFICIENTS


@dataclass(frozen=True, eq=False, repr=False)
class Adjustment:
    """What `bundle_adjust` returns.

    Attributes:
        problem: The same observations, with the refined cameras, points and lenses.
        rms: The reprojection error in pixels, with x and y counted apart. It knows no loss and no weights, except
            that it leaves out observations of weight 0.
        iterations: The steps that were tried.
        stop: Why they ended: `Stop.CONVERGED`, `Stop.OUT_OF_STEPS` or `Stop.STALLED`.
        behind: (P,) which points end behind a camera that sees them.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> fit = r3.bundle_adjust(synthetic.photographs(12, in_view=60).problem())
        >>> fit.stop.name, bool(fit.behind.any())
        ('CONVERGED', False)
    """

    problem: Problem
    rms: float
    iterations: int
    stop: Stop
    behind: Array

    @property
    def converged(self) -> bool:
        """Whether `stop` is `Stop.CONVERGED`."""
        return self.stop is Stop.CONVERGED

    def __repr__(self) -> str:
        return f"Adjustment(rms {self.rms:.4g} px after {self.iterations} iterations; {self.stop.reason})"


def bundle_adjust(
    problem: Problem,
    *,
    free: str | Iterable[str] = ("focal", "distortion"),
    fixed_frames: ArrayLike | None = None,
    fixed_points: ArrayLike | None = None,
    fixed_lenses: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    loss: str | None = None,
    loss_scale: float = 1.0,
    positions: ArrayLike | None = None,
    position_error: ArrayLike | None = None,
    tolerance: float = 1e-5,
    max_iterations: int = 100,
    progress: Progress | None = None,
) -> Adjustment:
    """Refine cameras, points and lenses to the least reprojection error. It judges nothing, and drops nothing.

    If nothing is fixed and no position is known, the result keeps about the start's axes and unit.

    Args:
        problem: The observations and the start. It is not changed.
        free: The numbers of the lenses that may change: `"focal"`, `"center"`, `"aspect"`, `"distortion"` for all the
            coefficients that a lens has, or single ones such as `"k1"`. A COLMAP camera keeps to its model, and if
            that has fx and fy, `"focal"` frees both.
        fixed_frames: The frames whose poses are held, as row numbers or a boolean mask.
        fixed_points: The same for points.
        fixed_lenses: The same for lenses.
        weights: A factor on each observation's loss, (N,) in the order of `problem.observations`, or (F, P).
        loss: `"huber"`, `"soft_l1"` or `"cauchy"`, as Ceres defines them, on the length of a residual. `None` is its
            square.
        loss_scale: The length in pixels from which on the loss discounts a residual.
        positions: (F, 3) known places of the cameras, as from GPS, and NaN where there is none. Unless a frame or a
            point is fixed, they may be in other axes and units than the start, and the result is in theirs.
        position_error: Their standard error, against pixels with one of 1: a number, (F,), (3,) or (F, 3). It is 1 by
            default. With three frames, three values are the frames'.
        tolerance: It has converged when a step lowers the cost by less than this share.
        max_iterations: The most steps to try.
        progress: Called with the name of a stage, and the share of the work that is done.

    Examples:
        >>> import rankthree as r3
        >>> from rankthree import synthetic
        >>> problem = synthetic.photographs(12, in_view=60).problem()
        >>> fit = r3.bundle_adjust(problem, fixed_frames=[0], loss="huber")
        >>> problem.rms > 2, fit.rms < 0.5
        (True, True)
    """
    if not isinstance(problem, Problem):
        raise TypeError("problem must be a Problem; make one with Problem.read(path) or model.problem(tracks)")
    if loss is not None:
        check_choice(loss, "loss", LOSSES)
    if whole_number(max_iterations, "max_iterations") < 0:
        raise ValueError(f"max_iterations must not be negative, not {max_iterations}")
    if not 0 < loss_scale < math.inf:
        raise ValueError(f"loss_scale must be positive and finite, not {loss_scale}")
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be finite and not negative, not {tolerance}")
    frames = len(problem.centers)
    places, errors = checked_positions(positions, position_error, frames)
    settings = Settings(
        free=_free_numbers(problem, free, _mask(fixed_lenses, "fixed_lenses", len(problem.lenses))),
        fixed_frames=_mask(fixed_frames, "fixed_frames", frames),
        fixed_points=_mask(fixed_points, "fixed_points", len(problem.points)),
        weights=_weights(weights, problem),
        loss=loss,
        loss_scale=float(loss_scale),
        positions=places,
        position_error=errors,
        tolerance=float(tolerance),
        max_steps=int(max_iterations),
        progress=progress,
    )
    values = problem.rotations, problem.centers, problem.points, problem.lenses, problem.lens_of_frame
    frame, track, xy = problem.observations
    start = Start(frame, track, xy, *values)
    if places is not None and errors is not None and not (settings.fixed_frames.any() or settings.fixed_points.any()):
        start = moved_to(start, places, errors)
    end = adjust_given(start, settings)
    refined = replace(problem, rotations=end.rotations, centers=end.centers, points=end.points, lenses=end.lenses)
    return Adjustment(refined, end.rms, end.report.iterations, end.report.stop, end.behind)


def numbers_of(names: set[str], lens: Lens, camera: CameraModel | None) -> frozenset[str]:
    """What the public `names` free in one lens, which may be that of a COLMAP camera."""
    numbers = names & {"focal", "center", "aspect", *lens.coefficients}
    if "distortion" in names:
        numbers |= set(lens.coefficients if camera is None else camera.coefficients) & set(lens.coefficients)
    if "focal" in names and camera is not None and camera.focals == 2:
        numbers.add("aspect")
    return frozenset(numbers)


def _free_numbers(problem: Problem, free: str | Iterable[str], is_fixed: Array) -> list[frozenset[str]]:
    names = {free} if isinstance(free, str) else set(free or ())
    for name in names:
        check_choice(name, "each of free", LENS_NUMBERS)
    for name in names.intersection(COEFFICIENTS):
        if not any(name in lens.coefficients for lens in problem.lenses):
            raise ValueError(f"free has {name!r}, which no lens has; give a lens a distortion that is long enough")
    cameras = problem._origin.camera_models(problem) if problem._origin else None
    numbers = []
    for row, lens in enumerate(problem.lenses):
        # The caller may have put another kind of lens in the place of COLMAP's.
        camera = cameras[row] if cameras and cameras[row].holds(lens) else None
        numbers.append(frozenset() if is_fixed[row] else numbers_of(names, lens, camera))
    return numbers


def _mask(chosen: Any, name: str, count: int) -> Array:
    mask = np.zeros(count, bool)
    if chosen is None:
        return mask
    values = np.atleast_1d(numeric_array(sorted(chosen) if isinstance(chosen, set) else chosen, name))
    if values.dtype != bool:
        mask[row_numbers(values, name, count)] = True
    elif values.shape == mask.shape:
        mask[:] = values
    else:
        raise ValueError(f"as a mask, {name} must have shape {mask.shape}, not {values.shape}")
    return mask


def _weights(weights: ArrayLike | None, problem: Problem) -> Array | None:
    if weights is None:
        return None
    frame, track, _ = problem.observations
    table = len(problem.centers), len(problem.points)
    values = numeric_array(weights, "weights")
    if values.shape == table:
        values = values[frame, track]
    if values.shape != frame.shape:
        raise ValueError(f"weights must have shape {frame.shape} or {table}, not {values.shape}")
    if not (np.isfinite(values) & (values >= 0)).all() or not values.any():
        raise ValueError("weights must be finite and not negative, and not all zero")
    return values.astype(np.float64)
