"""Flow tells where to look, and there each feature is aligned to its template."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking.align import Templates
from .._kernels.tracking.patches import HALF, VALUES
from .corners import spread_corners
from .motion import places_of, with_flow, with_neighbours
from .neighbours import largest_products
from .picture import Picture, similarities
from .templates import aligned, stretches, take_sharp_templates, take_templates, transferred

# For new features, in turn: a template's scale, its least contrast in grey levels a pixel, and the share of the
# features up to which that will do. A soft corner gets a wider template, and faint ones are only for want of better.
CHOICES = (1.0, 2.0, 1.0), (2.0, 2.0, 1.0), (1.0, 1.0, 0.6), (2.0, 1.0, 0.6)
ATTEMPTS = 2  # with each choice, to fill the free slots
# A template may misfit more as it ages. Wrong features, as on an outline, change quickly.
MISFIT_AT_FIRST, MISFIT_PER_FRAME, MISFIT_AT_LAST = 1.5, 0.03, 3.0
MOST_STRETCH = 1.6  # of a template, before it is renewed
MOST_SLANT = 3.0  # since a feature was first seen: its stretch one way over that the other way
REFILL, SEARCH_EVERY = 0.85, 12  # a share of the features that is left, and frames; fewer if there are few features
MOST_MISSED = 8  # frames, for which a lost feature is looked for
MOST_SURPRISE = 3.0  # pixels, from where its neighbours put a lost feature to where it is found
UNKNOWN_MOVE = 100.0  # of a new feature, unlike that of any old one
CLOSE_SHARE = 0.8  # of the features. A step that keeps fewer is wide, and may have slipped along a repeated pattern
MATCHABLE = 150  # features. A picture with fewer may be too bare to be matched
# Shares of the features in view: under which wide patches help out, and under which a video's frame is not followed.
BLURRED_SHARE, LEAST_SHARE = 0.5, 0.3
DISTINCT = 0.25  # the share of the features that count as unlike any other
SURE_SHARE, DISTINCT_RATIO = 0.45, 0.75  # enough of those are seen: outright, or against the share of all
BLUR_SCALES = 3.0, 6.0  # of the wide patches


class Sighting(NamedTuple):
    """The features that a frame shows."""

    ids: Array
    xy: Array
    shapes: Array  # (N, 2, 2), which take an offset from a feature in its first frame to that in this one

    @classmethod
    def empty(cls) -> "Sighting":
        return cls(np.zeros(0, np.int32), np.zeros((0, 2), np.float32), np.zeros((0, 2, 2), np.float16))


class _Search(NamedTuple):
    """What became of some features in a new picture."""

    warps: Array  # a guess, for one that is not seen
    is_found: Array  # by its template
    is_seen: Array  # by that, or by how it looked in the last picture


class Tracker:
    """Features live in slots. A lost one keeps its slot for a while, and moves with its neighbours.

    Attributes:
        colors: Those of the features, batch after batch in the order of their ids.
        started: How many there have been.
    """

    def __init__(self, most: int, are_photographs: bool) -> None:
        slots = 2 * most
        self.colors: list[Array] = [np.zeros((0, 3), np.uint8)]
        self._are_photographs = are_photographs
        self._most = most
        self._templates = Templates.empty(slots)
        self._ids = np.full(slots, -1, np.int32)
        self._warps = np.zeros((slots, 2, 3))
        self._moves = np.zeros((slots, 2))  # in the last step
        self._scales = np.ones(slots)
        self._to_template = np.zeros((slots, 2, 2))  # from offsets in the feature's first frame
        self._missed = np.zeros(slots, int)
        self._ages = np.zeros(slots, int)  # in frames
        self._is_seen = np.zeros(slots, bool)
        self.started = self._after_search = self._since_search = 0

    def sighting(self) -> Sighting:
        slots = np.flatnonzero(self._is_seen)
        warps = self._warps[slots]
        shapes = _product(warps, self._to_template[slots])
        return Sighting(self._ids[slots], warps[:, :, 2].astype(np.float32), shapes.astype(np.float16))

    def start(self, picture: Picture, is_idle: bool) -> None:
        """With none of the features so far. If it is idle it takes no new ones either, and cannot follow."""
        self._ids[:] = -1
        self._is_seen[:] = False
        self._last = picture
        if not is_idle:
            self._add_features()

    def follow(self, picture: Picture) -> bool:
        """Move the features on to the next picture, unless too few are seen there. Then nothing changes."""
        if not self._is_seen.any() or (picture.shape, picture.reduction) != (self._last.shape, self._last.reduction):
            return False
        slots = np.flatnonzero(self._ids >= 0)
        if (search := self._search(picture, slots)) is None:
            return False
        self._last = picture
        self._accept(slots, search)
        self._renew(slots[search.is_found & self._is_seen[slots]])
        self._since_search += 1
        count = np.count_nonzero(self._is_seen)
        is_due = count <= REFILL * self._after_search or self._since_search * self._most >= SEARCH_EVERY * count
        if is_due and count < self._most:
            self._add_features()
        return True

    def _search(self, picture: Picture, slots: Array) -> _Search | None:
        """A video's wide steps are followed if they can be. Photographs that are far apart are better matched."""
        before, was_seen = self._warps[slots], self._is_seen[slots]
        flowed = with_flow(before[was_seen], self._last, picture)
        warps, is_found = before.copy(), np.zeros(len(slots), bool)
        warps[was_seen], is_found[was_seen] = self._aligned(picture, flowed, slots[was_seen])
        is_wide = is_found.sum() < CLOSE_SHARE * len(flowed)
        if is_wide and self._are_photographs and len(flowed) >= min(MATCHABLE, self._most / 2):
            return None
        is_in_view = was_seen.copy()
        is_in_view[was_seen] = picture.contains(flowed[:, :, 2], HALF)
        if not is_in_view.any():
            return None
        in_view = max(float(is_in_view.sum()), len(flowed) / 2)  # a wild flow leads out of view too
        is_seen = is_found.copy()
        for scale in BLUR_SCALES:
            if is_seen.sum() >= BLURRED_SHARE * in_view:
                break
            missing = was_seen & ~is_seen
            rough = flowed[missing[was_seen]]
            warps[missing], is_seen[missing] = _through_blur(self._last, picture, before[missing], rough, scale)
        if is_seen.sum() < LEAST_SHARE * in_view:
            return None
        if is_wide and self._has_slipped(slots[is_in_view], is_seen[is_in_view]):
            return None
        return self._with_second_look(picture, slots, _Search(warps, is_found, is_seen))

    def _has_slipped(self, slots: Array, is_seen: Array) -> bool:
        """Whether only features with a twin are seen, as when each window of a façade is taken for the next."""
        values = self._templates.patches[slots, VALUES]
        likeness = largest_products(values, values).second
        is_distinct = likeness <= np.quantile(likeness, DISTINCT)
        return bool(is_seen[is_distinct].mean() < min(SURE_SHARE, DISTINCT_RATIO * is_seen.mean()))

    def _with_second_look(self, picture: Picture, slots: Array, search: _Search) -> _Search:
        """For every lost feature, however old the loss, where its neighbours or a wide patch put it."""
        before, (warps, is_found, is_seen) = self._warps[slots], search
        lost = np.flatnonzero(~is_found)
        places = places_of(before[:, :, 2], self._moves[slots])
        guesses = with_neighbours(before[lost], places[lost], places[is_seen], (warps - before)[is_seen, :, 2])
        guesses[is_seen[lost]] = warps[lost[is_seen[lost]]]
        again, is_back = self._aligned(picture, guesses, slots[lost])
        is_back &= np.hypot(*(again - guesses)[:, :, 2].T) < MOST_SURPRISE
        warps[lost] = np.where(is_back[:, None, None], again, guesses)
        is_found[lost] = is_back
        return _Search(warps, is_found, is_seen | is_found)

    def _aligned(self, picture: Picture, guesses: Array, slots: Array) -> tuple[Array, Array]:
        warps, misfits = aligned(picture.pyramid, guesses, self._templates, slots, self._scales[slots])
        return warps, misfits < np.minimum(MISFIT_AT_FIRST + MISFIT_PER_FRAME * self._ages[slots], MISFIT_AT_LAST)

    def _accept(self, slots: Array, search: _Search) -> None:
        """End the features that are out of sight, long lost, or turned away; and the youngest, if too many are back."""
        xy = search.warps[:, :, 2]
        missed = np.where(search.is_found, 0, self._missed[slots] + 1)
        most, least = stretches(_product(search.warps, self._to_template[slots]))
        lives = self._last.contains(xy, HALF / 2) & (missed <= MOST_MISSED) & (most < MOST_SLANT * least)
        lives[lives] = self._last.allows(xy[lives])
        seen = np.flatnonzero(search.is_seen & lives)
        if len(seen) > self._most:
            lives[seen[np.argsort(self._ids[slots[seen]])[self._most :]]] = False
        self._moves[slots] = xy - self._warps[slots, :, 2]
        self._warps[slots] = search.warps
        self._missed[slots] = missed
        self._ages[slots] += 1
        self._is_seen[slots] = search.is_seen & lives
        self._ids[slots[~lives]] = -1

    def _renew(self, slots: Array) -> None:
        """Only a template that still fits is replaced, and only as the view changes. So drift has few chances."""
        most, least = stretches(self._warps[slots]) / self._scales[slots]
        slots = slots[(most > MOST_STRETCH) | (least < 1 / MOST_STRETCH)]
        warps, scales = self._warps[slots], self._scales[slots]
        self._to_template[slots] = _product(warps, self._to_template[slots]) / scales[:, None, None]
        self._warps[slots] = warps = similarities(warps[:, :, 2], scales)
        take_templates(self._last.pyramid, warps, self._templates, slots)

    def _add_features(self) -> None:
        corners = spread_corners(self._last, self._warps[self._ids >= 0, :, 2], self._most)
        batches = [corners[:0]]
        for scale, contrast, share in CHOICES:
            corners, added = self._add_sharp(corners, scale, contrast, math.ceil(share * self._most))
            batches += added
        self.colors.append(self._last.colors(np.vstack(batches)))
        self._after_search, self._since_search = int(np.count_nonzero(self._is_seen)), 0

    def _add_sharp(self, corners: Array, scale: float, contrast: float, most: int) -> tuple[Array, list[Array]]:
        """Try them in turn until `most` features are seen. Gives those that failed, and batches of those added."""
        failed, added = [corners[:0]], []
        while len(slots := np.flatnonzero(self._ids < 0)[: min(len(corners), max(most - self._is_seen.sum(), 0))]):
            xy, corners = np.split(corners, [len(slots)])
            is_added = self._add_if_sharp(xy, scale, contrast, slots)
            added.append(xy[is_added])
            failed.append(xy[~is_added])
            if len(added) == ATTEMPTS:
                break
        return np.vstack(failed), added

    def _add_if_sharp(self, xy: Array, scale: float, contrast: float, slots: Array) -> Array:
        warps = similarities(xy, scale)
        is_sharp = take_sharp_templates(self._last, warps, self._templates, slots, contrast)
        slots = slots[is_sharp]
        self._ids[slots] = self.started + np.arange(len(slots))
        self.started += len(slots)
        self._warps[slots] = warps[is_sharp]
        self._moves[slots] = UNKNOWN_MOVE
        self._scales[slots] = scale
        self._to_template[slots] = np.eye(2) / scale
        self._missed[slots] = self._ages[slots] = 0
        self._is_seen[slots] = True
        return is_sharp


def _through_blur(last: Picture, picture: Picture, before: Array, guesses: Array, scale: float) -> tuple[Array, Array]:
    """Warps by wide patches of the last picture, which are coarser but outlast blur; and whether each was found."""
    wide = similarities(before[:, :, 2], scale)
    warps, misfits = transferred(last.pyramid, wide, picture.pyramid, similarities(guesses[:, :, 2], scale))
    warps[:, :, :2] = _product(warps, before) / scale
    return warps, misfits < MISFIT_AT_FIRST


def _product(first: Array, second: Array) -> Array:
    """Of the linear parts."""
    out = np.empty((len(first), 2, 2))
    for row, column in np.ndindex(2, 2):  # several times faster than matmul
        out[:, row, column] = first[:, row, 0] * second[:, 0, column] + first[:, row, 1] * second[:, 1, column]
    return out
