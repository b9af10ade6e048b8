"""How well the scale carries over at each frame, from the frames before it to those after it.

Only a track with parallax on both sides of a frame can carry it. Where a camera stands still or only turns for longer
than its tracks live, none has, and a fit joins the two sides at whatever scale the noise suggests.
"""

import math

import numpy as np

from .._kernels.dense.order import numbers_up_to
from .._kernels.dense.space import Vec3, cross, inner, plus, put, vec3
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Mask, struct
from ..bundle.tally import ends_of_tracks
from ..camera.fields import PERSPECTIVE, PLACED
from ..camera.poses import Vec4, center_of
from ..scene.estimate import Estimate
from ..scene.points import POSITION, get4
from ..scene.thresholds import THRESHOLDS

LEAST_PARALLAX = 2.0  # standard deviations of the noise. The cameras' own errors feign less
FIRM, NEGLIGIBLE = 0.02, 0.005  # errors of the scale. At the second, a frame needs no further tracks


@struct
class Links:
    is_weak: Mask  # by place: the frames that do not carry the scale, between others that do
    error: float = 0.0  # the largest relative standard error of the scale, of those that carry it at all


@routine
def links_of(estimate: Estimate) -> Links:
    links = Links(zeros(len(estimate.frames), np.bool_))
    if estimate.unknowns.at_infinity or not estimate.unknowns.has_perspective:
        return links
    ends = ends_of_tracks(estimate)
    information, support = _carried(estimate, ends)
    start, stop = _between_firm_frames(information, support)
    if start < stop:
        start, stop = _up_to_firm_points(estimate, ends, start, stop)
    weakest = math.inf
    for place in range(start, stop):
        if support[place] >= 1:
            weakest = min(weakest, information[place])
        else:
            links.is_weak[place] = estimate.cameras.table[place, PLACED] > 0
    links.error = math.sqrt(max(1 / weakest - NEGLIGIBLE**2, 0.0))
    return links


@compact
def _between_firm_frames(information: Span, support: Span) -> tuple[int, int]:
    """The two ends of a path never carry the scale, and need not: they have hardly travelled."""
    start, stop = len(information), 0
    for place, own in enumerate(information):
        if support[place] >= 1 and own * FIRM**2 >= 1:
            start, stop = min(start, place), place
    return start, stop


@compact
def _up_to_firm_points(estimate: Estimate, ends: Span, start: int, stop: int) -> tuple[int, int]:
    """An end that fixes points of its own has travelled after all, and the scale must carry over to those."""
    begun, ended = zeros(len(estimate.frames), np.int64), zeros(len(estimate.frames), np.int64)
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            begun[ends[0, p]] += 1
            ended[ends[1, p]] += 1
    before = after = 0
    for place in range(len(ended)):
        before += ended[place]
        after += begun[len(begun) - 1 - place]
        if before >= THRESHOLDS.frame_points:
            start = min(start, place)
        if after >= THRESHOLDS.frame_points:
            stop = max(stop, len(begun) - place)
    return start, stop


@compact
def _carried(estimate: Estimate, ends: Span) -> tuple[Span, Span]:
    """By place: the information on the scale, and its share of what is needed, which no two tracks can give alone."""
    table = estimate.cameras.table
    centers, information, support = zeros((len(table), 3)), zeros(len(table)), zeros(len(table))
    following = numbers_up_to(len(table) + 1)  # leads on to the next frame that still needs tracks
    for place, camera in enumerate(table):
        put(centers[place], center_of(camera))
        following[place] += not camera[PLACED]
    for p, is_kept in enumerate(estimate.kept):
        if not is_kept or estimate.points.inliers[p] < 3:
            continue
        point, place = get4(estimate.points.table, POSITION, p), _next_open(following, ends[0, p] + 1)
        while place < ends[1, p]:
            first, own, last = vec3(centers[ends[0, p]]), vec3(centers[place]), vec3(centers[ends[1, p]])
            parallax = min(_squared_angle(point, first, own), _squared_angle(point, own, last))
            score = parallax / (estimate.resolution * table[place, PERSPECTIVE] ** 2)
            if score > LEAST_PARALLAX**2:
                information[place] += score / 4  # each side's depth rests on two pixels
                support[place] += min(score / 4 * THRESHOLDS.depth_uncertainty**2, 0.4)
            if support[place] >= 1 and information[place] * NEGLIGIBLE**2 >= 1:
                following[place] = place + 1
            place = _next_open(following, place + 1)
    return information, support


@inline
def _next_open(following: Span, place: int) -> int:
    while following[place] != place:
        following[place] = following[following[place]]
        place = following[place]
    return place


@inline
def _squared_angle(point: Vec4, first: Vec3, second: Vec3) -> float:
    """Its sine's, between the lines of sight from two positions."""
    a, b = plus(point[:3], -point[3], first), plus(point[:3], -point[3], second)
    return inner(cross(a, b), cross(a, b)) / (inner(a, a) * inner(b, b))
