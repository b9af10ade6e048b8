"""The cameras' derivatives and the reduced camera system, against finite differences and dense matrices."""

import dataclasses

import cv2
import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.bundle import dense, solver
from rankthree.bundle.move import move_cameras
from rankthree.bundle.system import linearize, multiply, system_of
from rankthree.bundle.triangulate import triangulate
from rankthree.camera import fields
from rankthree.camera.fields import ASPECT, CENTER_X, CENTER_Y, COEFFICIENTS, FOCAL, PERSPECTIVE, SHIFT, SKEW
from rankthree.scene.unknowns import zooming
from rankthree.storage.stores import file_store
from tests.checks import assert_is_jacobian, finite_differences
from tests.shots import at_the_truth

PINHOLE = r3.Lens(center=(650, 340), distortion=(-0.1, 0.03, 0.002, -0.001, 0.01), aspect=1.02)
FISHEYE = r3.Lens(center=(650, 340), distortion=(0.2, 0.03, -0.02, 0.01), aspect=1.02, model="fisheye")
STEPS = {PERSPECTIVE: 1e-9, FOCAL: 1e-9, CENTER_X: 1e-3, CENTER_Y: 1e-3, SHIFT: 1e-3, SHIFT + 1: 1e-3}


def pixels(cameras, points):
    """OpenCV's projection of homogeneous points, (F, P, 2)."""
    out = []
    for lens, pose in zip(cameras.lenses, cameras.poses, strict=True):
        rho, distortion, still = lens[PERSPECTIVE], lens[list(COEFFICIENTS)], np.zeros(3)
        seen = points @ pose.T + np.outer(points[:, 3], [0, 0, 1 / rho])
        if lens[fields.LENS_MODEL]:
            ideal = cv2.fisheye.projectPoints(seen[:, None], still, still, np.eye(3), distortion[:4])[0][:, 0]
        else:
            ideal = cv2.projectPoints(seen, still, still, np.eye(3), distortion)[0][:, 0]
        out.append(ideal @ np.array([[1, 0], [lens[SKEW], lens[ASPECT]]]) / rho + lens[fields.CENTER])
    return np.array(out)


class Problem:
    """A system, and the same as dense Jacobians by finite differences."""

    def __init__(self, motion, frames, count, life, kind):
        shot = synthetic.shot(motion, frames, count, life=life, speed=40 / frames)
        self.estimate = estimate = at_the_truth(shot, lens=FISHEYE if kind == "fisheye" else PINHOLE)
        free = CENTER_X, CENTER_Y, ASPECT, SKEW, *COEFFICIENTS[: 4 if kind == "fisheye" else 5]
        unknowns = zooming(estimate.unknowns) if kind == "zoom" else estimate.unknowns
        if kind == "three lenses":
            unknowns, free = unknowns.holding(PERSPECTIVE), (FOCAL, CENTER_X, COEFFICIENTS[0])
            estimate.constraints = dataclasses.replace(
                estimate.constraints, lens_of_frame=np.arange(frames) % 3, lenses=3
            )
            estimate.cameras.lenses[1::3, [fields.LENS_MODEL, COEFFICIENTS[0], CENTER_X]] += 1, 0.33, 2
            triangulate(estimate)
        estimate.unknowns = unknowns.freeing(*free).with_prior(open_fields=0)
        self.system = system = system_of(estimate, estimate.unknowns)
        linearize(system)
        self.xy = shot.tracks.to_array()[:, estimate.tracks[estimate.kept]]
        self.points, self.is_seen = estimate.points.position[estimate.kept], np.isfinite(self.xy)

        kinds = np.full(system.right.shape, -1)
        kinds[:frames, : system.own] = system.columns[: system.own]
        shared = system.columns[system.own :]
        kinds[frames:].reshape(estimate.constraints.lenses, -1)[:, : len(shared)] = shared
        self.free = kinds >= 0
        self.steps = np.array([STEPS.get(kind, 1e-6) for kind in kinds[self.free]])
        by_cameras = finite_differences(lambda step: self.after(step)[self.is_seen], self.steps)
        self.projected = by_cameras.copy()  # less what the points can absorb
        by_points = finite_differences(
            lambda step: pixels(estimate.cameras, self.points + step)[self.is_seen], [1e-3] * 3 + [1e-6]
        )
        for track in range(len(self.points)):
            rows = np.nonzero(self.is_seen)[1] == track
            basis = np.linalg.svd(by_points[rows] * [1, 1, 1, 1e-3], full_matrices=False)[0][:, :3]
            self.projected[rows] -= basis @ (basis.T @ by_cameras[rows])
        self.matrix = self.projected.T @ self.projected

    def padded(self, step):
        vector = np.zeros(self.free.shape)
        vector[self.free] = step
        return vector

    def times(self, step):
        multiply(self.system, self.padded(step), out := np.zeros(self.free.shape))
        return -out

    def after(self, step):
        cameras = self.estimate.cameras.copy()
        move_cameras(cameras, self.estimate.unknowns, self.estimate.constraints.lens_of_frame, self.padded(step))
        return pixels(cameras, self.points)


