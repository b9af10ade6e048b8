"""A stream has one lens, which would go on fitting a slow zoom, with wrong poses."""

from ..._kernels.dense.cholesky import cholesky
from ..._kernels.dense.vectors import add_multiple
from ..._kernels.runtime.heap import zeros
from ..._kernels.runtime.routines import routine
from ..._kernels.runtime.structs import Floats, Floats2, Ints
from ...bundle.adjust import adjust
from ...bundle.resect import Scene
from ...bundle.triangulate import triangulate
from ...camera.fields import CENTER, PERSPECTIVE, POSE_SIZE, field_set
from ...camera.poses import by_pose
from ...camera.projection import by_lens, project
from ...scene.estimate import Estimate
from ...scene.points import POSITION, get4
from ...scene.thresholds import THRESHOLDS
from ...scene.unknowns import zooming

STEPS, TOLERANCE = 8, 1e-4
ZOOM_SHARE = 2 * THRESHOLDS.zoom_share  # of one frame's cost, which is noisier than a whole shot's


@routine
def has_zoomed(known: Scene, xy: Floats2, rows: Ints, camera: Floats) -> bool:
    """Whether a placed frame fits plainly better with a focal length of its own.

    `rows` are the observations' among the known points, or -1. The worse it fits anyway, the more it has to gain.
    """
    count = POSE_SIZE + 1
    equations, slopes, freedom = zeros((count + 1, count + 1)), zeros(count + 1), -1.0 * count
    for k, row in enumerate(rows):
        if row < 0:
            continue
        point = get4(known.points, POSITION, row)
        image = project(camera, point)
        for axis in range(2):
            for i, slope in enumerate(by_pose(image.seen, point[3], image.by_seen[axis])):
                slopes[i] = slope
            slopes[POSE_SIZE] = by_lens(camera, image, PERSPECTIVE)[axis]
            slopes[count] = xy[k, axis] - image.pixel[axis]
            for i, equation in enumerate(equations):
                add_multiple(equation, slopes[i], slopes)
            freedom += 1
    cholesky(equations, count + 1)
    gain, left = equations[POSE_SIZE, count] ** 2, equations[count, count] ** 2
    variance = left / freedom
    return gain > max(THRESHOLDS.glitch * variance, ZOOM_SHARE * left * max(variance / known.variance, 1.0))


def zoom_explains_center(estimate: Estimate) -> bool:
    """Along an orbit, a zoom passes for a principal point far from the middle. That is rarer, and has to fit better."""
    unknowns = estimate.unknowns
    if not (unknowns.may_zoom and unknowns.picture.is_known and field_set(*CENTER) & unknowns.shared):
        return False
    fixed, zoomed = estimate.copy(), estimate.copy()
    zoomed.unknowns = zooming(unknowns.holding(*CENTER))
    zoomed.cameras.table[:, CENTER] = unknowns.picture.middle
    scores = []
    for fit in (fixed, zoomed):
        triangulate(fit)
        scores.append(adjust(fit, STEPS, TOLERANCE).cost + fit.camera_unknowns * estimate.resolution)
    return scores[1] < scores[0] + THRESHOLDS.rival_evidence * estimate.resolution
