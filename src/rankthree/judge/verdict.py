"""Whether a refined estimate can be trusted."""

from .._kernels.runtime.jit import compact
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from .uncertainty import Uncertainty


@compact
def is_distorted(estimate: Estimate, errors: Uncertainty) -> bool:
    """Whether whole pictures are stretched or sheared against it."""
    return errors.noise.distortion > THRESHOLDS.plain_miss * estimate.unknowns.picture.width


@compact
def misses_tracks(estimate: Estimate, errors: Uncertainty) -> bool:
    """Whether its residuals are far above the noise, as those of a blend of several bodies are."""
    is_harmless = estimate.variance < (THRESHOLDS.least_glitch * estimate.unknowns.picture.width) ** 2
    return not is_harmless and (1 - errors.noise.slow) * THRESHOLDS.most_misfit**2 < 1


@compact
def lacks_focal_length(estimate: Estimate, errors: Uncertainty) -> bool:
    is_found = errors.bends.turns and errors.bends.focal < THRESHOLDS.open_focal**2
    return estimate.unknowns.has_perspective and not (estimate.unknowns.has_given_focal or is_found)


@compact
def is_trusted(estimate: Estimate, errors: Uncertainty) -> bool:
    is_fixed = errors.depth <= THRESHOLDS.depth_uncertainty
    fits = not (is_distorted(estimate, errors) or misses_tracks(estimate, errors))
    return is_fixed and fits and not lacks_focal_length(estimate, errors)
