"""Lucas–Kanade on a small picture tells where to look, and there each feature is aligned to its template."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._kernels.runtime.jit import Array
from ..._kernels.runtime.memory import frozen
from ..._kernels.tracking import align as kernels
from ...extras import require
from .corners import spread_corners

SMALL_SIDE, COARSE_SIDE = 1_000, 520  # pixels, at the most, of the pictures in which features are sought and followed
FLOW_WINDOW = 8, 8  # OpenCV's vectors hold eight pixels
LEAST_CONTRAST = 2.0  # grey levels a pixel
LEAST_CORRELATION = 0.8  # with the template. Under it, the surface is covered or has slipped away
MOST_STRETCH, MOST_SLANT = 2.4, 3.0  # of a warp: along any direction, and of one over another, as a surface turns away
REFILL, SEARCH_EVERY = 0.9, 12  # features are sought once this share of them is left, or after so many frames
LEAST_FOUND, MOST_SKIPPED = 0.25, 3  # frames that lose more are skipped, as a flash is. If more follow, it was a cut
BLOCKS = 8


class Picture(NamedTuple):
    gray: Array  # 8 bits
    small: Array
    coarse: Array  # with the same brightness and contrast in every frame
    color: Callable[[], Array]

    @classmethod
    def of(cls, gray: Array, color: Callable[[], Array]) -> "Picture":
        cv2, gray = require("cv2"), frozen(gray, np.uint8)
        coarse = _reduced(small := _reduced(gray, SMALL_SIDE), COARSE_SIDE)
        middle, spread = (value.item() for value in cv2.meanStdDev(coarse))
        levels = (128 + 45 * (np.arange(256) - middle) / max(spread, 4)).clip(0, 255).astype(np.uint8)
        return cls(gray, small, cv2.LUT(coarse, levels), color)


def _reduced(picture: Array, most_side: int) -> Array:
    while max(picture.shape) > most_side:
        picture = require("cv2").pyrDown(picture)
    return picture


class Sighting(NamedTuple):
    ids: Array
    xy: Array


class Tracker:
    """Features live in slots. After `finish`, there is an item of `sightings` for each picture."""

    def __init__(self, most: int, mask: Array | None) -> None:
        shapes = (kernels.UNKNOWNS, kernels.UNKNOWNS), (2, 3)
        patches = np.zeros((most, kernels.UNKNOWNS + 1, kernels.AREA), np.float32)
        self.features = kernels.Features(patches, *(np.zeros((most, *shape)) for shape in shapes))
        self.ids, self.mask = np.full(most, -1), mask
        self.sightings: list[Sighting] = []
        self.colors: list[Array] = []
        self._last: Picture | None = None
        self._skipped: list[Picture] = []
        self._started = self._after_search = self._since_search = 0

    def update(self, picture: Picture) -> None:
        if self._last is not None and not self._follow(self._last, picture):
            self._skipped.append(picture)
            if len(self._skipped) > MOST_SKIPPED:
                self._start_anew()
            return
        self.sightings += [Sighting(self.ids[:0], np.zeros((0, 2)))] * len(self._skipped)
        self._last, self._skipped, self._since_search = picture, [], self._since_search + 1
        count = np.count_nonzero(self.ids >= 0)
        if count < len(self.ids) and (count <= REFILL * self._after_search or self._since_search >= SEARCH_EVERY):
            self._add_features(picture)
        self.sightings.append(Sighting(self.ids[self.ids >= 0], self.features.warps[self.ids >= 0, :, 2]))

    def finish(self) -> None:
        while self._skipped:
            self._start_anew()

    def _start_anew(self) -> None:
        pictures, self._skipped, self._last, self.ids[:] = self._skipped, [], None, -1
        for picture in pictures:
            self.update(picture)

    def _follow(self, last: Picture, picture: Picture) -> bool:
        """Move the features on, and end those that are lost; unless nearly all are, and then nothing changes."""
        if not len(slots := np.flatnonzero(self.ids >= 0)):
            return True
        warps, correlation = self.features.warps.copy(), np.empty(len(slots))
        warps[slots, :, 2] = _flow(last, picture, warps[slots, :, 2])
        arguments = (
            self.features._replace(warps=warps),
            slots,
            np.empty((BLOCKS, kernels.AREA), np.float32),
            correlation,
        )
        kernels.align(BLOCKS, picture.gray, *arguments, work=100 * kernels.AREA * len(slots), types_key=0)
        is_found = correlation > LEAST_CORRELATION
        if is_found.mean() < LEAST_FOUND:
            return False
        is_found[is_found] = _faces_the_camera(warps[slots[is_found]]) & self._allows(warps[slots[is_found], :, 2])
        self.features.warps[:], self.ids[slots[~is_found]] = warps, -1
        return True

    def _allows(self, xy: Array) -> Array:
        return np.ones(len(xy), bool) if self.mask is None else self.mask[*xy[:, ::-1].astype(int).T]

    def _add_features(self, picture: Picture) -> None:
        is_live, reduction, margin = self.ids >= 0, round(len(picture.gray) / len(picture.small)), kernels.SIDE // 2 + 3
        inside, edge = np.zeros(picture.small.shape, bool), math.ceil(margin / reduction) + 1
        inside[edge:-edge, edge:-edge] = True
        taken = self.features.warps[is_live, :, 2] / reduction
        allowed = inside if self.mask is None else inside & self.mask[::reduction, ::reduction]
        xy = reduction * spread_corners(picture.small, taken, allowed, len(self.ids))[: 2 * np.sum(~is_live)] + 0.5
        new = kernels.Features(*(np.zeros((len(xy), *part.shape[1:]), part.dtype) for part in self.features))
        new.warps[:, :, :2], new.warps[:, :, 2], contrast = np.eye(2), xy, np.empty(len(xy))
        kernels.take_templates(picture.gray, new, contrast)
        chosen = np.flatnonzero(contrast > LEAST_CONTRAST)[: np.sum(~is_live)]
        slots = np.flatnonzero(~is_live)[: len(chosen)]
        for part, values in zip(self.features, new, strict=True):
            part[slots] = values[chosen]
        self.ids[slots], self._started = self._started + np.arange(len(slots)), self._started + len(slots)
        if len(chosen):
            self.colors.append(picture.color()[*xy[chosen, ::-1].astype(int).T])
        self._after_search, self._since_search = int(np.sum(self.ids >= 0)), 0


def _flow(last: Picture, picture: Picture, xy: Array) -> Array:
    cv2, reduction = require("cv2"), round(len(picture.gray) / len(picture.coarse))
    stop, start = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 0.1), (xy / reduction).astype(np.float32)
    moved, *_ = cv2.calcOpticalFlowPyrLK(
        last.coarse, picture.coarse, start, None, winSize=FLOW_WINDOW, maxLevel=3, criteria=stop
    )
    return reduction * moved.reshape(-1, 2)


def _faces_the_camera(warps: Array) -> Array:
    """Whether a patch is still seen much as it first was, by the singular values of its warp."""
    (a, b), (c, d) = warps[..., :2].transpose(1, 2, 0)
    turning, mirroring = np.hypot(a + d, b - c) / 2, np.hypot(a - d, b + c) / 2
    most, least = turning + mirroring, turning - mirroring
    return (most < MOST_STRETCH) & (least > 1 / MOST_STRETCH) & (most < MOST_SLANT * least)
