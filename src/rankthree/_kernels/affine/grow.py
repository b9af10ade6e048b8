"""Grow a reconstruction frame by frame, from a few frames whose cameras are given."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel, step
from ..runtime.span import Span, section, span
from .beliefs import OWNER, REJECTIONS, ROWS, SURPRISE, Rules, is_far_off, learn, place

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
            support, misfit = (len(track), 0.0) if given else place(track, xy, beliefs, rules, camera, known)
            if support:
                for k in range(len(track)):
                    learn(beliefs[track[k]], xy[k], camera, support)
                if rules.careful and not given:
                    _remember_misses(known, support, misfit, beliefs)
                growth.placed[frame], count = True, count + 1
    return count


@step
def _remember_misses(known: Array, count: int, misfit: float, beliefs: Span) -> None:
    """A stray track's point soon moves to hide it, so one that was far off places no more cameras."""
    for k in range(count):
        entry = span(known)[k]
        beliefs[int(entry[OWNER])][REJECTIONS] += is_far_off(entry[SURPRISE], misfit)
