"""From the matches of pairs to tracks among the keyframes."""

import numpy as np

from .._kernels.runtime.jit import Array
from .forest import Forest
from .keyframes import Keyframes
from .matching import Link
from .points import Points

LEAST_CONFLICTS = 4  # that count against a link. A blob that is found twice makes the odd one
DETECTION_WEIGHT = 0.05  # of a blob's own position, against a match's alignment
SOLVER_STEPS = 12


def matched_tracks(keyframes: Keyframes, links: list[Link]) -> Points:
    """In the order of their frames."""
    counts = [len(keyframe.keypoints.xy) for keyframe in keyframes]
    starts = np.cumsum([0, *counts])
    forest, edges, corrections = _joined(links, starts)
    nodes, edges = np.unique(edges, return_inverse=True)
    xy, axes, colors = (
        np.concatenate(parts)[nodes]
        for parts in zip(*((k.keypoints.xy, k.keypoints.axes, k.colors) for k in keyframes), strict=True)
    )
    offsets = axes * _offsets(edges[:, 0], edges[:, 1], corrections / axes[edges[:, 1]], len(nodes))
    _, first, track = np.unique(forest.roots(nodes), return_index=True, return_inverse=True)
    frame = np.repeat([keyframe.frame for keyframe in keyframes], counts)[nodes]
    _, visit, visits = np.unique(frame * len(first) + track, return_inverse=True, return_counts=True)
    xy = xy + np.column_stack([offsets.real, offsets.imag])
    return Points(frame, track, xy, colors[first]).only(visits[visit] == 1)


def _joined(links: list[Link], starts: Array) -> tuple[Forest, Array, Array]:
    """The tracks of all keypoints, numbered from `starts` on; and the matches that made them, with their corrections.

    The strongest links come first. One that would put known tracks elsewhere than they are known to be, more often
    than it confirms them, has mistaken one copy of a pattern for another.
    """
    forest, edges, corrections = Forest(starts[-1]), [], []
    for found in sorted(links, key=lambda found: -len(found.keypoints)):
        own, theirs = (forest.roots(np.arange(starts[k], starts[k + 1])) for k in (found.first, found.second))
        a, b = own[found.keypoints[:, 0]], theirs[found.keypoints[:, 1]]
        conflicts = (a != b) & (_is_among(a, theirs) | _is_among(b, own))
        if conflicts.sum() < max(int(np.sum(a == b)), LEAST_CONFLICTS):
            forest.join(a[~conflicts], b[~conflicts])
            edges.append(found.keypoints[~conflicts] + starts[[found.first, found.second]])
            corrections.append(found.corrections[~conflicts])
    return forest, np.vstack(edges), np.concatenate(corrections)


def _is_among(values: Array, others: Array) -> Array:
    others = np.sort(others)
    return others.take(others.searchsorted(values), mode="clip") == values


def _offsets(first: Array, second: Array, differences: Array, count: int) -> Array:
    """For each keypoint, where its track's point lies in its patch: least squares, by conjugate gradients."""

    def gathered(values: Array) -> Array:
        return np.bincount(second, values, count) - np.bincount(first, values, count)

    def solved(targets: Array) -> Array:
        solution, residual = np.zeros(count), gathered(targets)
        direction, square = residual, np.sum(residual**2)
        for _ in range(SOLVER_STEPS):
            if square < 1e-12:
                break
            image = gathered(direction[second] - direction[first]) + DETECTION_WEIGHT * direction
            length = square / np.sum(direction * image)
            solution += length * direction
            residual = residual - length * image
            last, square = square, np.sum(residual**2)
            direction = residual + square / last * direction
        return solution

    return solved(differences.real) + 1j * solved(differences.imag)
