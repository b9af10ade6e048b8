"""The matches between two keyframes: proposed by descriptors, measured by alignment, and checked by geometry."""

import contextlib
from typing import NamedTuple

import numpy as np

from .._kernels.matching.support import count_support
from .._kernels.runtime.jit import Array
from ..extras import require
from .arrays import best_of_each, in_vectors
from .keyframes import LEAST_MATCHES, Keyframe, Keyframes
from .keypoints import Keypoints
from .neighbours import largest_products
from .picture import similarities
from .templates import transferred

MOST_RATIO = 0.85  # of the distances to the nearest descriptor and to the next
TRUSTED_RATIO = 0.7  # of the distances to the match, and to the nearest twin in either picture
REACH, LEAST_SUPPORT = 0.15, 2  # a share of the picture's side, within which so many trusted matches must agree
TEMPLATE_SPACING, LEAST_SPACING = 0.5, 0.8  # a template's pixels: in a descriptor's, and in the pyramid's
MOST_CORRECTION, MOST_MISFIT = 2.0, 2.0  # of the alignment, in the template's pixels
EPIPOLAR_ERROR = 0.002  # of the picture's side. It leaves room for a lens's distortion
CONFIDENCE, MOST_DRAWS = 0.99, 200
LEAST_TRUSTED = 0.4  # of a link's matches. Fewer mean a repeated pattern, and little else


class Link(NamedTuple):
    """Two keyframes, by their places in the list, and their matches."""

    first: int
    second: int
    keypoints: Array  # (N, 2): a row of each one's
    corrections: Array  # complex: from the second keypoint to where the first one's centre is seen


def link(keyframes: Keyframes, first: int, second: int) -> Link | None:
    one, other = keyframes[first], keyframes[second]
    matches, is_trusted = _by_descriptors(one.keypoints, other.keypoints)
    rows = np.flatnonzero(_is_supported(one, other, matches, is_trusted))
    if len(rows) < LEAST_MATCHES:
        return None
    xy, is_found = _aligned(keyframes, one, other, matches[rows])
    rows, xy = rows[is_found], xy[is_found]
    is_rigid = _is_rigid(one.keypoints.xy[matches[rows, 0]], xy, EPIPOLAR_ERROR * max(one.side, other.side))
    rows, xy = rows[is_rigid], xy[is_rigid]
    if len(rows) < LEAST_MATCHES or is_trusted[rows].mean() < LEAST_TRUSTED:
        return None
    matches = matches[rows]
    corrections = (xy - other.keypoints.xy[matches[:, 1]]) @ [1, 1j]
    return Link(first, second, matches.astype(np.int32), corrections.astype(np.complex64))


def _by_descriptors(one: Keypoints, other: Keypoints) -> tuple[Array, Array]:
    """Matches, (N, 2), and which of them are trusted. A squared distance is twice 1 less the product."""
    found = []
    for own, theirs in zip(one.kinds, other.kinds, strict=True):
        nearest = largest_products(one.unit_descriptors(own), other.unit_descriptors(theirs))
        rows = np.flatnonzero(1 - nearest.best < MOST_RATIO**2 * (1 - nearest.second))
        rows = rows[best_of_each(nearest.rows[rows], -nearest.best[rows])]
        found.append((own.start + rows, theirs.start + nearest.rows[rows], nearest.best[rows]))
    a, b, products = map(np.concatenate, zip(*found, strict=True))
    return np.column_stack([a, b]), 1 - products < TRUSTED_RATIO**2 * (1 - np.maximum(one.twins[a], other.twins[b]))


def _is_supported(one: Keyframe, other: Keyframe, matches: Array, is_trusted: Array) -> Array:
    """Chance matches scatter, and those of a repeated pattern have no trusted neighbours that agree."""
    a, b = matches.T
    changes, counts = other.keypoints.axes[b] / one.keypoints.axes[a], np.empty(len(a))
    rows = np.column_stack([one.keypoints.xy[a], other.keypoints.xy[b], changes.real, changes.imag])
    count_support(rows, in_vectors(list(rows[is_trusted, :4].T)), REACH * one.side, counts)
    return counts >= LEAST_SUPPORT


def _aligned(keyframes: Keyframes, one: Keyframe, other: Keyframe, matches: Array) -> tuple[Array, Array]:
    """Where the second picture shows the centre of each first keypoint, and whether it does."""
    a, b = matches.T
    own, theirs = one.keypoints.axes[a], other.keypoints.axes[b]
    scales = np.maximum(TEMPLATE_SPACING, LEAST_SPACING / np.minimum(abs(own), abs(theirs)))
    warps = similarities(one.keypoints.xy[a], scales * own)
    guesses = similarities(other.keypoints.xy[b], scales * theirs)
    found, misfits = transferred(keyframes.pyramid(one), warps, keyframes.pyramid(other), guesses)
    is_near = np.hypot(*(found - guesses)[:, :, 2].T) < MOST_CORRECTION * scales * abs(theirs)
    return found[:, :, 2], is_near & (misfits < MOST_MISFIT)


def _is_rigid(first: Array, second: Array, error: float) -> Array:
    """Whether each match fits the fundamental matrix that most do; or the homography, if they fix no such matrix."""
    cv2, second, inliers = require("cv2"), second.astype(np.float32), None
    if len(first) >= LEAST_MATCHES:
        with contextlib.suppress(cv2.error):
            _, inliers = cv2.findFundamentalMat(first, second, cv2.USAC_FAST, error, CONFIDENCE, MOST_DRAWS)
        if inliers is None or not inliers.any():
            _, inliers = cv2.findHomography(first, second, cv2.RANSAC, error, None, MOST_DRAWS, CONFIDENCE)
    return np.zeros(len(first), bool) if inliers is None else inliers.ravel() > 0
