"""`Unknowns`: which numbers of the cameras a fit may change, and what is believed of the lens beforehand."""

import copy
from dataclasses import replace

import numpy as np

from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats, struct
from ..camera.fields import (
    ASPECT,
    CENTER,
    CENTER_X,
    CENTER_Y,
    K1,
    K2,
    LENS_MODEL,
    PERSPECTIVE,
    POSE,
    POSE_SIZE,
    TURN,
    field_set,
    has,
)
from ..camera.poses import POSE_MODELS, PoseModel
from .lens import Lens
from .picture import Picture
from .thresholds import THRESHOLDS

_OF_A_POSE = field_set(*range(TURN, TURN + POSE_SIZE))
_OF_A_START = field_set(PERSPECTIVE, K1)


@struct
class LensPrior:
    """What the caller has said of the lens, and what is believed of the rest. The arrays are by field."""

    mean: Floats  # as given, or else the usual value
    deviation: Floats  # about that, should an open field be free
    held_deviation: Floats  # the same should it be held, for the uncertainty alone
    open_fields: int  # those that may be estimated, as a set
    focals: Floats  # as given: none, one, or one for each frame
    coefficients: int  # of the distortion, in a result
    may_zoom: bool
    must_zoom: bool
    may_be_fisheye: bool = False
    readout_deviation: float = 0.0  # 0 if it is given
    readout: float = 0.0  # that the observations have been corrected for

    @classmethod
    def of(cls, lens: Lens) -> "LensPrior":
        """For no picture in particular. Even a given focal length is open, so that a wrong one can be told."""
        focals = np.zeros(0) if lens.focal is None else np.ascontiguousarray(lens.focal, np.float64)
        mean = lens.as_fields(np.nanmedian(focals) if len(focals) else np.nan, lens.center or (np.nan, np.nan))
        open_fields = [PERSPECTIVE]
        if lens.aspect is None:
            open_fields += [ASPECT]
        if lens.center is None:
            open_fields += CENTER
        if lens.distortion is None:
            open_fields += [K1, K2]
        count, may_zoom = len(lens.coefficients) or 2, lens.zoom is not False
        choices = may_zoom, bool(lens.zoom), lens.model is None and lens.distortion is None
        readout = THRESHOLDS.readout_prior if lens.readout is None else 0.0
        return cls(mean, np.zeros(POSE), np.zeros(POSE), field_set(*open_fields), focals, count, *choices, readout)


@struct
class Unknowns:
    """The integers are sets of fields. It is never changed in place: the steps below give another."""

    pose: PoseModel
    prior: LensPrior
    picture: Picture
    shared: int = 0  # free, and the same in every frame of a lens
    private: int = 0  # free in each frame, as the focal length of a zoom is
    given: int = 0  # held for good
    narrow: int = 0  # free, but under their priors as held fields

    @classmethod
    def of(cls, model: str, lens: Lens, picture: Picture) -> "Unknowns":
        """For a start."""
        return unknowns_in(picture, POSE_MODELS[model], LensPrior.of(lens))

    @property
    def model(self) -> str:
        return next(name for name, pose in POSE_MODELS.items() if pose == self.pose)

    @property
    def own(self) -> int:
        """Each frame's."""
        return self.pose.unknowns | self.private

    @property
    def own_lens_fields(self) -> int:
        """Those of `own` that are not the pose's."""
        return self.own & ~_OF_A_POSE

    @property
    def unspecified(self) -> int:
        """The fields of the lens that were not given, and that its frames share."""
        return self.prior.open_fields & self.pose.lens_fields & ~self.given & ~self.private

    @property
    def at_infinity(self) -> bool:
        return self.pose.at_infinity

    @property
    def has_perspective(self) -> bool:
        return self.pose.has_perspective

    @property
    def has_given_focal(self) -> bool:
        return len(self.prior.focals) > 0

    @property
    def zooms(self) -> bool:
        return has(self.private, PERSPECTIVE)

    @property
    def is_stabilised(self) -> bool:
        return has(self.private, CENTER_X)

    @property
    def may_zoom(self) -> bool:
        """Whether it has one focal length, which it might have to give up."""
        return self.prior.may_zoom and has(self.shared, PERSPECTIVE)

    @property
    def usual(self) -> Array:
        """The lens's fields as given, or else their usual values under this model."""
        usual = copied(self.prior.mean)
        if not self.pose.has_perspective:
            usual[PERSPECTIVE] = 0.0
        return usual

    def under(self, model: str) -> "Unknowns":
        return under(self, POSE_MODELS[model])

    def freeing(self, *fields: int) -> "Unknowns":
        return freeing(self, field_set(*fields))

    def holding(self, *fields: int) -> "Unknowns":
        return holding(self, field_set(*fields))

    def with_prior(self, **changes: Array | float | bool) -> "Unknowns":
        return replace(self, prior=replace(self.prior, **changes))  # type: ignore[arg-type]


