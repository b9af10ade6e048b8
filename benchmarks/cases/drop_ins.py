"""Each drop-in against its original, with the original's defaults."""

from functools import partial

import numpy as np
import scipy.linalg

from .case import Case, Peer
from .factorization import make_hotel_sized, make_matrix
from .geometry import make_points, transform_error, with_opencv
from .least_squares import make_problems
from .library import compat, fast_cv2, fast_numpy, fast_scipy, fast_sklearn, synthetic


def make_tall():
    return tuple(array[0] for array in make_problems(1, 1_000_000, 6))


def normal_residual(result, a, b):
    return np.abs(a.T @ (a @ result[0] - b)).max() / np.abs(a.T @ b).max()


def with_sklearn(matrix):
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(matrix, 3, random_state=0)


def singular_residual(result, matrix):
    u, s, vt = result
    return np.abs(matrix @ vt.T / s - u).max()


def make_stacked():
    xy, extras = make_hotel_sized()
    return xy.transpose(2, 0, 1).reshape(-1, xy.shape[1]), extras


def with_adam(matrix, _):
    """A full SVD, then 1,000 Adam steps towards (R Q)(R Q)ᵀ = I over all 2F rows at once."""
    import torch

    tracks = torch.tensor(matrix, dtype=torch.float32)
    u, s, vt = torch.linalg.svd(tracks - tracks.mean(1, keepdim=True))
    motion, shape = u[:, :3] * s[:3].sqrt(), s[:3, None].sqrt() * vt[:3]
    q, identity = torch.eye(3, requires_grad=True), torch.eye(len(tracks))
    optimizer = torch.optim.Adam([q], lr=1e-2)
    for _ in range(1000):
        optimizer.zero_grad()
        rows = motion @ q
        torch.nn.functional.mse_loss(rows @ rows.T, identity).backward()
        optimizer.step()
    return (motion @ q).detach().numpy(), torch.linalg.solve(q, shape).detach().numpy()


def shape_error(result, _, extras):
    return synthetic.shape_error(result[1].T, extras.points)


CASES = [
    Case(
        "compat.numpy.lstsq 1000000x6",
        make_tall,
        lambda a, b: fast_numpy.lstsq(a, b),
        normal_residual,
        1e-13,
        peers=(Peer("NumPy", np.linalg.lstsq),),
        speedup=6,
    ),
    Case(
        "compat.scipy.lstsq 1000000x6",
        make_tall,
        lambda a, b: fast_scipy.lstsq(a, b),
        normal_residual,
        1e-13,
        peers=(Peer("SciPy", scipy.linalg.lstsq),),
        speedup=6,
        gated=False,
    ),
    Case(
        "compat.numpy.pinv 20000x6x3",
        lambda: make_problems(20_000, 6, 3)[:1],
        lambda a: fast_numpy.pinv(a),
        lambda result, a: np.abs(result @ a - np.eye(3)).max(),
        1e-12,
        peers=(Peer("NumPy", np.linalg.pinv),),
    ),
    Case(
        "compat.randomized_svd 2000x5000",
        partial(make_matrix, 1_000, 5_000, "float64"),
        lambda matrix: fast_sklearn.randomized_svd(matrix, 3),
        singular_residual,
        1e-13,
        peers=(Peer("scikit-learn", with_sklearn, "sklearn"),),
        speedup=10,
        headline="`compat.sklearn.randomized_svd`, 2,000 × 5,000",
    ),
    Case(
        "compat.perspectiveTransform 10000000x2",
        partial(make_points, 10_000_000, 2, "float64"),
        lambda h, points: fast_cv2.perspectiveTransform(points[None], h)[0],
        transform_error,
        1e-14,
        peers=(Peer("OpenCV", with_opencv, "cv2"),),
        speedup=1.7,
        gated=False,
    ),
    Case(
        "compat.TomasiKanade 101x215",
        make_stacked,
        lambda matrix, _: compat.TomasiKanade(matrix, 101, 215),
        shape_error,
        0.025,
        peers=(Peer("SVD and Adam in PyTorch", with_adam, "torch"),),
        speedup=500,
        calls=10,
    ),
]
