"""A stream has one focal length, which would go on fitting a slow zoom, with wrong poses."""

from ..._kernels.projection.camera import PERSPECTIVE
from ...bundle.adjust import adjust
from ...bundle.triangulate import triangulate
from ...scene.estimate import Estimate
from ...scene.unknowns import CENTER, Unknowns

STEPS, TOLERANCE = 8, 1e-4


def may_zoom(unknowns: Unknowns) -> bool:
    return PERSPECTIVE in unknowns.shared and unknowns.lens.zoom is None


def zoom_explains_center(estimate: Estimate) -> bool:
    """Along an orbit, a zoom passes for a principal point far from the middle. Akaike's criterion decides."""
    unknowns = estimate.unknowns
    if not (may_zoom(unknowns) and unknowns.picture.is_known and set(CENTER) & set(unknowns.shared)):
        return False
    fixed, zooming = estimate.copy(), estimate.copy()
    zooming.unknowns, zooming.cameras.table[:, CENTER] = unknowns.holding(*CENTER).zooming(), unknowns.picture.middle
    scores = []
    for fit in (fixed, zooming):
        triangulate(fit)
        scores.append(adjust(fit, STEPS, TOLERANCE).cost + 2 * fit.camera_unknowns * estimate.resolution)
    return scores[1] < scores[0]
