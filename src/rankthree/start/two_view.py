"""A seed for any motion: two frames' relative pose under a guessed focal length, refined with those between."""

import math

import numpy as np

from .._kernels.dense.order import median
from .._kernels.dense.random import Random
from .._kernels.dense.space import apply, cross, inner, multiple, plus, put, times, transpose, vec3
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine, succeeds
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span, as_rows
from .._kernels.runtime.structs import Floats4, Ints, Mask, struct
from ..bundle.resect import MOST_POINTS, resect, scene_of
from ..bundle.triangulate import triangulate
from ..camera.cameras import unplaced_cameras
from ..camera.fields import COEFFICIENTS, K1, PERSPECTIVE, PLACED, has
from ..camera.poses import set_pose
from ..camera.rays import unproject_pixels
from ..judge.selection import START_SLACK, refine_roughly, select
from ..scene.estimate import Estimate, copy_of, estimate_of, freedom_of, rows_of_kept
from ..scene.observations import ByFrame
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, holding
from .relative_pose import LOSS, POSE_ITEMS, SAMPLE, TRAVEL, relative_poses
from .windows import Windows, follows_homography, frames_in, shared_pixels

MOST_ROUNDS = 4  # of starts, `LANES` for each focal length
LONG_SEARCH = 16  # times as many
# The search stops when so many of its samples are likely to have held no bad track. Under a homography, several poses
# fit as well, so it goes on.
CLEAN_SAMPLES = 8.0
FOCAL_GUESSES = 1.0, 0.5, 2.5  # times the picture's width
RIVAL = 1.5  # a pose whose loss is within this factor of the best is refined too, as a plane has two
MOST_SEEDS = 5
GOOD_SEED = 0.3  # the share of a seed's points that have parallax, at which the search stops


@struct
class Seed:
    estimate: Estimate
    loss: float = math.inf
    used: int = 0  # points with parallax

    @property
    def exists(self) -> bool:
        return self.loss < math.inf


@routine
def best_seed(seen: ByFrame, windows: Windows, unknowns: Unknowns, random: Random) -> Seed:
    best = Seed(estimate_of(seen, zeros(0, np.int64), unknowns, unplaced_cameras(0, unknowns.usual)))
    most = tried = 0
    for k, row in enumerate(windows.frames):
        is_flat = follows_homography(windows.figures[k], THRESHOLDS.flat_parallax)
        seed = seeds_of(seen, frames_in(row), unknowns, random, is_flat)[0]
        used = seed.used * seed.estimate.cameras.count_placed
        if seed.exists and used > most:
            best, most = seed, used
        tried += seed.exists
        if tried == MOST_SEEDS or (seed.exists and used >= GOOD_SEED * seed.estimate.tiles.observations):
            break
    return best


@routine
def seeds_of(
    seen: ByFrame, frames: Ints, unknowns: Unknowns, random: Random, is_flat: bool = True
) -> tuple[Seed, Seed]:
    """The best for a window's frames, and a rival. Either may not exist."""
    # Distortion would grow without bound to keep a mirror image from turning back.
    blank = estimate_of(seen, frames, holding(unknowns, 1 << K1), unplaced_cameras(len(frames), unknowns.usual))
    rays = _rays_of_ends(seen, frames, unknowns)
    poses = _search(rays, unknowns, random, math.inf if is_flat else CLEAN_SAMPLES, MOST_ROUNDS)
    seeds = Seed(copy_of(blank)), Seed(blank)
    for k, chosen in enumerate(_best_and_rival(poses, rays.shape[1])):
        if chosen >= 0:
            guess = chosen // LANES % len(rays)
            _place_ends(seeds[k].estimate, _focal(unknowns, guess), rays[guess], poses[chosen])
            succeeds(_refine, seeds[k])
            seeds[k].estimate.unknowns = unknowns
    # A reversed relief can stand in for the missing distortion. With few points, the opposite is as likely.
    if seeds[0].exists and seeds[1].exists and has(unknowns.shared, K1):
        freer = Seed(copy_of(seeds[0].estimate)), Seed(copy_of(seeds[1].estimate))
        is_rich = blank.tiles.observations > THRESHOLDS.few_observations
        if is_rich and succeeds(_settle, freer[0]) and succeeds(_settle, freer[1]):
            seeds = freer
    return seeds if seeds[0].loss <= seeds[1].loss else (seeds[1], seeds[0])


@routine
def matching_tracks(seen: ByFrame, frames: Ints, unknowns: Unknowns, random: Random) -> Mask:
    """Those that agree on a relative pose of a window's ends, which a long search finds even if most are false."""
    estimate = estimate_of(seen, frames, unknowns, unplaced_cameras(len(frames), unknowns.usual))
    rays, is_matching = _rays_of_ends(seen, frames, unknowns), zeros(seen.tracks, np.bool_)
    poses = _search(rays, unknowns, random, CLEAN_SAMPLES, LONG_SEARCH * MOST_ROUNDS)
    best = _best_and_rival(poses, rays.shape[1])[0]
    guess = best // LANES % len(rays)
    _place_ends(estimate, _focal(unknowns, guess), rays[guess], poses[best])
    triangulate(estimate, math.inf)
    for p, track in enumerate(estimate.tracks):
        is_near = estimate.points.squares[p] < (THRESHOLDS.plain_miss * unknowns.picture.width) ** 2
        is_matching[track] = estimate.points.views[p] == 2 and is_near
    return is_matching


