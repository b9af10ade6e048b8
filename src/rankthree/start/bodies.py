"""Tell rigid bodies apart. Each grows from a compact group of tracks that no body so far explains.

They then compete for every track. A fit of all the tracks competes too, and loses if it is a blend.
"""

import contextlib
import math
from dataclasses import dataclass, replace

import numpy as np

from .._kernels.dense import order
from .._kernels.dense.random import Random, uniform
from .._kernels.minimal.least_median import search_subspaces
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import NothingFitsError, routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span, flattened
from ..bundle.tally import CHANGES, JUMP, residual_sums
from ..bundle.triangulate import triangulate
from ..camera.cameras import Cameras, placed_frames
from ..camera.poses import PINHOLE
from ..judge.lens_choice import choose_lens
from ..judge.noise import noise_of
from ..judge.outliers import median
from ..judge.points import is_behind, point_errors
from ..judge.refusals import REFUSALS
from ..judge.selection import refine_roughly
from ..scene.estimate import Estimate, change_model, estimate_of, freedom_of, on_frames
from ..scene.observations import ByFrame, with_tracks
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import rows_of
from ..scene.unknowns import Unknowns
from .choice import first_estimate, from_seed
from .compact import Group, compact_groups, widened
from .growth import add_frames
from .keyframes import thinned
from .two_view import matching_tracks
from .windows import frames_in, window_frames

QUOTA = 400  # tracks of each keyframe
LASTING = 0.55  # the share of a window's tracks that last through it
NEARBY = 16  # keyframes to each side, which is more than a window has
MOST_BODIES, MOST_FAILURES, MOST_SPREADS = 6, 3, 8
GROUP_BIAS = 3.0  # the noise may be so many times the variance of groups, which are chosen because they fit
NOISE_GROWTH = 1.5  # of a body's variance over its first group's
PATH_FRAMES, SUBSPACE_DRAWS = 6, 24
JUMP_CONTRAST = 8.0  # the square of a jump over the mean of all the steps of its residual
TELLING = 3  # degrees of freedom, under which a track fits many a body by chance


@routine
def may_have_bodies(whole: Estimate) -> bool:
    """Whether enough tracks for a body fit worse than the noise, and might fit each other."""
    if not len(_misfits(whole, _least_noise(whole.unknowns))):
        return False
    misfits = _without_jumps(whole, _misfits(whole, _white_noise(whole)))  # each takes a pass
    return len(misfits) >= THRESHOLDS.body_tracks and not _are_unrelated(whole, misfits)


@compact
def _misfits(whole: Estimate, noise: float) -> Span:
    """The rows of the tracks that fit far worse than that, if they are enough for a body."""
    rows, telling, count = zeros(len(whole.tracks), np.int64), 0, 0
    for p, squares in enumerate(whole.points.squares):
        if freedom_of(whole, p) >= TELLING:
            rows[count] = p
            count += squares > THRESHOLDS.body_cut * noise * freedom_of(whole, p)
            telling += 1
    return rows[: count if count >= max(THRESHOLDS.body_tracks, THRESHOLDS.least_body * telling) else 0]


@compact
def _without_jumps(whole: Estimate, rows: Span) -> Span:
    """In place. Another body parts from the scene smoothly, and a tracker that slips does so in one step."""
    sums, count = residual_sums(whole, whole.kept).by_track, 0
    for p in rows:
        rows[count] = p
        count += (whole.points.inliers[p] - 1) * sums[JUMP, p] <= JUMP_CONTRAST * sums[CHANGES, p]
    return rows[:count]


