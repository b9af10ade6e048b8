"""Whether the tracks fix the scene's depth and, when they do not, why."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.svd.bounds import noise_ceiling
from ..linalg.records import DegenerateSceneError

MAX_DEPTH_UNCERTAINTY = 0.10

_MORE_TURN = "Use a longer stretch, in which the camera moves around the scene"
_CHECK_LAYOUT = "check that the layout is the right one (stacked or interleaved rows, frames or points first)"


class AffineFactors(NamedTuple):
    """Centered tracks ≈ `motion @ shape`, where the rows of `shape` are orthonormal."""

    motion: Array  # (F, 2, 3)
    shape: Array  # (3, P)
    values: Array  # the three singular values
    noise: float  # pixels; at least what rounding leaves

    def dimensions(self) -> int:
        return dimensions(self.values, self.noise, len(self.motion), self.shape.shape[1])


def dimensions(values: Array, noise: float, frames: int, points: int) -> int:
    """How many of the singular `values` stand clear of the noise."""
    return int((values > noise_ceiling(noise, frames, points)).sum())


def _least_size(camera: str) -> tuple[int, int]:
    return (2, 4) if camera == "affine" else (3, 5)


def is_large_enough(frames: int, points: int, camera: str) -> bool:
    least_frames, least_points = _least_size(camera)
    return frames >= least_frames and points >= least_points


def check_size(frames: int, points: int, camera: str) -> None:
    least_frames, least_points = _least_size(camera)
    if frames < least_frames:
        raise DegenerateSceneError(
            f"too few views: {camera} cameras need at least {least_frames} distinct views, and there are "
            f"{frames}. Add frames, or {_CHECK_LAYOUT}."
        )
    if points < least_points:
        raise DegenerateSceneError(
            f"too few points: {camera} cameras need at least {least_points} points, and there are {points}. "
            f"Track more features, or {_CHECK_LAYOUT}."
        )


def too_uncertain(uncertainty: float) -> DegenerateSceneError:
    return DegenerateSceneError(f"the tracks do not fix the scene's depth: {_explain_uncertain(uncertainty)}.")


def explain(factors: AffineFactors, camera: str, uncertainty: float = math.inf) -> DegenerateSceneError:
    """The error for a scene that has failed: its likeliest cause, and what to try."""
    count = factors.dimensions()
    if count == 0:
        cause = f"the points coincide, or the tracks are only noise. Track distinct features, and {_CHECK_LAYOUT}"
    elif count == 1:
        cause = "the points are collinear. Track features that are spread over a solid scene"
    elif count == 2:
        cause = _explain_flat(factors)
    elif has_two_views(factors.motion, factors.noise):
        cause = "there are only two distinct views, and three are needed. Add frames from a third direction"
    else:
        cause = _explain_uncertain(uncertainty)
    if count == 3 and camera == "orthographic":
        cause += ". If the scale changes, use camera='scaled'"
    return DegenerateSceneError(f"the tracks do not fix the scene's depth: {cause}.")


def _explain_uncertain(uncertainty: float) -> str:
    if math.isfinite(uncertainty):
        return (
            f"its uncertainty is {uncertainty:.1%}, over the limit of {MAX_DEPTH_UNCERTAINTY:.0%}. The camera "
            f"turns too little, the scene is too flat, or some tracks drift or jump. {_MORE_TURN}, and {_CHECK_LAYOUT}"
        )
    return (
        "no rigid scene fits the motion well enough. The camera turns too little, the scene is too flat, "
        f"the perspective is too strong for an affine start, "
        f"or some tracks drift, jump or follow several objects. {_MORE_TURN}, and {_CHECK_LAYOUT}"
    )


def _explain_flat(factors: AffineFactors) -> str:
    """Tracks of rank two: every frame is a linear map of one image. Which maps tells the cause."""
    frames = factors.motion[:, :, :2]
    images = frames[:, 0] + 1j * frames[:, 1]  # a similarity is then a complex factor
    first = images[np.abs(images).sum(axis=1).argmax()]
    similarity = images @ first.conj() / np.vdot(first, first)
    allowed = 3 * factors.noise
    if np.sqrt(np.mean(np.abs(images - np.outer(similarity, first)) ** 2)) > allowed:
        return (
            "the scene is planar, or the camera turns too little to show its depth. "
            "Track features off the plane, or use a wider turn"
        )
    if np.sqrt(np.mean(similarity.imag**2)) * np.linalg.norm(first) > allowed:
        return f"the camera rotates about its optical axis only. {_MORE_TURN}"
    return f"there is no rotation, so the camera sees one view throughout. {_MORE_TURN}"


def has_two_views(motion: Array, noise: float) -> bool:
    """Whether every frame looks along one of two directions, to within the noise."""

    def offsets_from(frame: int) -> Array:
        direction = np.cross(*motion[frame])
        return np.linalg.norm(motion @ direction, axis=1) / np.linalg.norm(direction)

    from_first = offsets_from(0)
    from_either = np.minimum(from_first, offsets_from(int(from_first.argmax())))
    return bool(from_either.max() < 10 * noise < from_first.max() / 5)