@pytest.fixture(
    scope="module",
    params=[
        ("orbit", 3, 19, np.inf, "pinhole"),
        ("walk", 9, 23, 7, "pinhole"),
        ("dolly", 17, 21, 9, "zoom"),
        ("orbit", 25, 17, 20, "fisheye"),
        ("dolly", 20, 25, 9, "three lenses"),
    ],
    ids=str,
)
def problem(request):
    return Problem(*request.param)


def test_the_gradient(problem):
    residuals = (problem.xy - pixels(problem.estimate.cameras, problem.points))[problem.is_seen]
    sizes = np.linalg.norm(problem.projected, axis=0) * np.linalg.norm(residuals)
    found = problem.system.right[problem.free]
    np.testing.assert_allclose(found / sizes, residuals @ problem.projected / sizes, atol=1e-5)


def test_the_product_is_the_dense_matrix(problem):
    found = np.array([problem.times(unit)[problem.free] for unit in np.eye(len(problem.steps))])
    scale = np.outer(*[problem.matrix.diagonal() ** -0.5] * 2)
    np.testing.assert_allclose(found * scale, problem.matrix * scale, atol=1e-4)


@pytest.mark.parametrize("solves", [10**6, -(10**6)], ids=["factor", "clusters"])
def test_each_solver_agrees_with_the_dense_one(problem, solves, rng):
    chosen = solver.undamped_solver(problem.system, solves)
    assert chosen.is_exact == (solves > 0)
    truth, step = rng.standard_normal(len(problem.steps)) / np.sqrt(problem.matrix.diagonal()), problem.padded(0)
    report = solver.solve(chosen, problem.times(truth), step, 1e-12)
    miss = step[problem.free] - truth  # which may differ by a change of gauge
    assert report.converged
    assert miss @ problem.matrix @ miss < 1e-5 * (truth @ problem.matrix @ truth)


@pytest.mark.parametrize("options", [{"life": 40}, {"life": np.inf}], ids=["short tracks", "tracks that are cut"])
def test_the_products_do_not_grow_with_the_path(options):
    counts = []
    for frames in (300, 2400):
        estimate = at_the_truth(synthetic.shot("orbit", frames, 60, **options))
        system = system_of(estimate, estimate.unknowns)
        counts.append(solver.solve(solver.undamped_solver(system, 1), system.right, 0 * system.right, 1e-4).iterations)
    assert 0 < max(counts) <= 16


def test_scattered_views_take_no_more_memory_than_a_video(rng):
    shot = synthetic.shot("walk", 400, 100, life=12)
    shuffled = r3.Tracks.from_observations(rng.permutation(400)[shot.frame], shot.track, shot.xy)
    assert at_the_truth(shot, shuffled).tiles.frame.size < 1.25 * len(shot.xy)


@pytest.mark.parametrize("count", [7, 8, 9, 17])
def test_the_dense_pass_gives_each_frames_jacobian(count):
    problem = Problem("orbit", 4, count, np.inf, "zoom")
    estimate, own = problem.estimate, problem.system.own
    exact = problem.after(0 * problem.steps)

    def gradient(miss):
        store, every = file_store(exact + miss.reshape(exact.shape)), np.full(count, np.inf)
        sums = dense.dense_sums(
            store, estimate.cameras, estimate.unknowns, estimate.points, every, every > 0, slopes=True
        )
        return sums.by_frame[:, dense.GRADIENT :][:, :own].ravel()

    jacobian = np.array([gradient(unit) for unit in np.eye(exact.size)])
    steps, shared = np.split(problem.steps, [4 * own])
    assert_is_jacobian(jacobian, lambda step: problem.after(np.append(step, 0 * shared)), steps)
