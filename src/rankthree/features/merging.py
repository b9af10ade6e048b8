"""Matched tracks take over the followed ones beside them, so that a match holds whole runs of frames together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .arrays import best_of_each, ranges
from .neighbours import nearest_points
from .points import Points
from .tracker import Sighting

MOST_OFFSET = 4.0  # pixels from a feature, within which its warp tells how a point moves


class _Adoptions(NamedTuple):
    feature: Array
    track: Array
    offset: Array  # in the feature's first frame
    distance: Array


def followed_tracks(sightings: Sequence[Sighting], colors: Array) -> Points:
    frame = np.arange(len(sightings)).repeat([len(sighting.ids) for sighting in sightings])
    track, xy = (np.concatenate([sighting[part] for sighting in sightings]) for part in range(2))
    return Points(frame, track.astype(np.int64), xy, colors)


def merged(followed: Points, sightings: Sequence[Sighting], matched: Points) -> Points:
    """The matched tracks get the numbers after the followed ones."""
    lives = np.bincount(followed.track, minlength=len(followed.colors))
    taken = _adoptions(sightings, lives, matched)
    starts = lives.cumsum() - lives
    rows = np.argsort(followed.track, kind="stable")[ranges(starts[taken.feature], lives[taken.feature])]
    track, offset, distance = (np.repeat(part, lives[taken.feature], axis=0) for part in taken[1:])
    shapes = np.concatenate([sighting.shapes for sighting in sightings])[rows]
    frame, track = np.append(matched.frame, followed.frame[rows]), np.append(matched.track, track)
    xy = np.vstack([matched.xy, followed.xy[rows] + np.einsum("nij,nj->ni", shapes, offset)])
    # Where a track has several positions in a frame, a followed one keeps its path smooth.
    best = best_of_each(frame * len(matched.colors) + track, np.append(np.full(len(matched.xy), MOST_OFFSET), distance))
    is_left = np.ones(len(followed.track), bool)
    is_left[rows] = False
    return followed.only(is_left).followed_by(Points(frame, track, xy, matched.colors).only(best))


def _adoptions(sightings: Sequence[Sighting], lives: Array, matched: Points) -> _Adoptions:
    """Each feature goes to the track that comes nearest to it in any keyframe."""
    found = [_Adoptions(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 2)), np.zeros(0))]
    frames, starts, counts = np.unique(matched.frame, return_index=True, return_counts=True)
    for frame, start, count in zip(frames, starts, counts, strict=True):
        ids, xy, shapes = (part[lives[sightings[frame].ids] > 1] for part in sightings[frame])
        rows = start + nearest_points(xy, matched.xy[start : start + count])
        offsets = matched.xy[rows] - xy
        distances = np.hypot(*offsets.T)
        near = distances < MOST_OFFSET
        at_first = np.linalg.solve(shapes[near].astype(float), offsets[near, :, None])[..., 0]
        found.append(_Adoptions(ids[near], matched.track[rows[near]], at_first, distances[near]))
    every = _Adoptions(*map(np.concatenate, zip(*found, strict=True)))
    best = best_of_each(every.feature, every.distance)
    return _Adoptions(*(part[best] for part in every))
