"""The `Noise` of an estimate."""

from .._kernels.bundle.noise import Noise, Totals, noise_from, student_factor
from .._kernels.runtime.jit import Array
from ..bundle.tally import Residuals, residual_sums
from ..scene.estimate import Estimate


def noise_of(estimate: Estimate, tracks: Array, residuals: Residuals | None = None) -> Noise:
    """From the `tracks` of a mask, which any given `residuals` are of."""
    residuals, inliers = residuals or residual_sums(estimate, tracks), estimate.points.inliers[tracks]
    totals = Totals(
        estimate.cameras.placed.sum(),
        len(inliers),
        inliers.sum(),
        estimate.freedom[tracks].sum(),
        residuals.frame_squares.sum(),
        residuals.distorted,
        residuals.products[tracks].sum() / max(residuals.pairs[tracks].sum(), 1e-300),
    )
    return noise_from(totals, in_view := estimate.in_view, student_factor(estimate.redundancy, in_view))
