"""Signs that a clip has a frame that cannot be placed well, or more than one rigid body."""

import math
from typing import NamedTuple

from ..dense.order import median
from ..minimal.least_median import search_subspaces
from ..runtime.jit import inline, step
from ..runtime.span import Span, section
from .state import INLIERS, KEYFRAMES, SQUARES, VIEWS, WEIGHT, Clip, Rules, freedom_of

FRAME_EXCESS = 3.0  # a frame's variance over the clip's


class Search(NamedTuple):
    """Scratch for `search_subspaces`."""

    paths: Span  # (tracks, 2 · KEYFRAMES)
    columns: Span
    subspaces: Span


@step
def has_weak_frame(clip: Clip, slots: Span, by_frame: Span, variance: float, rules: Rules) -> bool:
    """One with few inliers, or with many contradictions, or large residuals."""
    for frame in range(len(slots)):
        count, views = by_frame[0, frame], 0.0
        for p in range(clip.tracks.shape[1]):
            views += clip.tracks[VIEWS, p] > 1 and not math.isnan(clip.xy[slots[frame], 0, p])
        is_supported = count >= max(rules.few_points, rules.majority * views)
        if not (is_supported and by_frame[1, frame] / (2 * count) < FRAME_EXCESS * variance):
            return True
    return False


@step
def may_hold_a_body(clip: Clip, white: float, draws: Span, rules: Rules, search: Search, misfits: Span) -> bool:
    """Whether many kept tracks fit far worse than the `white` noise, or most dropped ones fit each other far better."""
    paths, blended, dropped, lasting = search.paths, 0, 0, 0
    for p in range(clip.tracks.shape[1]):
        variance = clip.tracks[SQUARES, p] / freedom_of(clip.tracks, p)
        if clip.tracks[INLIERS, p] > 2 and variance > rules.body_cut * white:
            blended, dropped = blended + int(clip.tracks[WEIGHT, p]), dropped + int(not clip.tracks[WEIGHT, p])
            misfits[lasting] = variance
            lasting += _copy_path(clip, p, paths[lasting])
    if blended >= rules.body_tracks or dropped >= max(rules.body_tracks, 2 * lasting):
        return True
    if lasting < rules.body_tracks:
        return False
    rank, (trial, best) = max(rules.body_tracks - 1, lasting // 2), (search.subspaces[0], search.subspaces[1])
    least = search_subspaces(section(paths, 0, lasting), draws, rank, search.columns, trial, best)
    contrast = rules.body_cut ** max(rules.body_tracks / (rank - 3), 1.0)  # a few tracks fit each other by chance
    return contrast * least / (2 * KEYFRAMES - 3) < median(section(misfits, 0, lasting))


@inline
def _copy_path(clip: Clip, p: int, out: Span) -> bool:
    """Tells whether every keyframe sees the track."""
    total = 0.0
    for k in range(len(out)):
        out[k] = clip.xy[k // 2, k % 2, p]
        total += out[k]
    return not math.isnan(total)
