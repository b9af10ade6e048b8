"""Grow a reconstruction frame by frame, from a few frames whose cameras are given."""

from typing import NamedTuple

import numpy as np

from ..jit import Array, kernel
from ..span import section, span
from .beliefs import ROWS, Rules, learn, place

MOST_POINTS = 200  # more would hardly improve a start


class Growth(NamedTuple):
    """Frame f has the observations `starts[f]` to `starts[f + 1]`."""

    starts: Array
    track: Array
    xy: Array
    beliefs: Array
    cameras: Array  # (F, 3, 4)
    placed: Array


@kernel
def grow(growth: Growth, rules: Rules, order: Array, given: bool) -> int:
    """Place as many as can be of the frames in `order`, unless their cameras are `given`. Gives their number."""
    known, count = np.empty((MOST_POINTS, ROWS, 3)), 0
    for frame in order:
        if not growth.placed[frame]:
            first, last = growth.starts[frame], growth.starts[frame + 1]
            track, xy = section(span(growth.track), first, last), section(span(growth.xy), first, last)
            camera, beliefs = span(growth.cameras)[frame], span(growth.beliefs)
            support = len(track) if given else place(track, xy, beliefs, rules, camera, known)[0]
            if support:
                learn(track, xy, camera, support, beliefs)
                growth.placed[frame], count = True, count + 1
    return count
