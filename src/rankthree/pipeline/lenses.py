"""A lens for each camera that took some of the pictures, where the start has had one for all or one for each frame."""

from dataclasses import replace

import numpy as np

from .._kernels.runtime.jit import Array
from ..camera.fields import K1, PERSPECTIVE, field_set
from ..judge.private_fields import shows_zoom
from ..judge.selection import refine_roughly
from ..scene.estimate import Estimate
from ..scene.model import by_use
from ..scene.unknowns import freeing


def with_lenses(estimate: Estimate, lens_of_frame: Array) -> Estimate:
    """`lens_of_frame` is by frame number. The estimate stays as it is if its frames differ within those lenses too."""
    firsts, of_frame = by_use(lens_of_frame[estimate.frames, None], estimate.cameras.placed)
    if len(firsts) == 1 or not estimate.unknowns.has_perspective:
        return estimate
    grouped, unknowns = estimate.copy(), replace(estimate.unknowns, private=0)
    grouped.unknowns = freeing(unknowns, unknowns.unspecified & field_set(PERSPECTIVE, K1) | estimate.unknowns.private)
    grouped.constraints = replace(estimate.constraints, lens_of_frame=of_frame, lenses=len(firsts))
    if estimate.unknowns.private:
        for lens in range(len(firsts)):
            is_own = of_frame == lens
            grouped.cameras.lenses[is_own] = np.median(
                estimate.cameras.lenses[is_own & estimate.cameras.placed], axis=0
            )
    refine_roughly(grouped)
    return estimate if estimate.unknowns.zooms and shows_zoom(grouped) else grouped
