"""Whether the tracks fix the scene's depth and, when they do not, why."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.svd.bounds import noise_ceiling
from ..linalg.records import DegenerateSceneError
from ..scene.report import SolveReport
from ..scene.thresholds import THRESHOLDS
from .flatness import has_two_views

REFUSALS = DegenerateSceneError, np.linalg.LinAlgError

_MORE_TURN = "Use a longer stretch, in which the camera moves around the scene"
_CHECK_LAYOUT = "check that the layout is the right one (stacked or interleaved rows, frames or points first)"


class AffineFactors(NamedTuple):
    """Centered tracks ≈ `motion @ shape`, where the rows of `shape` are orthonormal."""

    motion: Array  # (F, 2, 3)
    shape: Array  # (3, P)
    values: Array  # the three singular values
    noise: float  # pixels; at least what rounding leaves

    def has_two_views(self) -> bool:
        return has_two_views(np.ascontiguousarray(self.motion, np.float64), self.noise)

    def dimensions(self) -> int:
        return dimensions(self.values, self.noise, len(self.motion), self.shape.shape[1])


def dimensions(values: Array, noise: float, frames: int, points: int) -> int:
    """How many of the singular `values` stand clear of the noise."""
    return int((values > noise_ceiling(noise, frames, points)).sum())


def _least_size(camera: str) -> tuple[int, int]:
    return {"affine": (2, 4), "tripod": (2, 4), "pinhole": (2, 5)}.get(camera, (3, 5))


def is_large_enough(frames: int, points: int, camera: str) -> bool:
    least_frames, least_points = _least_size(camera)
    return frames >= least_frames and points >= least_points


def check_size(frames: int, points: int, camera: str) -> None:
    least_frames, least_points = _least_size(camera)
    kind = "a reconstruction" if camera == "auto" else f"camera={camera!r}"
    if frames < least_frames:
        raise DegenerateSceneError(
            f"too few views: {kind} needs at least {least_frames} distinct views, and there are "
            f"{frames}. Add frames, or {_CHECK_LAYOUT}."
        )
    if points < least_points:
        raise DegenerateSceneError(
            f"too few points: {kind} needs at least {least_points} points, and there are {points}. "
            f"Track more features, or {_CHECK_LAYOUT}."
        )


def too_uncertain(uncertainty: float) -> DegenerateSceneError:
    return DegenerateSceneError(f"the tracks do not fix the scene's depth: {_explain_uncertain(uncertainty)}.")


def share_too_few_tracks() -> DegenerateSceneError:
    return DegenerateSceneError(
        f"the frames share too few tracks: no three have five in common. "
        f"Track more features for longer, and {_CHECK_LAYOUT}."
    )


def too_mixed_to_stream(share: float) -> DegenerateSceneError:
    return DegenerateSceneError(
        f"the largest rigid body has only {share:.0%} of the observations, and tracks that are beyond memory cannot be "
        "told apart. Leave out the others, or solve fewer frames at a time."
    )


def turns_on_the_spot() -> DegenerateSceneError:
    return DegenerateSceneError(
        'the camera turns on the spot, so the tracks show no depth. Use camera="tripod" (--camera tripod) for its '
        "rotations and lens, or film again while moving."
    )


def moves_off_the_tripod(misfit: float, noise: float) -> DegenerateSceneError:
    return DegenerateSceneError(
        f"the camera does not only turn: a tripod misses the tracks by {misfit:.2g} px, and a moving camera by "
        f'{noise:.2g} px. Use camera="auto".'
    )


def needs_focal_length(cause: str) -> DegenerateSceneError:
    return DegenerateSceneError(
        f"the tracks do not fix the focal length: {cause}. Give it in pixels, as intrinsics=Lens(focal=...) or --focal."
    )


def wrong_focal_length(given: float, found: float, change: float) -> DegenerateSceneError:
    shown = f"a focal length of {found:.4g} px" if 0 < found < 100 * given else "no perspective, and so no focal length"
    return DegenerateSceneError(
        f"the tracks contradict the given focal length of {given:.5g} px, which changes the shape by "
        f"{change:.0%}: they show {shown}. Check that it is in pixels of this picture's size, or leave it out."
    )


def weak_perspective() -> DegenerateSceneError:
    return DegenerateSceneError(
        "the perspective is too weak to tell the scene from its mirror image. Leave out the intrinsics, use "
        'camera="auto", and choose between the result and its mirrored() twin.'
    )


def ignores_perspective(camera: str, cost: float) -> DegenerateSceneError:
    return DegenerateSceneError(
        f"the tracks show perspective, and camera={camera!r} ignores it: the depth's uncertainty is then "
        f'{min(cost, 1):.0%}, over the limit of {THRESHOLDS.depth_uncertainty:.0%}. Use camera="auto".'
    )


def normalized_coordinates() -> DegenerateSceneError:
    return DegenerateSceneError(
        "the coordinates seem to be divided by the picture's width and height, and the motion does not reveal "
        "the pixels' aspect. Multiply x by the width and y by the height or, if both are in one unit, "
        "give intrinsics=Lens(aspect=1)."
    )


def far_above_noise(rms: float, noise: float) -> DegenerateSceneError:
    return DegenerateSceneError(
        f"no rigid scene fits: the best one misses the tracks by {rms:.2g} px, and their noise is {noise:.1g} px. "
        "Several things may move in ways that could not be told apart, or the tracks drift far."
    )


def outside_the_picture(share: float, size: tuple[int, int]) -> ValueError:
    return ValueError(
        f"{share:.0%} of the observations lie outside the picture, of {size[0]}×{size[1]} pixels. Check that the size "
        "is (width, height), in the tracks' pixels. If some pictures are upright, turn their coordinates."
    )


def distorted(rms: float, camera: str) -> DegenerateSceneError:
    zoom = " If the scale changes, use camera='scaled'." * (camera == "orthographic")
    return DegenerateSceneError(
        f"no rigid scene fits: whole pictures are stretched or sheared against the best one, by {rms:.2g} px. "
        "The cause may be a rolling shutter, stabilisation or a scene that deforms. "
        f"Otherwise {_CHECK_LAYOUT}.{zoom}"
    )


def transposed() -> DegenerateSceneError:
    return DegenerateSceneError(
        "the tracks fit a rigid scene far better with frames and points exchanged, so the layout seems wrong. For a "
        '(P, F, 2) array, use layout="points-frames" in Tracks.from_array or on the command line.'
    )


def check_convergence(report: SolveReport) -> None:
    if not report.converged:
        raise np.linalg.LinAlgError(f"the refinement stopped after {report.iterations} steps: {report.stop.reason}")


def explain(factors: AffineFactors, camera: str, uncertainty: float = math.inf) -> DegenerateSceneError:
    """The error for a scene that has failed: its likeliest cause, and what to try."""
    count = factors.dimensions()
    if count == 0:
        cause = f"the points coincide, or the tracks are only noise. Track distinct features, and {_CHECK_LAYOUT}"
    elif count == 1:
        cause = "the points are collinear. Track features that are spread over a solid scene"
    elif count == 2:
        cause = _explain_flat(factors)
    elif factors.has_two_views():
        cause = "there are only two distinct views, and three are needed. Add a third direction, or more tracks"
    else:
        cause = _explain_uncertain(uncertainty)
    if count == 3 and camera == "auto":
        cause += ". A camera that moves without turning needs its focal length: intrinsics=Lens(focal=...) or --focal"
    if count == 3 and camera == "orthographic":
        cause += ". If the scale changes, use camera='scaled'"
    return DegenerateSceneError(f"the tracks do not fix the scene's depth: {cause}.")


def _explain_uncertain(uncertainty: float) -> str:
    if math.isfinite(uncertainty):
        return (
            f"its uncertainty is {uncertainty:.1%}, over the limit of {THRESHOLDS.depth_uncertainty:.0%}. The camera "
            f"turns too little, the scene is too flat, or some tracks drift or jump. {_MORE_TURN}, and {_CHECK_LAYOUT}"
        )
    return (
        "no rigid scene fits the motion well enough. The camera turns too little, the scene is too flat, "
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


def is_degenerate(factors: AffineFactors) -> bool:
    """Whether the tracks lack a third dimension, or a third view."""
    return factors.dimensions() < 3 or factors.has_two_views()
