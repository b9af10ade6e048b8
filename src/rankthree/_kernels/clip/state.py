"""A clip as its kernels hold it.

Its frames lie in *slots*, the keyframes first, so that each stage works on the first so many. Each row of figures
has an item for every track, and unseen ones up to a whole number of vectors.
"""

from typing import NamedTuple

from ..bundle.packets import residual
from ..bundle.points import Chart
from ..dense.space import Mat3, Vec3
from ..projection.camera import Vec4
from ..runtime.jit import inline
from ..runtime.span import Span, section

KEYFRAMES = 6
POSE_UNKNOWNS = LENS_UNKNOWNS = 6  # the lens's are its fields up to the aspect
ZOOM_MODES = 3  # smooth ways in which the focal length might vary. They are always held, and only serve as a test
SHARED_UNKNOWNS = LENS_UNKNOWNS + ZOOM_MODES

# The rows of figures by track. They are those of `Points`, the whitened gradient that a point has left, and its weight.
POSITION, PIVOT, NORMAL, WHITENING, GRADIENT = 0, 4, 8, 11, 20
SQUARES, INLIERS, VIEWS, WEIGHT, TRACK_ROWS = range(23, 28)


class Clip(NamedTuple):
    cameras: Span  # (slots, FIELDS)
    xy: Span  # (slots, 2, tracks), NaN where a track is unseen
    weights: Span  # (slots, tracks): 1 for an inlier, and else 0
    squares: Span  # likewise, the squared residual
    tracks: Span  # (TRACK_ROWS, tracks)


class Rules(NamedTuple):
    """As in `Thresholds`."""

    glitch: float
    least_glitch: float
    least_noise: float
    plain_miss: float
    rejected_share: float
    track_excess: float
    uneven_excess: float
    uneven_noise: float
    beyond_infinity: float
    scene_share: float
    distance_share: float
    jitter_share: float
    weak_relief: float
    few_points: float
    linear_focal: float
    linear_tilt: float
    lens_score: float
    hinge_thickness: float
    depth_uncertainty: float
    abrupt_stop: float
    body_tracks: int
    body_cut: float
    body_noise: float
    majority: float


@inline
def first_slots(clip: Clip, count: int) -> Clip:
    return Clip(section(clip.cameras, 0, count), clip.xy, clip.weights, clip.squares, clip.tracks)


@inline
def get3(rows: Span, row: int, p: int) -> Vec3:
    """Here and below, `rows` may be numbers, or vectors with a track in each lane."""
    return rows[row, p], rows[row + 1, p], rows[row + 2, p]


@inline
def put3(rows: Span, row: int, p: int, vector: Vec3) -> None:
    rows[row, p], rows[row + 1, p], rows[row + 2, p] = vector


@inline
def get4(rows: Span, row: int, p: int) -> Vec4:
    return rows[row, p], rows[row + 1, p], rows[row + 2, p], rows[row + 3, p]


@inline
def put4(rows: Span, row: int, p: int, vector: Vec4) -> None:
    rows[row, p], rows[row + 1, p], rows[row + 2, p], rows[row + 3, p] = vector


@inline
def chart_of(tracks: Span, p: int) -> Chart:
    return Chart(get4(tracks, PIVOT, p), get3(tracks, NORMAL, p))


@inline
def whitening_of(tracks: Span, p: int) -> Mat3:
    return get3(tracks, WHITENING, p), get3(tracks, WHITENING + 3, p), get3(tracks, WHITENING + 6, p)


@inline
def freedom_of(tracks: Span, p: int) -> float:
    return 2.0 * tracks[INLIERS, p] - 3.0


@inline
def error_at(xy: Span, p: int, pixel: tuple[float, float]) -> tuple[float, float]:
    """Observed less predicted, from one frame's vectors, and zero where the track is unseen."""
    return residual((xy[0, p], xy[1, p]), pixel)