@compact
def _are_unrelated(whole: Estimate, misfits: Span) -> bool:
    """Whether dropped tracks that all last through the shot are plainly no body: a sample's subspace misses them."""
    placed, tiles = placed_frames(whole.cameras), whole.tiles
    paths, variances = zeros((len(misfits), 2 * PATH_FRAMES)), zeros(len(misfits))
    for k, p in enumerate(misfits):
        found = 0
        for row in rows_of(tiles, p // LANES):
            is_next = (
                found < PATH_FRAMES
                and tiles.frame[row, p % LANES] == placed[(len(placed) - 1) * found // (PATH_FRAMES - 1)]
            )
            if is_next:
                paths[k, 2 * found], paths[k, 2 * found + 1] = tiles.xy[row, 0, p % LANES], tiles.xy[row, 1, p % LANES]
                found += 1
        if found < PATH_FRAMES:
            return False
        variances[k] = whole.points.squares[p] / freedom_of(whole, p)
    blended, random, draws = 0, Random(0), zeros((SUBSPACE_DRAWS, 4))
    for p in misfits:
        blended += whole.kept[p]
    if blended >= THRESHOLDS.body_tracks or len(misfits) > 2 * THRESHOLDS.body_tracks:
        return False
    for k in range(4 * SUBSPACE_DRAWS):
        flattened(draws)[k] = uniform(random)
    rank, columns = THRESHOLDS.body_tracks - 1, zeros((2 * PATH_FRAMES + 1, 2 * LANES))
    least = search_subspaces(paths, draws, rank, columns, zeros((4, 2 * PATH_FRAMES)), zeros((4, 2 * PATH_FRAMES)))
    contrast = THRESHOLDS.body_cut**2  # a few tracks fit each other by chance
    return contrast * least / (2 * PATH_FRAMES - 3) > order.median(variances)


@compact
def _white_noise(fit: Estimate) -> float:
    """The variance that does not persist from frame to frame, as a blend's errors do."""
    return max(fit.variance * (1 - noise_of(fit, fit.kept).slow), _least_noise(fit.unknowns))


@compact
def _least_noise(unknowns: Unknowns) -> float:
    return (THRESHOLDS.body_noise * unknowns.picture.width) ** 2


def separate_bodies(
    seen: ByFrame, frames: Array, keys: Array, whole: Estimate | None, unknowns: Unknowns, random: Random
) -> list[Array]:
    """Masks of the tracks of each body; or none, if nothing improves on the `whole` fit."""
    search = _Search(thinned(seen, keys, QUOTA), keys, unknowns, random, [] if whole is None else [whole])
    if not search.finds_more():
        return []
    fits = [add_frames(body, seen, frames) for body in search.known]
    return _compete(
        np.array([*map(_costs, fits)]), np.array([max(fit.variance, _least_noise(unknowns)) for fit in fits]), seen
    )


@dataclass
class _Search:
    sample: ByFrame
    keys: Array
    unknowns: Unknowns
    random: Random
    known: list[Estimate]

    def __post_init__(self) -> None:
        self.is_open = np.ones(self.sample.tracks, bool)  # neither in a body nor in a group that has failed
        self.noise = max([_least_noise(self.unknowns), *map(_white_noise, self.known)])

    def finds_more(self) -> bool:
        """Add bodies to the known ones."""
        at_first, failures = len(self.known), 0
        while len(self.known) < MOST_BODIES and failures < MOST_FAILURES and (group := self._best_group()):
            seed = self._seed(group, self.unknowns) or self._seed(group, self.unknowns.under("tripod"))
            body = None if seed is None else self._grown(seed)
            self.is_open[group.tracks] = False
            if body is not None and self._is_new(body):
                self.is_open[body.tracks[body.kept]] = False
                self.known.append(body)
            else:
                failures += 1
        if len(self.known) == at_first and self._explains_little() and (body := self._from_matches()):
            self.known.append(body)
        return len(self.known) > at_first

    def _explains_little(self) -> bool:
        plain = (THRESHOLDS.plain_miss * self.unknowns.picture.width) ** 2
        return all(body.variance > plain or 2 * body.cameras.placed.sum() < len(body.frames) for body in self.known)

    def _from_matches(self) -> Estimate | None:
        """Among photographs whose tracks are mostly false, too few true ones last through a window to form a group."""
        for frames in map(frames_in, window_frames(self.sample, self.keys)[:MOST_FAILURES]):
            is_member = matching_tracks(self.sample, frames, self.unknowns.under("pinhole"), self.random)
            seed = self._seed_of(self.sample, with_tracks(self.sample, is_member), frames, self.unknowns)
            if seed and (body := self._grown(seed)) and self._is_new(body):
                return body
        return None

    def _best_group(self) -> Group | None:
        """The one that fits by itself best, against how any known body explains it."""
        best, least, rest = None, 1 / THRESHOLDS.body_cut, with_tracks(self.sample, self.is_open)
        for frames in map(frames_in, window_frames(rest, self.keys, LASTING)):
            if len(frames) >= 3 and (groups := compact_groups(rest, frames)):
                explained = np.minimum(self._variances(rest, frames), self.unknowns.picture.width**2)
                typical = GROUP_BIAS * median(np.array([group.variance for group in groups]))
                self.noise = min(self.noise, max(typical, _least_noise(self.unknowns)))  # a blend overstates it
                for group in groups:
                    if (ratio := max(group.variance, self.noise) / median(explained[group.tracks])) < least:
                        best, least = group, ratio
        return best

    def _variances(self, seen: ByFrame, frames: Array) -> Array:
        """Each track's under the known body that suits it best, of those that have cameras for most of the frames."""
        least = np.full(seen.tracks, math.inf)
        for body in self.known:
            cameras = _cameras_on(body, frames)
            if 2 * cameras.placed.sum() > len(frames):
                fit = replace(estimate_of(seen, frames, body.unknowns, cameras), variance=body.variance)
                triangulate(fit, cut=math.inf)
                variances = np.where(fit.freedom > 0, fit.points.squares / fit.freedom, math.inf)
                least[fit.tracks] = np.fmin(least[fit.tracks], variances)
        return least

    def _seed(self, group: Group, unknowns: Unknowns) -> Estimate | None:
        """Spread across the picture, in the group's own frames."""
        rest, most_variance = with_tracks(self.sample, self.is_open), NOISE_GROWTH * max(group.variance, self.noise)
        members = with_tracks(rest, np.bincount(widened(group, rest, most_variance), minlength=rest.tracks) > 0)
        return self._seed_of(rest, members, group.frames, unknowns, most_variance)

    def _seed_of(
        self, rest: ByFrame, members: ByFrame, frames: Array, unknowns: Unknowns, most_variance: float = 0.0
    ) -> Estimate | None:
        """Without a `most_variance`, the members' own fit tells the noise."""
        with contextlib.suppress(NothingFitsError, *REFUSALS):
            if seed := first_estimate(members, frames, unknowns, self.random):
                most_variance = most_variance or NOISE_GROWTH * GROUP_BIAS * seed.resolution
                return _spread(replace(on_frames(seed, rest, seed.frames, seed.cameras), most_variance=most_variance))
        return None

    def _grown(self, body: Estimate) -> Estimate | None:
        """Along the keyframes nearby, and then along all, as long as it differs from the known bodies."""
        middle = int(np.argmax(self.keys == body.frames[len(body.frames) // 2]))
        nearby = self.keys[max(middle - NEARBY, 0) : middle + NEARBY]
        for keys in [nearby, self.keys] if 2 * len(nearby) < len(self.keys) else [self.keys]:
            if not self._differs(body, 0.0) or (grown := from_seed(body, keys)) is None:
                return None
            try:
                choose_lens(body := grown)
            except NothingFitsError:
                return None
            if not _stands_apart(body):
                return None
        return body

    def _is_new(self, body: Estimate) -> bool:
        """Any real scene has some tracks that fit better alone. A small body's must miss the others plainly."""
        least = 0.0
        if body.points.inliers[body.kept & (body.freedom >= TELLING)].sum() < THRESHOLDS.small_body * len(
            self.sample.track
        ):
            plain = (THRESHOLDS.plain_miss * self.unknowns.picture.width) ** 2
            least = max([plain, *(THRESHOLDS.body_cut * known.resolution for known in self.known)])
        return self._differs(body, least)

    def _differs(self, body: Estimate, least: float) -> bool:
        """Whether its tracks fit it far better than any known body, under which their variance is over `least`."""
        rows = body.kept & (body.freedom >= TELLING)
        others = self._variances(body.seen, body.frames[body.cameras.placed])[body.tracks[rows]]
        least = max(least, THRESHOLDS.body_contrast * max(body.variance, _least_noise(self.unknowns)))
        return rows.sum() >= THRESHOLDS.body_tracks and median(others) > least


def _spread(body: Estimate) -> Estimate:
    """Take in the tracks that fit, for as long as they grow in number."""
    if not body.unknowns.has_perspective:
        change_model(body, PINHOLE)
    for _ in range(MOST_SPREADS):
        before = body.kept.sum()
        refine_roughly(body)
        if body.kept.sum() <= before:
            break
    return body


def _stands_apart(body: Estimate) -> bool:
    """A patch of a scene that deforms, or of a lens that is not modelled, has many tracks that nearly fit it."""
    is_long = body.freedom >= max(np.quantile(body.freedom[body.kept], 0.8), TELLING)
    excess = (body.points.squares / body.freedom)[is_long] / (THRESHOLDS.body_cut * body.resolution)
    return bool(np.sum((excess > 1) & (excess < 4)) <= THRESHOLDS.body_fringe * np.sum(excess <= 1))


def _cameras_on(body: Estimate, frames: Array) -> Cameras:
    cameras = Cameras.unplaced(len(body.seen.starts) - 1, body.cameras.lenses[0])
    cameras.table[body.frames] = body.cameras.table
    return cameras[frames]


def _costs(fit: Estimate) -> Array:
    """Each track's squared residuals, as if every view that is not an inlier had one at the limit."""
    triangulate(fit, cut=THRESHOLDS.glitch)
    views, costs = np.bincount(fit.seen.track, minlength=fit.seen.tracks), np.full(fit.seen.tracks, math.inf)
    lacking = (
        2
        * THRESHOLDS.body_cut
        * max(fit.variance, _least_noise(fit.unknowns))
        * (views[fit.tracks] - fit.points.inliers)
    )
    is_located = np.isfinite(fit.points.position[:, 0]) & ~is_behind(
        point_errors(fit).relative, fit.variance, fit.points.inliers
    )
    costs[fit.tracks[is_located]] = (fit.points.squares + lacking)[is_located]
    return costs


def _compete(costs: Array, variances: Array, seen: ByFrame) -> list[Array]:
    """From (bodies, P) costs. A body that explains too few tracks alone drops out, the weakest first."""
    freedom = np.maximum(2 * np.bincount(seen.track, minlength=seen.tracks) - 3, 1)
    costs = np.where(costs < 4 * THRESHOLDS.body_cut * variances[:, None] * freedom, costs, math.inf)
    while True:
        ranked, winner = np.sort([*costs, np.full(seen.tracks, math.inf)], axis=0), costs.argmin(axis=0)
        noise = variances[winner]
        is_clear = ranked[1] > np.maximum(2 * ranked[0], ranked[0] + THRESHOLDS.rival_evidence * noise)
        wins = np.bincount(winner, is_clear & (ranked[0] < THRESHOLDS.body_cut * noise * freedom), len(costs))
        if len(costs) == 1 or wins.min() >= max(THRESHOLDS.body_tracks, THRESHOLDS.least_body * wins.sum()):
            break
        costs, variances = np.delete(costs, wins.argmin(), axis=0), np.delete(variances, wins.argmin())
    # Bodies may move as one for a while, and then a long track serves the largest. A short one just cannot tell.
    is_long = freedom >= median(freedom[is_clear]) / 2 if is_clear.any() else True
    serves_largest = ~is_clear & is_long & np.isfinite(costs[wins.argmax()])
    return [(is_clear & (winner == body)) | (serves_largest & (body == wins.argmax())) for body in range(len(costs))]
