"""Whether a refined estimate with perspective can be trusted."""

from .._kernels.runtime.jit import compact
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from .uncertainty import Uncertainty


@compact
def is_distorted(estimate: Estimate, errors: Uncertainty) -> bool:
    """Whether whole pictures are stretched or sheared against it."""
    return errors.noise.distortion > THRESHOLDS.plain_miss * estimate.unknowns.picture.width


@compact
def lacks_focal_length(estimate: Estimate, errors: Uncertainty) -> bool:
    is_found = errors.bends.turns and errors.bends.focal < THRESHOLDS.open_focal**2
    return estimate.unknowns.has_perspective and not (estimate.unknowns.has_given_focal or is_found)


@compact
def is_trusted(estimate: Estimate, errors: Uncertainty) -> bool:
    is_fixed = errors.depth <= THRESHOLDS.depth_uncertainty
    return is_fixed and not is_distorted(estimate, errors) and not lacks_focal_length(estimate, errors)
