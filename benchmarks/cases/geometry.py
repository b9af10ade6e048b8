"""Transforming points and fitting homographies."""

from functools import partial

import numba
import numpy as np

from .case import Case, Peer
from .library import r3


def make_points(count, size, dtype):
    rng = np.random.default_rng(0)
    return np.eye(size + 1) + rng.uniform(0, 0.1, (size + 1, size + 1)), rng.random((count, size), dtype)


def with_numpy(h, points):
    mapped = points @ h[:, :-1].T + h[:, -1]
    return mapped[:, :-1] / mapped[:, -1:]


def with_opencv(h, points):
    import cv2

    return cv2.perspectiveTransform(points[None], h)[0]


def threaded_copy(_, points):
    out = np.empty_like(points)
    _copy(points.ravel(), out.ravel())
    return out


@numba.njit(parallel=True)
def _copy(source, target):
    for index in numba.prange(len(source)):
        target[index] = source[index]


def transform_error(result, h, points):
    return np.abs(result[-999:] - with_numpy(h, points[-999:])).max()


def make_matches(count=10_000, matches=20):
    rng = np.random.default_rng(0)
    source = rng.uniform(0, 640, (count, matches, 2))
    h = np.eye(3) + rng.normal(0, 1, (count, 3, 3)) * [[0.1, 0.1, 20], [0.1, 0.1, 20], [1e-4, 1e-4, 0]]
    return source, r3.transform(h, source) + rng.normal(0, 0.5, source.shape)


def opencv_homographies(source, target):
    import cv2

    return [cv2.findHomography(a, b, 0)[0] for a, b in zip(source[:1000], target, strict=False)]


def numpy_homographies(source, target):
    """The same normalised direct linear transformation, by the eigenvectors of its Gram matrices."""

    def normalized(points):
        center = points.mean(axis=1, keepdims=True)
        scale = 1 / np.sqrt(np.square(points - center).mean(axis=(1, 2), keepdims=True))
        matrices = np.eye(3) * np.concatenate([scale, scale, scale**0], axis=2)
        matrices[:, :2, 2] = -(scale * center)[:, 0]
        return scale * (points - center), matrices

    (source, before), (target, after) = normalized(source), normalized(target)
    points = np.concatenate([source, source[..., :1] ** 0], axis=2)
    rows = np.block([[points, 0 * points, -target[..., :1] * points], [0 * points, points, -target[..., 1:] * points]])
    return np.linalg.solve(after, np.linalg.eigh(rows.mT @ rows)[1][..., 0].reshape(-1, 3, 3) @ before)


def transfer_rms(matrices, source, target):
    misses = r3.transform(np.array(matrices[:1000]), source[:1000]) - target[:1000]
    return np.sqrt(np.square(misses).mean())


CASES = [
    *(
        Case(
            f"transform 10000000x{size} {dtype}",
            partial(make_points, 10_000_000, size, dtype),
            lambda h, points: r3.transform(h, points),
            transform_error,
            8 * float(np.finfo(dtype).eps),
            peers=(Peer("OpenCV", with_opencv, "cv2"),),
            shown=(Peer("threaded copy (≥ 0.77)", threaded_copy),),
            speedup=target,
            gated=(size, dtype) in ((2, "float64"), (3, "float32")),
            headline="`transform`, ten million 2-D points" * (size == 2 and dtype == "float64"),
        )
        for size in (2, 3)
        for dtype, target in [("float64", 1.7), ("float32", 3)]
    ),
    Case(
        "transform 10x2 float64",
        partial(make_points, 10, 2, "float64"),
        lambda h, points: r3.transform(h, points),
        transform_error,
        1e-14,
        peers=(Peer("NumPy", with_numpy),),
        speedup=1,
        calls=1000,
    ),
    Case(
        "fit_homography 10000x20",
        make_matches,
        lambda source, target: r3.geometry.fit_homography(source, target).matrix,
        transfer_rms,
        0.45,
        peers=(Peer("NumPy, the same DLT", numpy_homographies),),
        shown=(Peer("OpenCV loop, which also refines", opencv_homographies, "cv2", 0.1, transfer_rms, speedup=5),),
    ),
]