@routine
def _rays_of_ends(seen: ByFrame, frames: Ints, unknowns: Unknowns) -> Floats4:
    """(guesses of the focal length, N, 2, 3)."""
    pixels = shared_pixels(seen, frames[0], frames[len(frames) - 1])
    rays = zeros((1 if unknowns.has_given_focal else len(FOCAL_GUESSES), len(pixels), 2, 3))
    for guess, own in enumerate(rays):
        _find_rays(unknowns, _focal(unknowns, guess), pixels, own)
    return rays


@compact
def _search(rays: Span, unknowns: Unknowns, random: Random, clean_samples: float, rounds: int) -> Span:
    """Relative poses: `LANES` for the rays of each focal length in turn."""
    poses, count, least = zeros((rounds * len(rays) * LANES, POSE_ITEMS)), 0, math.inf
    while count < len(poses) and not count * max(1 - least / rays.shape[1], 0.0) ** SAMPLE > clean_samples:
        for guess in range(len(rays)):
            width = THRESHOLDS.plain_miss * unknowns.picture.width / 2 / _focal(unknowns, guess)
            relative_poses(rays[guess], width * width, random, poses[count : count + LANES])
            count += LANES
        for pose in poses[:count]:
            least = min(least, pose[LOSS])
    return poses[:count]


@compact
def _focal(unknowns: Unknowns, guess: int) -> float:
    return FOCAL_GUESSES[guess] / unknowns.prior.mean[PERSPECTIVE]


@compact
def _find_rays(unknowns: Unknowns, focal: float, pixels: Span, out: Span) -> None:
    """Through the lens's model. Under a guessed focal length, its coefficients would mean nothing."""
    camera = unplaced_cameras(1, unknowns.usual).table[0]
    camera[PERSPECTIVE] = 1 / focal
    if not unknowns.has_given_focal:
        for field in COEFFICIENTS:
            camera[field] = 0.0
    unproject_pixels(camera, as_rows(pixels), as_rows(out))
    for ray in as_rows(out):
        if not ray[2] > 0:  # no ray reaches that pixel, so any will miss
            put(ray, (0.0, 0.0, 1.0))


@compact
def _best_and_rival(poses: Span, rays: int) -> tuple[int, int]:
    """Rows of the poses; -1 if there is no rival."""
    best, rival = 0, -1
    for k, pose in enumerate(poses):
        if pose[LOSS] < poses[best, LOSS]:
            best = k
    least = RIVAL * poses[best, LOSS] + 0.02 * rays
    for k, pose in enumerate(poses):
        if pose[LOSS] < least and inner(vec3(pose[TRAVEL:]), vec3(poses[best][TRAVEL:])) < 0.9:
            rival, least = k, pose[LOSS]
    return best, rival


@compact
def _place_ends(estimate: Estimate, focal: float, rays: Span, pose: Span) -> None:
    """In a world whose origin lies on the first camera's axis at the scene's median depth, which is made `focal`."""
    rotation, travel = (vec3(pose), vec3(pose[3:]), vec3(pose[6:])), vec3(pose[TRAVEL:])
    nearness, depths, table = zeros(len(rays)), zeros(len(rays)), estimate.cameras.table
    for k, pair in enumerate(rays):
        a, b = apply(vec3(pair[0]), transpose(rotation)), vec3(pair[1])
        normal = cross(a, b)
        nearness[k] = inner(normal, normal) / (inner(cross(b, travel), normal) * pair[0, 2] + 1e-300)
        depths[k] = focal * a[2] / pair[0, 2]
    travel = times(focal * max(median(nearness), 0.0), travel)
    depth = max(median(depths) + travel[2], focal / 4)
    shift = plus(plus(travel, focal, transpose(rotation)[2]), -depth, (0.0, 0.0, 1.0))
    set_pose(table[len(table) - 1], multiple(focal / depth, rotation), times(focal / depth, shift))
    for camera in table:
        camera[PERSPECTIVE] = 1 / focal
    table[0, PLACED] = table[len(table) - 1, PLACED] = 1.0


@routine
def _refine(seed: Seed) -> None:
    estimate = seed.estimate
    select(estimate, slack=START_SLACK)
    scene, table = scene_of(estimate, estimate.seen, rows_of_kept(estimate), MOST_POINTS), estimate.cameras.table
    for place in range(1, len(table) - 1):
        resect(scene, estimate.frames[place], table[place - 1], table[place])
    _settle(seed)


@routine
def _settle(seed: Seed) -> None:
    seed.used = count_true(refine_roughly(seed.estimate).used)
    seed.loss = loss_of(seed.estimate)


@routine
def loss_of(estimate: Estimate) -> float:
    """For fits of the same tracks, whichever of those each has kept: lower as more observations fit, and fit better."""
    scale, loss = (THRESHOLDS.plain_miss * estimate.unknowns.picture.width / 8) ** 2, 0.0
    for p, squares in enumerate(estimate.points.squares):
        freedom = freedom_of(estimate, p)
        if estimate.kept[p] and freedom > 0:
            loss += freedom * (math.log1p(squares / freedom / scale) - math.log1p(64))
    return loss
