import dataclasses

import numpy as np
import pytest
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

import rankthree as r3
from rankthree import synthetic
from rankthree.bundle.adjust import adjust
from rankthree.bundle.triangulate import triangulate
from rankthree.pipeline import stages
from rankthree.scene.report import SolveReport, Stop
from tests.shots import at_the_truth, optimum


@pytest.mark.parametrize("motion", ["orbit", "walk"])
def test_the_optimum_is_scipys(motion):
    shot = synthetic.shot(motion, 7, 25, life=np.inf, speed=12, distortion=-0.1)
    rows = np.bincount(shot.track)[shot.track] >= 2
    frame, track = shot.frame[rows], shot.track[rows]

    def residuals(unknowns):
        (focal, k1), cameras, points = unknowns[:2], unknowns[2:44].reshape(7, 6), unknowns[44:].reshape(-1, 3)
        seen = Rotation.from_rotvec(cameras[frame, :3]).apply(points[track] - cameras[frame, 3:])
        rays = seen[:, :2] / seen[:, 2:]
        return (
            focal * rays * (1 + k1 * np.square(rays).sum(axis=1, keepdims=True)) + shot.lens.center - shot.xy[rows]
        ).ravel()

    start = np.r_[
        shot.lens.focal,
        -0.1,
        np.c_[Rotation.from_matrix(shot.rotations).as_rotvec(), shot.centers].ravel(),
        shot.points.ravel(),
    ]
    expected, found = least_squares(residuals, start, method="lm", x_scale="jac", ftol=1e-12), optimum(shot)
    assert found.rms == pytest.approx(np.sqrt(np.mean(expected.fun**2)), rel=1e-4)
    assert found.focal == pytest.approx(expected.x[0], rel=1e-4)


def test_it_says_why_it_stopped():
    estimate = at_the_truth(synthetic.shot("walk", 41, 30, speed=3))
    estimate.cameras.perspective[:] *= 1.1
    estimate.points.position[:] = np.nan
    triangulate(estimate)
    first, second = adjust(estimate, 1, 1e-6), adjust(estimate, 50, 1e-6)
    assert (first.stop, first.iterations, second.stop) == (Stop.OUT_OF_STEPS, 1, Stop.CONVERGED)
    assert second.cost < first.cost
    assert second.iterations < 10


def test_a_refinement_that_runs_out_of_steps_is_no_answer(monkeypatch):
    def cut_short(*arguments, adjust_all=stages.adjust_all):
        return dataclasses.replace(adjust_all(*arguments), report=SolveReport(0.0, 1, Stop.OUT_OF_STEPS))

    monkeypatch.setattr(stages, "adjust_all", cut_short)
    with pytest.raises(r3.DegenerateSceneError, match="after 1 steps, ever different scenes"):
        r3.factorize(synthetic.shot("orbit", 150).tracks)
