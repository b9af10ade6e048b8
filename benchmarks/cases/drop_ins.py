"""Each drop-in against its original, with the original's defaults."""

from functools import partial

import numpy as np
import scipy.linalg

from .case import Case, Peer
from .factorization import make_hotel_sized, make_matrix
from .geometry import make_points, transform_error, with_opencv
from .least_squares import make_problems
from .library import compat, fast_cv2, fast_numpy, fast_scipy, fast_sklearn, synthetic


def make_tall(rows=1_000_000):
    return tuple(array[0] for array in make_problems(1, rows, 6))


def normal_residual(result, a, b):
    return np.abs(a.T @ (a @ result[0] - b)).max() / np.abs(a.T @ b).max()


def with_sklearn(matrix, components=3):
    from sklearn.utils.extmath import randomized_svd

    return randomized_svd(matrix, components, random_state=0)


def singular_residual(result, matrix):
    u, s, vt = result
    return np.abs(matrix @ vt.T / s - u).max()


def make_real(name):
    """From scikit-learn's samples: a million numbers or more, whose singular values decay slowly."""
    from sklearn import datasets

    china, flower = datasets.load_sample_images().images
    if name == "photographs":
        return (np.vstack([china.reshape(427, -1), flower.reshape(427, -1)]).astype(float),)
    if name == "video frames":
        return (np.array([china[k : k + 120, 2 * k : 2 * k + 160, 1].ravel() for k in range(200)], float),)
    digits = datasets.load_digits().images
    shifted = [np.roll(digits, (down, across), (1, 2)) for down in (-1, 0, 1) for across in (-1, 0, 1)]
    return (np.concatenate(shifted).reshape(-1, 64),)


def value_error(result, matrix):
    truth = np.linalg.svd(matrix, compute_uv=False)[: len(result[1])]
    return np.abs(result[1] / truth - 1).max()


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
        "compat.randomized_svd 2000x5000 of low rank",
        partial(make_matrix, 1_000, 5_000, "float64"),
        lambda matrix: fast_sklearn.randomized_svd(matrix, 3),
        singular_residual,
        1e-13,
        peers=(Peer("scikit-learn", with_sklearn, "sklearn"),),
        speedup=10,
    ),
    *(
        Case(
            f"compat.randomized_svd {name}, {components} components",
            partial(make_real, name),
            lambda matrix, components=components: fast_sklearn.randomized_svd(matrix, components),
            value_error,
            1e-13,
            peers=(Peer("scikit-learn", partial(with_sklearn, components=components), "sklearn"),),
            speedup=3,
            tracked=False,
            headline="`compat.sklearn.randomized_svd`, photographs, 10 components"
            * (name[0] == "p" and components > 2),
        )
        for name in ("photographs", "video frames", "digits")
        for components in (2, 10)
    ),
    *(
        Case(
            f"compat.numpy.lstsq {rows}x6",
            partial(make_tall, rows),
            lambda a, b: fast_numpy.lstsq(a, b),
            normal_residual,
            1e-13,
            peers=(Peer("NumPy", np.linalg.lstsq),),
            speedup=target,
            calls=100,
        )
        for rows, target in [(300, 2), (5_000, 4)]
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