@routine
def unknowns_in(picture: Picture, pose: PoseModel, given: LensPrior) -> Unknowns:
    """For a start. The picture completes the prior."""
    prior = copy.copy(given)
    prior.mean, prior.deviation, prior.held_deviation = copied(given.mean), zeros(POSE), zeros(POSE)
    if not len(prior.focals):
        prior.mean[PERSPECTIVE] = 1 / (picture.focal_guess or picture.width)
    _believe(prior, PERSPECTIVE, (1.0, 1.0), 1 / picture.width, False)
    _believe(prior, ASPECT, THRESHOLDS.aspect_prior, 1.0, picture.is_normalized)
    for field in (K1, K2):
        _believe(prior, field, THRESHOLDS.distortion_prior, 1.0, False)
    for axis, field in enumerate((CENTER_X, CENTER_Y)):
        _believe(prior, field, THRESHOLDS.center_prior, picture.width, not picture.is_known)
        if has(prior.open_fields, field):
            prior.mean[field] = picture.middle[axis]
    return under(Unknowns(pose, prior, picture), pose)


@compact
def _believe(prior: LensPrior, field: int, deviations: tuple[float, float], unit: float, lacks_usual: bool) -> None:
    prior.deviation[field] = unit * deviations[0]
    prior.held_deviation[field] = unit * deviations[0 if lacks_usual else 1]


@compact
def under(unknowns: Unknowns, pose: PoseModel) -> Unknowns:
    """For a start with another pose model. An aspect that has been admitted stays."""
    other = Unknowns(pose, unknowns.prior, unknowns.picture, unknowns.shared & 1 << ASPECT)
    if pose.has_perspective:
        other.shared |= other.unspecified & _OF_A_START
    if pose.has_perspective and unknowns.prior.must_zoom and not unknowns.has_given_focal:
        return zooming(other)
    return other


@compact
def with_lens_model(unknowns: Unknowns, code: int) -> Unknowns:
    other, prior = copy.copy(unknowns), copy.copy(unknowns.prior)
    prior.mean = copied(prior.mean)
    prior.mean[LENS_MODEL] = code
    other.prior = prior
    return other


@compact
def freeing(unknowns: Unknowns, fields: int) -> Unknowns:
    other = copy.copy(unknowns)
    other.shared |= fields
    return other


@compact
def holding(unknowns: Unknowns, fields: int) -> Unknowns:
    other = copy.copy(unknowns)
    other.shared &= ~fields
    return other


@compact
def with_given(unknowns: Unknowns, field: int) -> Unknowns:
    """With a field that is held for good."""
    other = holding(unknowns, 1 << field)
    other.given |= 1 << field
    other.private &= ~(1 << field)
    return other


@compact
def with_private(unknowns: Unknowns, fields: int) -> Unknowns:
    """With a set of fields that each frame has to itself."""
    other = holding(unknowns, fields)
    other.private |= fields
    return other


@compact
def zooming(unknowns: Unknowns) -> Unknowns:
    return with_private(unknowns, 1 << PERSPECTIVE)


@compact
def with_all_free(unknowns: Unknowns) -> Unknowns:
    """Every unspecified field is free, and those that were held have their narrow priors."""
    other = freeing(unknowns, unknowns.unspecified)
    other.narrow = other.shared & ~unknowns.shared
    return other


@compact
def prior_deviation(unknowns: Unknowns, field: int) -> float:
    """Infinite for an unknown of which nothing is believed."""
    if not has(unknowns.prior.open_fields, field):
        return np.inf
    return unknowns.prior.held_deviation[field] if has(unknowns.narrow, field) else unknowns.prior.deviation[field]
