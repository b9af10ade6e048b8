"""The route for gaps and for pinhole cameras: start, refine while dropping bad tracks, and judge."""

import math

import numpy as np

from .._kernels.affine.outliers import CUT
from .._kernels.bundle.views import ByTrack
from .._kernels.runtime.jit import Array
from .._kernels.status import Status, TrackStatus
from ..affine.restarts import SHORT, best_of_restarts
from ..linalg.metric import solve_metric
from ..linalg.records import DegenerateSceneError
from ..quality import outliers
from ..quality import refusals as verdict
from ..start.affine import JITTER_SHARE, describe_frames, falls_apart, first_cameras
from .packaging import package
from .rigs import AffineRig, Rig, RigidRig
from .sightings import Sightings, focal_length, subset
from .solution import Progress, Solution
from .spread import depth_uncertainty
from .varpro import MAX_STEPS, Fit, Refiner, evaluate

MAX_ROUNDS = 8
LOOSEST_DEPTH = 0.25  # standard deviation of a used point, in the scene's size
LOOSEST_HELPER = 2.0  # a looser point up to this is not reported, but still steadies the cameras
LEAST_IN_FRAME = 4
MIRROR_EVIDENCE = 16.0  # in χ², that the better mirror must win by


class GeneralFit:
    """One run. It works on the `kept` tracks, those with two views or more."""

    def __init__(
        self, sightings: Sightings, labels: Array, robust: bool, rng: np.random.Generator, report: Progress
    ) -> None:
        self.sightings, self.labels, self.robust, self.rng, self.report = sightings, labels, robust, rng, report
        self.kept, self.tracks = sightings.by_track()
        self.lengths = np.diff(self.tracks.starts)

    def solve(self, camera: str, intrinsics: Array | None) -> Solution:
        self.report("first cameras", 0.1)
        rig = self._first_rig(camera)
        if intrinsics is not None and isinstance(rig, RigidRig):
            self.report("both mirrors under perspective", 0.3)
            rig = self._better_mirror(rig, self.sightings.unit / focal_length(intrinsics))
        self.report("refining", 0.4)
        status, used, fit, refiner = self._refine(rig, 1e-9 if camera == "affine" else 1e-5)
        self._check_support(status)
        uncertainty = None
        if isinstance(fit.rig, RigidRig):
            self.report("judging depth", 0.85)
            uncertainty = depth_uncertainty(used, fit, fit.rig, refiner.band, self.rng)
            if not uncertainty <= verdict.MAX_DEPTH_UNCERTAINTY:
                raise verdict.too_uncertain(uncertainty)
        return package(self.sightings, self.kept, self.tracks, fit.rig, status, uncertainty)

    def _first_rig(self, camera: str) -> Rig:
        start = first_cameras(self.sightings, camera, self.labels, self.rng)
        if camera != "affine" and start.metric:
            return RigidRig.nearest(start.cameras, camera == "scaled")
        rig: Rig = AffineRig(start.cameras).moved(np.zeros((len(start.cameras), 8)))
        _, used, fit, _ = self._refine(rig, 1e-6)
        if camera == "affine" or self.sightings.frames <= SHORT:
            fit = best_of_restarts(used, fit, start.noise, self.rng, self.report)
        rig = fit.rig
        if camera == "affine":
            return rig
        matrices = rig.matrices.copy()
        (q,), _, _, (status,) = solve_metric(matrices[None, :, :2, :3], camera)
        if status != Status.OK:
            raise verdict.too_uncertain(math.inf)
        matrices[..., :3] = matrices[..., :3] @ q
        return RigidRig.nearest(matrices, camera == "scaled")

    def _better_mirror(self, rig: RigidRig, perspective: float) -> Rig:
        fit = evaluate(self.tracks, rig)
        _, helpful = self._judge(fit, cut=2 * CUT)
        used, centered = subset(self.tracks, helpful), rig.about(np.median(fit.points[helpful], axis=0))
        starts = [evaluate(used, centered.as_pinhole(perspective, mirrored)) for mirrored in (False, True)]
        better, worse = sorted((Refiner(1e-5).refine(used, start, 40, 1e-4) for start in starts), key=lambda f: f.cost)
        if worse.cost < better.cost * (1 + 2e-4 + MIRROR_EVIDENCE / (2 * len(used.frame))):
            raise DegenerateSceneError(
                "the perspective is too weak to tell the scene from its mirror image. Leave out the intrinsics, "
                "and choose between the result and its mirrored() twin."
            )
        return better.rig

    def _refine(self, rig: Rig, tolerance: float) -> tuple[Array, ByTrack, Fit, Refiner]:
        """Test all tracks, dropped ones too, and refine on those that pass, until the choice stands."""
        refiner, status = Refiner(), np.full(len(self.kept), -1)
        for count in range(MAX_ROUNDS):
            self.report("refining", 0.4 + 0.4 * count / MAX_ROUNDS)
            fit = evaluate(self.tracks, rig)
            previous, (status, helpful) = status, self._judge(fit, CUT)
            used = subset(self.tracks, helpful)
            self._check_frames(used)
            last = not self.robust or count == MAX_ROUNDS - 1 or np.mean(status != previous) < 0.005
            fit = fit if used is self.tracks else evaluate(used, rig)
            fit = refiner.refine(used, fit, *((MAX_STEPS, tolerance) if last else (10, 1e-2)))
            rig = fit.rig
            if last:
                break
        return status, used, fit, refiner

    def _judge(self, fit: Fit, cut: float) -> tuple[Array, Array]:
        """Each track's status, and whether it goes into the fit."""
        status = np.zeros(len(self.kept), np.int8)
        if not self.robust:
            return status, status == TrackStatus.USED
        squares, freedom = np.add.reduceat(fit.squares, self.tracks.starts[:-1]), 2 * self.lengths - 3
        doubts = _relative_doubts(fit, max(float(np.median(squares / freedom)), 1e-10))
        if not fit.rig.perspective:
            support = np.bincount(self.tracks.frame, np.repeat(doubts < LOOSEST_DEPTH, self.lengths))
            jitter = np.add.reduceat((1 / np.maximum(support - 3, 1))[self.tracks.frame], self.tracks.starts[:-1])
            doubts[doubts**2 * jitter > JITTER_SHARE] = np.inf  # in a pause, the cameras' own errors pass for parallax
        status[~(doubts < LOOSEST_DEPTH)] = TrackStatus.NO_PARALLAX
        status[~outliers.passing(outliers.excess(squares, freedom, 1e-11), cut)] = TrackStatus.OUTLIER
        return status, (status != TrackStatus.OUTLIER) & (doubts < LOOSEST_HELPER)

    def _check_frames(self, used: ByTrack) -> None:
        self._refuse_starved(np.bincount(used.frame, minlength=self.sightings.frames) < LEAST_IN_FRAME)

    def _check_support(self, status: Array) -> None:
        """A wrong camera can stand by having the tracks that contradict it dropped."""
        rows = np.repeat(status, self.lengths)
        used, dropped, seen = (
            np.bincount(self.tracks.frame[chosen], minlength=self.sightings.frames)
            for chosen in (rows == TrackStatus.USED, rows == TrackStatus.OUTLIER, slice(None))
        )
        self._refuse_starved(used == 0)
        if (overruled := 3 * dropped > 2 * seen).any():
            raise DegenerateSceneError(
                f"most of the tracks in frames {describe_frames(overruled, self.labels)} contradict the best model "
                "found. The scene is not rigid there, the tracker failed, or the perspective is too strong for an "
                "affine start. Leave those frames out."
            )

    def _refuse_starved(self, starved: Array) -> None:
        if starved.all():
            raise verdict.too_uncertain(math.inf)
        if starved.any():
            raise falls_apart([~starved], starved, self.labels)


def _relative_doubts(fit: Fit, variance: float) -> Array:
    """Each point's standard deviation over the scene's, which the better known half of the points give."""
    looseness = np.einsum("pii->p", fit.covariances)
    quartiles = np.percentile(fit.points[looseness <= np.median(looseness)], [25, 75], axis=0)
    return np.sqrt(variance * looseness / np.square((quartiles[1] - quartiles[0]) / 1.35).mean())
