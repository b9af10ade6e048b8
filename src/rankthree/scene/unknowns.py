"""`Unknowns`: which numbers of the cameras a fit may change, and what is believed of the lens beforehand."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._kernels.projection.camera import (
    ASPECT,
    CENTER_X,
    CENTER_Y,
    K1,
    K2,
    K3,
    P1,
    P2,
    PERSPECTIVE,
    POSE,
    SCALE,
    SHIFT,
    SKEW,
    TURN,
)
from .._kernels.runtime.jit import Array
from .lens import Lens
from .thresholds import THRESHOLDS

TURNS, SHIFTS = (TURN, TURN + 1, TURN + 2), (SHIFT, SHIFT + 1)
CENTER, DISTORTION = [CENTER_X, CENTER_Y], [K1, K2, P1, P2, K3]

# Each frame's own unknowns under each camera model.
POSES = {
    "tripod": TURNS,
    "orthographic": (*TURNS, *SHIFTS),
    "scaled": (*TURNS, *SHIFTS, SCALE),
    "pinhole": (*TURNS, *SHIFTS, SCALE),
    "affine": (*TURNS, *SHIFTS, SCALE, ASPECT, SKEW),
}


class Picture(NamedTuple):
    """The frame's rectangle, or else the one that the tracks cover."""

    middle: tuple[float, float]
    width: float  # of its longer side
    is_known: bool
    is_normalized: bool  # whether x and y seem to have been divided by the width and the height
    rounding: float  # the variance that float32 coordinates could owe to rounding alone
    focal_guess: float | None = None


@dataclass(frozen=True)
class Unknowns:
    model: str
    lens: Lens  # as it was given
    picture: Picture
    usual: Array  # the lens's fields as given, or else their usual values
    leeway: Array  # the standard deviation of each about that, should it be free; 0 if it is given
    allowance: Array  # the same should it be held, for the uncertainty alone
    shared: tuple[int, ...] = ()  # fields of the lens that are free, and the same in every frame
    zooms: bool = False

    @classmethod
    def of(cls, model: str, lens: Lens, picture: Picture) -> "Unknowns":
        """For a start. Even a given focal length is free in it, so that a wrong one can be told from a failed start."""
        usual, priors = np.zeros(POSE), np.zeros((POSE, 2))
        usual[CENTER], usual[ASPECT], usual[SKEW] = lens.center or picture.middle, lens.aspect or 1.0, lens.skew
        if lens.aspect is None and model != "affine":
            priors[ASPECT] = THRESHOLDS.aspect_prior[0] if picture.is_normalized else THRESHOLDS.aspect_prior
        if model != "affine":
            priors[PERSPECTIVE] = 1 / picture.width
        if model in ("pinhole", "tripod"):
            usual[PERSPECTIVE] = 1 / (
                (picture.focal_guess or picture.width) if lens.focal is None else np.nanmedian(lens.focal)
            )
            if lens.center is None:
                wide, narrow = np.multiply(THRESHOLDS.center_prior, picture.width)
                priors[CENTER] = wide, narrow if picture.is_known else wide
            if lens.distortion is None:
                priors[[K1, K2]] = THRESHOLDS.distortion_prior
            else:
                usual[DISTORTION[: len(lens.distortion)]] = lens.distortion
        unknowns = cls(model, lens, picture, usual, *priors.T)
        return unknowns.freeing(*unknowns.among(PERSPECTIVE, K1)) if unknowns.has_perspective else unknowns

    @property
    def own(self) -> tuple[int, ...]:
        return POSES[self.model] + (PERSPECTIVE,) * self.zooms

    @property
    def at_infinity(self) -> bool:
        return self.model == "tripod"

    @property
    def has_perspective(self) -> bool:
        return self.model in ("pinhole", "tripod")

    @property
    def unspecified(self) -> tuple[int, ...]:
        """The fields of the lens that were not given, and that all frames share."""
        return tuple(field for field in np.flatnonzero(self.leeway).tolist() if field not in self.own)

    def under(self, model: str) -> "Unknowns":
        """Another camera model, which keeps an aspect that has been admitted."""
        other = Unknowns.of(model, self.lens, self.picture)
        return other.freeing(ASPECT) if ASPECT in self.shared else other

    def among(self, *fields: int) -> tuple[int, ...]:
        return tuple(field for field in fields if field in self.unspecified)

    def freeing(self, *fields: int) -> "Unknowns":
        return replace(self, shared=tuple(sorted({*self.shared, *fields})))

    def holding(self, *fields: int) -> "Unknowns":
        return replace(self, shared=tuple(field for field in self.shared if field not in fields))

    def given(self, field: int) -> "Unknowns":
        """With a field that is held for good."""
        leeway, allowance = (np.where(np.arange(POSE) == field, 0.0, prior) for prior in (self.leeway, self.allowance))
        return replace(
            self.holding(field), leeway=leeway, allowance=allowance, zooms=self.zooms and field != PERSPECTIVE
        )

    def zooming(self) -> "Unknowns":
        return replace(self.holding(PERSPECTIVE), zooms=True)

    def with_allowances(self) -> "Unknowns":
        """Every unspecified field is free, those that were held under their narrow priors."""
        leeway = np.where(np.isin(np.arange(POSE), self.shared), self.leeway, self.allowance)
        return replace(self.freeing(*self.unspecified), leeway=leeway)
