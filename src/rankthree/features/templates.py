"""The kernels that take templates and align them, for arrays."""

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking import align as kernels
from .._kernels.tracking.align import Templates
from .._kernels.tracking.patches import HALF, Pyramid
from .picture import Picture

LEAST_CORRELATION = 0.8  # with the template. Under it, the surface is covered, blurred, or has slipped away
LEAST_FIRMNESS = 0.12  # of a new template, as the kernel measures it
OVER_NOISE = 0.65  # a contrast, in the picture's noise. A patch of mere noise has half as much


def take_templates(pyramid: Pyramid, warps: Array, templates: Templates, rows: Array) -> Array:
    """Fill those rows. Gives each one's contrast along its weakest direction, in grey levels a pixel."""
    contrast = np.empty(len(rows))
    kernels.take_templates(pyramid, warps, rows, templates, contrast)
    return contrast


def take_sharp_templates(picture: Picture, warps: Array, templates: Templates, rows: Array, contrast: float) -> Array:
    """The same, for upright warps. Gives which are whole, have that contrast and more than noise, and are no edge."""
    scales = warps[:, 0, 0]
    least = np.maximum(contrast * np.sqrt(scales), OVER_NOISE * picture.noise / scales)
    is_clear = take_templates(picture.pyramid, warps, templates, rows) > least
    return is_clear & (templates.firmness[rows] > LEAST_FIRMNESS) & picture.contains(warps[:, :, 2], scales * HALF)


def aligned(pyramid: Pyramid, guesses: Array, templates: Templates, rows: Array, scales: Array) -> tuple[Array, Array]:
    """Better warps for those rows of the templates, and their misfits, which are infinite for one that is not found.

    A misfit is the shift along the template's weakest direction, in its pixels, that would change it as much as it has
    changed. An edge correlates well wherever it slides to, so its correlation alone says little.
    """
    warps, correlation = guesses.copy(), np.empty(len(rows))
    kernels.align(pyramid, warps, rows, templates, scales, correlation)
    misfits = np.sqrt(2 * np.abs(1 - correlation)) / np.maximum(templates.firmness[rows], 1e-9)
    return warps, np.where(correlation > LEAST_CORRELATION, misfits, np.inf)


def transferred(source: Pyramid, warps: Array, target: Pyramid, guesses: Array) -> tuple[Array, Array]:
    """`aligned`, for templates that are cut from the source through those warps."""
    templates, rows = Templates.empty(len(warps)), np.arange(len(warps))
    take_templates(source, warps, templates, rows)
    return aligned(target, guesses, templates, rows, np.hypot(guesses[:, 0, 0], guesses[:, 1, 0]))


def stretches(warps: Array) -> tuple[Array, Array]:
    """The singular values of their linear parts. The lesser is negative for a mirror image."""
    a, b, c, d = warps[:, 0, 0], warps[:, 0, 1], warps[:, 1, 0], warps[:, 1, 1]
    turning, mirroring = np.sqrt((a + d) ** 2 + (b - c) ** 2) / 2, np.sqrt((a - d) ** 2 + (b + c) ** 2) / 2
    return turning + mirroring, turning - mirroring
