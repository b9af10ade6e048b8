"""Tell rigid bodies apart. Each grows from a compact group of tracks that no body so far explains.

They then compete for every track. A fit of all the tracks competes too, and loses if it is a blend.
"""

import contextlib
import math
from dataclasses import dataclass, replace

import numpy as np

from .._kernels.bundle.packets import ByFrame
from .._kernels.runtime.jit import Array
from ..bundle.triangulate import triangulate
from ..quality.lens_choice import choose_lens
from ..quality.noise import noise_of
from ..quality.outliers import median
from ..quality.points import are_behind, point_errors
from ..quality.refusals import REFUSALS
from ..quality.selection import NothingFitsError, refine_roughly
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.subsets import with_tracks
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns
from .choice import first_estimate, from_seed
from .compact import Group, compact_groups, widened
from .growth import add_frames
from .keyframes import thinned
from .windows import window_frames

QUOTA = 400  # tracks of each keyframe
LASTING = 0.55  # the share of a window's tracks that last through it
MOST_BODIES, MOST_FAILURES, MOST_SPREADS = 6, 3, 8
NOISE_GROWTH = 1.5  # of a body's variance over its first group's
TELLING = 3  # degrees of freedom, under which a track fits many a body by chance


def may_have_bodies(whole: Estimate) -> bool:
    """Whether enough tracks for a body fit worse than the noise."""
    is_telling = whole.freedom >= TELLING
    variances = whole.points.squares[is_telling] / whole.freedom[is_telling]
    enough = max(THRESHOLDS.body_tracks, THRESHOLDS.least_body * len(variances))

    def are_many_over(noise: float) -> bool:
        return int(np.count_nonzero(variances > THRESHOLDS.body_cut * noise)) >= enough

    return are_many_over(_least_noise(whole.unknowns)) and are_many_over(_white_noise(whole))  # that takes a pass


def _white_noise(fit: Estimate) -> float:
    """The variance that does not persist from frame to frame, as a blend's errors do."""
    return max(fit.variance * (1 - noise_of(fit, fit.kept).slow), _least_noise(fit.unknowns))


def _least_noise(unknowns: Unknowns) -> float:
    return (THRESHOLDS.body_noise * unknowns.picture.width) ** 2


def separate_bodies(
    seen: ByFrame, order: Array, keys: Array, whole: Estimate | None, unknowns: Unknowns, rng: np.random.Generator
) -> list[Array]:
    """Masks of the tracks of each body; or none, if nothing improves on the `whole` fit."""
    search = _Search(thinned(seen, keys, QUOTA), keys, unknowns, rng, [] if whole is None else [whole])
    if not search.finds_more():
        return []
    fits = [add_frames(body, seen, order, rng) for body in search.known]
    return _compete(
        np.array([*map(_costs, fits)]), np.array([max(fit.variance, _least_noise(unknowns)) for fit in fits]), seen
    )


@dataclass
class _Search:
    sample: ByFrame
    keys: Array
    unknowns: Unknowns
    rng: np.random.Generator
    known: list[Estimate]

    def __post_init__(self) -> None:
        self.is_open = np.ones(self.sample.tracks, bool)  # neither in a body nor in a group that has failed
        self.noise = max([_least_noise(self.unknowns), *map(_white_noise, self.known)])

    def finds_more(self) -> bool:
        """Add bodies to the known ones."""
        at_first, failures = len(self.known), 0
        while len(self.known) < MOST_BODIES and failures < MOST_FAILURES and (group := self._best_group()):
            body = self._grown(group, self.unknowns) or self._grown(group, self.unknowns.under("tripod"))
            self.is_open[group.tracks] = False
            if body is not None and self._is_new(body) and _stands_apart(body):
                self.is_open[body.tracks[body.kept]] = False
                self.known.append(body)
            else:
                failures += 1
        return len(self.known) > at_first

    def _best_group(self) -> Group | None:
        """The one that fits by itself best, against how any known body explains it."""
        best, least, rest = None, 1 / THRESHOLDS.body_cut, with_tracks(self.sample, self.is_open)
        for frames in window_frames(rest, self.keys, LASTING):
            if len(frames) >= 3 and (groups := compact_groups(rest, frames)):
                explained = np.minimum(self._variances(rest, frames), self.unknowns.picture.width**2)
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
                fit = replace(Estimate.of(seen, frames, body.unknowns, cameras), variance=body.variance)
                triangulate(fit, cut=math.inf)
                variances = np.where(fit.freedom > 0, fit.points.squares / fit.freedom, math.inf)
                least[fit.tracks] = np.fmin(least[fit.tracks], variances)
        return least

    def _grown(self, group: Group, unknowns: Unknowns) -> Estimate | None:
        """First across the picture in the group's own frames, and then along the keyframes."""
        rest, most_variance = with_tracks(self.sample, self.is_open), NOISE_GROWTH * max(group.variance, self.noise)
        members = with_tracks(rest, np.bincount(widened(group, rest, most_variance), minlength=rest.tracks) > 0)
        with contextlib.suppress(NothingFitsError, *REFUSALS):
            if seed := first_estimate(members, group.frames, unknowns, self.rng):
                body = replace(seed.on_frames(seed.frames, seed.cameras, rest), most_variance=most_variance)
                if grown := from_seed(_spread(body), self.keys, self.rng):
                    choose_lens(grown)
                    return grown
        return None

    def _is_new(self, body: Estimate) -> bool:
        """Whether its tracks fit it far better than any known body.

        Any real scene has a few tracks that do so by themselves. A small body's must miss the others plainly.
        """
        rows = body.kept & (body.freedom >= TELLING)
        others = self._variances(body.seen, body.frames[body.cameras.placed])[body.tracks[rows]]
        least = THRESHOLDS.body_contrast * max(body.variance, _least_noise(self.unknowns))
        if body.points.inliers[rows].sum() < THRESHOLDS.small_body * len(self.sample.track):
            plain = (THRESHOLDS.plain_miss * self.unknowns.picture.width) ** 2
            least = max([least, plain, *(THRESHOLDS.body_cut * known.resolution for known in self.known)])
        return rows.sum() >= THRESHOLDS.body_tracks and median(others) > least


def _spread(body: Estimate) -> Estimate:
    """Take in the tracks that fit, for as long as they grow in number."""
    if not body.unknowns.has_perspective:
        body.change_model("pinhole")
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
    is_located = np.isfinite(fit.points.position[:, 0]) & ~are_behind(fit, point_errors(fit))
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
