"""A stream has one focal length, which would go on fitting a slow zoom, with wrong poses."""

from ...bundle.adjust import adjust
from ...bundle.triangulate import triangulate
from ...camera.fields import CENTER, PERSPECTIVE, field_set, has
from ...scene.estimate import Estimate
from ...scene.unknowns import Unknowns, zooming

STEPS, TOLERANCE = 8, 1e-4


def may_zoom(unknowns: Unknowns) -> bool:
    return has(unknowns.shared, PERSPECTIVE) and unknowns.prior.may_zoom


def zoom_explains_center(estimate: Estimate) -> bool:
    """Along an orbit, a zoom passes for a principal point far from the middle. Akaike's criterion decides."""
    unknowns = estimate.unknowns
    if not (may_zoom(unknowns) and unknowns.picture.is_known and field_set(*CENTER) & unknowns.shared):
        return False
    fixed, zoomed = estimate.copy(), estimate.copy()
    zoomed.unknowns = zooming(unknowns.holding(*CENTER))
    zoomed.cameras.table[:, CENTER] = unknowns.picture.middle
    scores = []
    for fit in (fixed, zoomed):
        triangulate(fit)
        scores.append(adjust(fit, STEPS, TOLERANCE).cost + 2 * fit.camera_unknowns * estimate.resolution)
    return scores[1] < scores[0]
