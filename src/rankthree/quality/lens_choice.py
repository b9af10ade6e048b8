"""Which numbers of the lens the tracks call for.

Each is judged by its distance from its usual value, in standard errors that take whole tracks as the independent
units. With independent pixels instead, a tracker's drift would pass for perspective.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.noise import student_factor
from .._kernels.projection.camera import ASPECT, K1, K2, PERSPECTIVE
from .._kernels.runtime.jit import Array
from ..bundle.adjust import track_weights
from ..bundle.solver import Solver
from ..bundle.system import ReducedSystem
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns
from .noise import noise_of
from .selection import refine_roughly

MAX_CHANGES = 10
TOLERANCE = 1e-4


class Evidence(NamedTuple):
    """Of one number of the lens, were it free."""

    value: float
    error: float  # its standard error
    gain: float  # the fall in the cost that freeing it brings
    unexplained: float  # the part of the remaining cost that persists from frame to frame


class LensFit:
    """The linearised fit of every number of the lens that was not given."""

    def __init__(self, estimate: Estimate, fields: tuple[int, ...]) -> None:
        self.estimate, self.unknowns = (
            replace(estimate, variance=estimate.resolution),
            estimate.unknowns.freeing(*fields),
        )
        self.system = ReducedSystem(self.estimate, self.unknowns, track_weights(estimate))
        self.columns = Solver.undamped(self.system, 2 * self.system.shared).lens_columns(TOLERANCE)
        self.right = self.system.right_side()

    def evidence(self, field: int, *, by_tracks: bool = True) -> Evidence:
        """With the admitted numbers free too, and the others held."""
        direction, precision, shift = self._direction(field)
        estimate, kept, value = self.estimate, self.estimate.kept, self.estimate.cameras.table[0, field] + shift
        variance, gain, unexplained = (
            student_factor(estimate.redundancy, estimate.in_view) * estimate.variance / precision,
            precision * (value - self.unknowns.usual[field]) ** 2,
            0.0,
        )
        if by_tracks:
            variance = max(variance, self._variance_by_tracks(direction, shift * precision))
            slow = noise_of(estimate, kept).slow
            unexplained = max(slow * estimate.points.squares[kept].sum() - precision * shift**2, 0.0)
        return Evidence(value, math.sqrt(variance), gain, unexplained)

    def _direction(self, field: int) -> tuple[Array, float, float]:
        """The column of the inverse for `field`, its precision, and its Gauss–Newton step."""
        shared = self.unknowns.shared
        held = [k for k, other in enumerate(shared) if other != field and other not in self.estimate.unknowns.shared]
        covariance = np.array([self.system.shared_part(column) for column in self.columns])
        at, scale = shared.index(field), covariance.diagonal()[held] ** -0.5
        regression = (
            scale
            * np.linalg.lstsq(covariance[np.ix_(held, held)] * np.outer(scale, scale), scale * covariance[held, at])[0]
        )
        direction = self.columns[at] - np.einsum("k,ki->i", regression, self.columns[held])
        return (
            direction,
            1 / max(self.system.shared_part(direction)[at], 1e-300),
            float(np.einsum("i,i", direction, self.right)),
        )

    def _variance_by_tracks(self, direction: Array, length: float) -> float:
        """The sum of each track's squared influence, once the step `length` times `direction` is taken."""
        ones, spread = (
            np.ones(len(self.estimate.tracks)),
            math.sqrt(self.estimate.variance / max(np.abs(self.system.shared_part(direction)).max(), 1e-300)),
        )
        before, after = (self.system.sweep(ones, (length + side * spread) * direction).squares for side in (-1, 1))
        return float(np.square((before - after) / (4 * spread)).sum())


def choose_lens(estimate: Estimate) -> None:
    """Admit or drop one number of a refined estimate at a time. Cameras without perspective may become pinholes."""
    may_zoom = estimate.unknowns.lens.zoom is not False
    admitted: list[int] = []
    for _ in range(MAX_CHANGES):
        if not (unknowns := estimate.unknowns).unspecified:
            break
        field, gain = _next_change(LensFit(estimate, unknowns.unspecified), admitted)
        zoom_gain = _zoom_gain(estimate) if may_zoom and PERSPECTIVE in unknowns.shared else 0.0
        may_zoom &= zoom_gain > 0 or not unknowns.has_perspective
        if zoom_gain > gain:
            estimate.unknowns = unknowns.zooming()
        elif field is None:
            break
        elif field == PERSPECTIVE:
            estimate.change_model("pinhole")
        elif field in unknowns.shared:
            estimate.unknowns, estimate.cameras.table[:, field] = unknowns.holding(field), unknowns.usual[field]
        else:
            estimate.unknowns = unknowns.freeing(field)
            admitted.append(field)
        refine_roughly(estimate)
        if not gain and not zoom_gain and estimate.unknowns.shared == (PERSPECTIVE,):  # nothing is left to drop
            break


