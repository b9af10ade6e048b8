"""The kernels' derivatives and the reduced camera system, against finite differences and dense matrices."""

import cv2
import numpy as np
import pytest
from rankthree._kernels.bundle import dense

import rankthree as r3
from rankthree import synthetic
from rankthree.bundle import nodes, solver
from rankthree.bundle.adjust import moved
from rankthree.bundle.dense import dense_sums
from rankthree.bundle.system import ReducedSystem
from rankthree.camera.fields import ASPECT, CENTER_X, CENTER_Y, K1, K2, SHIFT, SKEW
from rankthree.storage.stores import file_store
from tests.checks import assert_is_jacobian, finite_differences
from tests.shots import at_the_truth

LENS = r3.Lens(center=(650, 340), distortion=(-0.1, 0.03, 0.002, -0.001, 0.01), aspect=1.02)
FREE = K1, K2, CENTER_X, CENTER_Y, ASPECT, SKEW


def pixels(cameras, points):
    """OpenCV's projection of homogeneous points, (F, P, 2)."""
    out = []
    for (rho, k1, k2, x, y, aspect, skew, p1, p2, k3), pose in zip(cameras.lenses, cameras.poses, strict=True):
        seen = points @ pose.T + np.outer(points[:, 3], [0, 0, 1 / rho])
        ideal = cv2.projectPoints(seen, np.zeros(3), np.zeros(3), np.eye(3), np.array([k1, k2, p1, p2, k3]))[0][:, 0]
        out.append(ideal @ np.array([[1, 0], [skew, aspect]]) / rho + (x, y))
    return np.array(out)


class Problem:
    """A system, and the same as dense Jacobians by finite differences."""

    def __init__(self, motion, frames, count, life, zooms):
        shot = synthetic.shot(motion, frames, count, life=life, speed=40 / frames)
        self.estimate = estimate = at_the_truth(shot, lens=LENS)
        estimate.unknowns = (estimate.unknowns.zooming() if zooms else estimate.unknowns).freeing(*FREE)
        estimate.unknowns.leeway[[*FREE]], estimate.variance = [0.1, 0.1, 10, 10, 0.1, 0.1], 1.0
        self.system = system = ReducedSystem(estimate, estimate.unknowns, estimate.kept * 1.0)
        self.xy, self.points = (
            shot.tracks.to_array()[:, estimate.tracks[estimate.kept]],
            estimate.points.position[estimate.kept],
        )
        self.is_seen = np.isfinite(self.xy)
        self.free = np.r_[: frames * system.own, system.size - 8 : system.size - 8 + system.shared]
        kinds = [*estimate.unknowns.own * frames, *estimate.unknowns.shared]
        self.steps = np.array(
            [{0: 1e-9, CENTER_X: 1e-3, CENTER_Y: 1e-3, SHIFT: 1e-3, SHIFT + 1: 1e-3}.get(k, 1e-6) for k in kinds]
        )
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
        vector = np.zeros(self.system.size)
        vector[self.free] = step
        return vector

    def after(self, step):
        return pixels(moved(self.estimate.cameras, self.estimate.unknowns, self.padded(step)), self.points)


@pytest.fixture(
    scope="module",
    params=[
        ("orbit", 3, 9, np.inf, False),
        ("walk", 9, 13, 7, False),
        ("dolly", 17, 11, 9, True),
        ("orbit", 25, 17, 20, False),
    ],
    ids=str,
)
def problem(request):
    return Problem(*request.param)


def test_the_gradient(problem):
    residuals = (problem.xy - pixels(problem.estimate.cameras, problem.points))[problem.is_seen]
    sizes = np.linalg.norm(problem.projected, axis=0) * np.linalg.norm(residuals)
    found = problem.system.descent().vector[problem.free]
    np.testing.assert_allclose(found / sizes, residuals @ problem.projected / sizes, atol=1e-5)


def test_the_product_is_the_dense_matrix(problem):
    found = np.array(
        [problem.system.times(problem.padded(unit)).vector[problem.free] for unit in np.eye(len(problem.free))]
    )
    scale = np.outer(*[problem.matrix.diagonal() ** -0.5] * 2)
    np.testing.assert_allclose(found * scale, problem.matrix * scale, atol=1e-4)


@pytest.mark.parametrize(
    ("products", "nodes_per_track"), [(10**6, 8), (-(10**6), 8), (-(10**6), 1)], ids=["factor", "groups", "nodes"]
)
def test_each_solver_agrees_with_the_dense_one(problem, products, nodes_per_track, monkeypatch, rng):
    monkeypatch.setattr(nodes, "PRODUCTS_PER_SOLVE", products)
    monkeypatch.setattr(nodes, "NODES_PER_TRACK", nodes_per_track)
    chosen, system = solver.Solver(problem.system), problem.system
    assert chosen.is_exact == (products > 0)
    assert chosen.factor(solver.LEAST_DAMPING)
    matrix = problem.matrix + np.diag(
        np.append(np.zeros(len(problem.free) - system.shared), problem.estimate.prior(system.unknowns)[0])
    )
    truth = rng.standard_normal(len(matrix)) / np.sqrt(matrix.diagonal())
    right = system.times(problem.padded(truth)).vector + problem.padded((matrix - problem.matrix) @ truth)
    step, report = chosen.solve(right, 1e-12)
    miss = step[problem.free] - truth  # which may differ by a change of gauge
    assert report.converged
    assert miss @ matrix @ miss < 1e-5 * (truth @ matrix @ truth)


@pytest.mark.parametrize("count", [7, 8, 9, 17])
def test_the_dense_pass_gives_each_frames_jacobian(count, rng):
    problem = Problem("orbit", 4, count, np.inf, zooms=True)
    estimate, own = problem.estimate, 4 * problem.system.own
    exact, known = (
        problem.after(0 * problem.steps),
        np.column_stack([problem.points, np.full(count, np.inf), np.ones(count)]),
    )
    assert known.shape[1] == dense.KNOWN

    def gradient(miss):
        store = file_store(exact + miss.reshape(exact.shape))
        return dense_sums(
            store, estimate.cameras, estimate.unknowns, known, estimate.points.chart[0], True
        ).frame_gradient.ravel()

    jacobian = np.array([gradient(unit) for unit in np.eye(exact.size)])
    assert_is_jacobian(
        jacobian, lambda step: problem.after(np.append(step, 0 * problem.steps[own:])), problem.steps[:own]
    )
