"""Whether the tracks fix the scene's depth and, when they do not, why."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.svd.bounds import noise_ceiling
from ..linalg.records import DegenerateSceneError
from ..scene.report import SolveReport
from ..scene.thresholds import THRESHOLDS
from .flatness import has_two_views
from .noise import Noise

REFUSALS = DegenerateSceneError, np.linalg.LinAlgError
GARBLED = 0.02  # of the tracks' extent. Under such noise, their rank says nothing of the scene

_MORE_TURN = "Use a longer stretch, in which the camera moves around the scene"
CHECK_LAYOUT = "Check that the layout is the right one: stacked or interleaved rows, frames or points first."


class GarbledSceneError(DegenerateSceneError):
    """For a cause that a matrix in the wrong layout has too."""


class AffineFactors(NamedTuple):
    """Centered tracks ≈ `motion @ shape`, where the rows of `shape` are orthonormal."""

    motion: Array  # (F, 2, 3)
    shape: Array  # (3, P)
    values: Array  # the three singular values
    noise: float  # pixels; at least what rounding leaves

    @property
    def size(self) -> float:
        """About the width that the tracks cover."""
        return 4 * float(self.values[0]) / math.sqrt(len(self.motion) * self.shape.shape[1])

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
        raise GarbledSceneError(
            f"too few views: {kind} needs at least {least_frames} distinct views, and there are {frames}. Add frames."
        )
    if points < least_points:
        raise GarbledSceneError(
            f"too few points: {kind} needs at least {least_points} points, and there are {points}. Track more features."
        )


def too_uncertain(uncertainty: float, in_view: float, noise: Noise, camera: str) -> DegenerateSceneError:
    """The cause is whatever has swollen the uncertainty most."""
    causes = {
        f"A frame has only {in_view:.0f} tracks. Track more features": noise.student,
        "Neighbouring tracks share their errors, as in a scene that deforms. Mask what moves": noise.shared,
        "The tracks drift. Use a tracker that holds each feature to its first appearance": noise.repeats / 4,
        f"The camera moves too little for the scene's depth. {_MORE_TURN}": 2.0,
    }
    size = f"its uncertainty is {uncertainty:.1%}" if uncertainty < 1 else "its uncertainty is as large as the scene"
    return DegenerateSceneError(
        f"the tracks do not fix the scene's depth: {size}, over the limit of {THRESHOLDS.depth_uncertainty:.0%}. "
        f"{max(causes, key=causes.__getitem__)}.{_for_another_scale(camera)}"
    )


def _for_another_scale(camera: str) -> str:
    return " If the scale changes, use camera='scaled'." if camera == "orthographic" else ""


def share_too_few_tracks() -> DegenerateSceneError:
    return GarbledSceneError(
        "the frames share too few tracks: no three have five in common. Track more features for longer."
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
        "Parts of the picture move against each other, in ways that could not be told apart. Mask what moves."
    )


def outside_the_picture(share: float, size: Sequence[int]) -> ValueError:
    return ValueError(
        f"{share:.0%} of the observations lie outside the picture, of {size[0]}×{size[1]} pixels. Check that the size "
        "is (width, height), in the tracks' pixels. If some pictures are upright, give a size for each frame."
    )


def distorted(rms: float, camera: str) -> DegenerateSceneError:
    return GarbledSceneError(
        f"no rigid scene fits: whole pictures are stretched or sheared against the best one, by {rms:.2g} px, as by a "
        f"stabiliser that warps them. Use the camera's own footage.{_for_another_scale(camera)}"
    )


def transposed() -> DegenerateSceneError:
    return DegenerateSceneError(
        "the tracks fit a rigid scene far better with frames and points exchanged, so the layout seems wrong. For a "
        '(P, F, 2) array, use layout="points-frames" in Tracks.from_array or on the command line.'
    )


def does_not_settle(report: SolveReport) -> DegenerateSceneError:
    return DegenerateSceneError(
        f"the tracks do not fix the scene's depth: after {report.iterations} steps, ever different scenes still fit "
        f"them alike. {_MORE_TURN}."
    )


def check_convergence(report: SolveReport) -> None:
    if not report.converged:
        raise np.linalg.LinAlgError(f"the refinement stopped after {report.iterations} steps: {report.stop.reason}")


def explain(factors: AffineFactors, camera: str) -> DegenerateSceneError:
    """The error for a scene that has no fit at all, from the factors of its clearest stretch."""
    count, kind = factors.dimensions(), DegenerateSceneError
    if count == 0:
        cause, kind = "the points coincide, or the tracks are only noise. Track distinct features", GarbledSceneError
    elif factors.noise > GARBLED * factors.size:
        cause, kind = "no rigid scene fits their motion. Track only what stays rigid", GarbledSceneError
    elif count == 1:
        cause = "the points are collinear. Track features that are spread over a solid scene"
    elif count == 2:
        cause = _explain_flat(factors)
    elif factors.has_two_views():
        cause = "there are only two distinct views, and three are needed. Add a third direction, or more tracks"
    else:
        cause = f"the camera turns too little. {_MORE_TURN}"
    return kind(f"the tracks do not fix the scene's depth: {cause}.{_for_another_scale(camera)}")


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
