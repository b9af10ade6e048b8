"""The matches between two keyframes: proposed by descriptors, measured by alignment, and checked by geometry."""

from typing import NamedTuple

import numpy as np

from .._kernels.matching.support import count_support
from .._kernels.runtime.jit import Array
from ..extras import require
from .arrays import best_of_each, in_vectors
from .keyframes import Keyframe, Keyframes
from .keypoints import Keypoints
from .neighbours import largest_products
from .picture import similarities
from .templates import transferred

MOST_RATIO = 0.85  # of the distances to the nearest descriptor and to the next
REACH, LEAST_SUPPORT = 0.15, 2  # a share of the picture's side, within which so many matches must move alike
TEMPLATE_SPACING, LEAST_SPACING = 0.5, 0.8  # a template's pixels: in a descriptor's, and in the pyramid's
MOST_CORRECTION = 2.0  # by the alignment, in the template's pixels
EPIPOLAR_ERROR = 0.002  # of the picture's side. It leaves room for a lens's distortion
LEAST_MATCHES = 15


class Link(NamedTuple):
    """Two keyframes, by their places in the list, and their matches."""

    first: int
    second: int
    keypoints: Array  # (N, 2): a row of each one's
    corrections: Array  # complex: from the second keypoint to where the first one's centre is seen


def link(keyframes: Keyframes, first: int, second: int) -> Link | None:
    one, other = keyframes[first], keyframes[second]
    matches = _by_descriptors(one.keypoints, other.keypoints)
    matches = matches[_is_supported(one, other, matches)]
    if len(matches) < LEAST_MATCHES:
        return None
    xy, is_found = _aligned(keyframes, one, other, matches)
    matches, xy = matches[is_found], xy[is_found]
    is_rigid = _is_rigid(one.keypoints.xy[matches[:, 0]], xy, EPIPOLAR_ERROR * max(one.side, other.side))
    if np.count_nonzero(is_rigid) < LEAST_MATCHES:
        return None
    corrections = (xy - other.keypoints.xy[matches[:, 1]]) @ [1, 1j]
    return Link(first, second, matches[is_rigid].astype(np.int32), corrections[is_rigid].astype(np.complex64))


def _by_descriptors(one: Keypoints, other: Keypoints) -> Array:
    matches = [np.zeros((0, 2), np.int64)]
    for own, theirs in ((slice(0, one.dark), slice(0, other.dark)), (slice(one.dark, None), slice(other.dark, None))):
        nearest = largest_products(one.unit_descriptors(own), other.unit_descriptors(theirs))
        rows = np.flatnonzero(1 - nearest.best < MOST_RATIO**2 * (1 - nearest.second))
        rows = rows[best_of_each(nearest.rows[rows], -nearest.best[rows])]
        matches.append(np.column_stack([own.start + rows, theirs.start + nearest.rows[rows]]))
    return np.vstack(matches)


def _is_supported(one: Keyframe, other: Keyframe, matches: Array) -> Array:
    """Chance matches scatter, and few have neighbours that agree."""
    a, b = matches.T
    changes, counts = other.keypoints.axes[b] / one.keypoints.axes[a], np.empty(len(a))
    rows = in_vectors([*one.keypoints.xy[a].T, *other.keypoints.xy[b].T, changes.real, changes.imag])
    count_support(rows, REACH * one.side, counts)
    return counts >= LEAST_SUPPORT


def _aligned(keyframes: Keyframes, one: Keyframe, other: Keyframe, matches: Array) -> tuple[Array, Array]:
    """Where the second picture shows the centre of each first keypoint, and whether it does."""
    a, b = matches.T
    own, theirs = one.keypoints.axes[a], other.keypoints.axes[b]
    scales = np.maximum(TEMPLATE_SPACING, LEAST_SPACING / np.minimum(abs(own), abs(theirs)))
    warps, guesses = (
        similarities(one.keypoints.xy[a], scales * own),
        similarities(other.keypoints.xy[b], scales * theirs),
    )
    found, is_found = transferred(keyframes.pyramid(one), warps, keyframes.pyramid(other), guesses)
    is_near = np.hypot(*(found - guesses)[:, :, 2].T) < MOST_CORRECTION * scales * abs(theirs)
    return found[:, :, 2], is_found & is_near


def _is_rigid(first: Array, second: Array, error: float) -> Array:
    """Whether each match fits the fundamental matrix that most do."""
    cv2, inliers = require("cv2"), None
    if len(first) >= LEAST_MATCHES:
        _, inliers = cv2.findFundamentalMat(first, second.astype(np.float32), cv2.USAC_FAST, error, 0.99, 200)
    return np.zeros(len(first), bool) if inliers is None else inliers.ravel() > 0
