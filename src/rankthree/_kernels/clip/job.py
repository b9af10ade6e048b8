"""What the loop over short clips is given, and what it gives back."""

import math
from enum import IntEnum
from typing import NamedTuple

from ..dense.space import put, times
from ..dense.vectors import fill, rescale
from ..runtime.jit import Array, step
from ..runtime.span import Span, flattened
from ..status import TrackStatus
from .lens import Beliefs
from .state import INLIERS, LENS_UNKNOWNS, VIEWS, WEIGHT, Clip, Rules, get3
from .uncertainty import FIRM, POINT


class Doubt(IntEnum):
    """Why a clip was left unsolved."""

    NONE = 0
    START = 1
    FIT = 2  # it does not converge, or some tracks lie still
    FRAME = 3
    LENS = 4  # it is unusual, or loose
    BODY = 5  # some tracks may follow another
    DEPTH = 6


class Plan(NamedTuple):
    """What all the clips share."""

    slots: Array  # of each frame
    resections: Array  # (F - 2, 2): a slot, and the one that it starts from
    pose_draws: Array  # for `place_ends`
    pose_starts: Array
    body_draws: Array  # for `may_hold_a_body`
    signs: Array  # for `bends_of`
    rules: Rules


class Given(NamedTuple):
    """Like `Results`, these are arrays with a leading axis for the clip, which `spans_at` takes away."""

    xy: Span  # (F, P, 2)
    beliefs: Beliefs


class Results(NamedTuple):
    """Rows follow the frames, and lengths are in the cameras' own unit."""

    cameras: Span  # (F, FIELDS)
    points: Span
    by_frame: Span  # (2, F): the count of the used tracks' inliers, and their squares
    track_rms: Span
    point_errors: Span
    uncertainty: Span  # of the depth, and of the focal length
    status: Span
    is_rejected: Span  # (F, P)


@step
def load(xy: Span, slots: Span, clip: Clip) -> bool:
    """False if any coordinate is infinite."""
    fill(flattened(clip.xy), math.nan)
    largest = 0.0
    for frame in range(len(xy)):
        for p in range(xy.shape[1]):
            x, y = xy[frame, p, 0], xy[frame, p, 1]
            if not (math.isnan(x) or math.isnan(y)):
                clip.xy[slots[frame], 0, p], clip.xy[slots[frame], 1, p], largest = x, y, max(largest, abs(x) + abs(y))
    return largest < math.inf


@step
def put_cameras(clip: Clip, slots: Span, beliefs: Beliefs, out: Results) -> None:
    """A number of the lens that was held gets exactly its usual value."""
    for frame in range(len(slots)):
        rescale(out.cameras[frame], 1.0, clip.cameras[slots[frame]])
        for field in range(LENS_UNKNOWNS):
            if not beliefs.is_free[field]:
                out.cameras[frame, field] = beliefs.usual[field]


@step
def put_tracks(clip: Clip, xy: Span, slots: Span, errors: Span, out: Results) -> None:
    tracks = clip.tracks
    for p in range(len(out.points)):
        is_used, squares = errors[FIRM, p] > 0, 0.0
        put(out.points[p], times(1.0 if is_used else math.nan, get3(errors, POINT, p)))
        for frame in range(len(slots)):
            weight = clip.weights[slots[frame], p]
            out.is_rejected[frame, p] = is_used and not weight and not math.isnan(xy[frame, p, 0] + xy[frame, p, 1])
            squares += clip.squares[slots[frame], p] * (weight if is_used else 1.0)
        out.track_rms[p] = math.sqrt(squares / 2 / tracks[INLIERS if is_used else VIEWS, p])
        if tracks[VIEWS, p] < 2:
            out.status[p], out.track_rms[p] = TrackStatus.TOO_FEW_VIEWS.value, math.nan
        elif tracks[WEIGHT, p]:
            out.status[p] = TrackStatus.USED.value if is_used else TrackStatus.NO_PARALLAX.value
        else:
            out.status[p] = TrackStatus.OUTLIER.value