def shows_perspective(estimate: Estimate) -> bool:
    """Whether a pinhole fit's perspective stands clear of zero."""
    found = LensFit(estimate, ()).evidence(PERSPECTIVE)
    return found.value > THRESHOLDS.perspective_score * found.error


def shows_zoom(estimate: Estimate) -> bool:
    """Whether a fit with one focal length calls for one in each frame."""
    return _zoom_gain(estimate) > 0


def _next_change(fit: LensFit, admitted: list[int]) -> tuple[int | None, float]:
    """The number that gains most by being admitted or, failing that, one that should not have been.

    One that has been `admitted` twice stays, so that the choice cannot cycle.
    """
    unknowns = fit.estimate.unknowns
    optional = [
        field for field in unknowns.unspecified if not _is_always_free(field, unknowns) and admitted.count(field) < 2
    ]
    rough = {field: fit.evidence(field, by_tracks=False) for field in optional}

    def stands_out(field: int) -> bool:
        # The error by tracks is the larger, and takes two more passes.
        return _score(field, rough[field], unknowns) > 1 and _score(field, fit.evidence(field), unknowns) > 1

    for field in sorted(optional, key=lambda field: -rough[field].gain):
        if field not in unknowns.shared and stands_out(field):
            return field, rough[field].gain
    free = sorted((field for field in optional if field in unknowns.shared), key=lambda field: rough[field].gain)
    return next((field for field in free if not stands_out(field)), None), 0.0


def _is_always_free(field: int, unknowns: Unknowns) -> bool:
    if field == K1:
        return K2 in unknowns.shared
    return field == PERSPECTIVE and unknowns.has_perspective


def demand(field: int, unknowns: Unknowns) -> tuple[float, float]:
    """By how many standard errors a number must differ from its usual value to be admitted, and the least offset."""
    if field in (PERSPECTIVE, K1):
        return THRESHOLDS.distortion_score if field == K1 else THRESHOLDS.perspective_score, 0.0
    if field != K2 and unknowns.allowance[field] == unknowns.leeway[field]:  # it has no usual value to speak of
        return 1.0, 0.0
    return THRESHOLDS.lens_score, THRESHOLDS.least_offset * {K2: 0.0, ASPECT: 1.0}.get(field, unknowns.picture.width)


def _score(field: int, found: Evidence, unknowns: Unknowns) -> float:
    """Over 1 if the number is called for."""
    errors, least = demand(field, unknowns)
    score = abs(found.value - unknowns.usual[field]) / max(errors * found.error, least)
    if errors < THRESHOLDS.lens_score:
        return score
    if field == ASPECT and not 1 / THRESHOLDS.most_aspect < found.value < THRESHOLDS.most_aspect:
        return 0.0
    # A tracker's drift is partly shared between tracks, and a number that leaves much unexplained may be only that.
    return min(score, math.sqrt(found.gain / found.unexplained / THRESHOLDS.lens_gain)) if found.unexplained else score


def _zoom_gain(estimate: Estimate) -> float:
    """The fall in the cost with a focal length for each frame, or 0 if that is not called for."""
    if estimate.in_view < THRESHOLDS.few_points / 2 and not estimate.unknowns.lens.zoom:
        return 0.0
    gain = _gain(estimate, estimate.unknowns.zooming())
    if estimate.unknowns.lens.zoom:
        return max(gain, 1e-300)
    cost, frames = estimate.points.squares[estimate.kept].sum(), estimate.cameras.placed.sum()
    by_chance = frames * max(cost / max(estimate.redundancy, 1), estimate.resolution)
    least = THRESHOLDS.zoom_gain * by_chance + THRESHOLDS.zoom_share * cost
    if gain < least:
        return 0.0
    unexplained = noise_of(estimate, estimate.kept).slow * cost - gain
    gain -= _gain(estimate, estimate.unknowns)  # what a rough fit has left to gain is no sign of a zoom
    return gain if gain > max(least, THRESHOLDS.lens_gain * unexplained) else 0.0


def _gain(estimate: Estimate, unknowns: Unknowns) -> float:
    """The fall in the cost that a Gauss–Newton step in those unknowns foresees."""
    system = ReducedSystem(estimate, unknowns, track_weights(estimate))
    return -Solver.undamped(system, 1).solve(system.right_side(), 0.01)[1].cost
