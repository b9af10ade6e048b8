"""Transforms, lenses and geometric fits, against OpenCV. Right matches are exact, so that the truth is known."""

import numpy as np
from scipy.spatial.transform import Rotation

from ..library import cv2, r3
from .draw import MOST_ITEMS, Draw, alone, is_small_batch, laid_out, looped, some_count, some_size

DISTORTION = np.array([-0.2, 0.05, 1e-3, -1e-3, 0])
THRESHOLD = 2.0


def transform(rng):
    """`transform`, against OpenCV and NumPy"""
    size = rng.integers(2, 4)
    h = np.eye(size + 1) + 0.05 * rng.random((size + 1, size + 1))
    (points,), words, tolerance = laid_out(rng, rng.random((some_size(rng, 1, MOST_ITEMS // 3), size)))

    def by_numpy():
        mapped = points @ h[:, :-1].T + h[:, -1]
        return mapped[:, :-1] / mapped[:, -1:]

    def by_opencv():
        return cv2.perspectiveTransform(points[None], h)

    peers = {"NumPy": (by_numpy, 1), "OpenCV": (by_opencv, 1)}
    return Draw(f"transform {points.shape} {words}", lambda: r3.transform(h, points), by_numpy(), peers, tolerance)


def fit_homography(rng):
    """`fit_homography`, against OpenCV"""
    matches, h = some_size(rng, 4, 5000), np.array([[1.1, 0.2, 30], [-0.1, 0.9, 5], [1e-4, 2e-4, 1]])
    source = rng.uniform(0, 500, (some_count(rng, 20 * matches), matches, 2))
    source[:, :4] = [[0, 0], [500, 0], [500, 500], [0, 500]]
    (source, target), words, _ = laid_out(rng, source, r3.transform(h, source))
    peers, inputs = (
        {"OpenCV": looped(lambda *pair: cv2.findHomography(*pair)[0], source, target)},
        alone(source, target),
    )
    name = f"fit_homography {source.shape} {words}"
    return Draw(name, lambda: r3.geometry.fit_homography(*inputs).matrix, h, peers, 1e-5, is_small_batch(source))


def fit_line(rng):
    """`fit_line`, against OpenCV"""

    def by_opencv(points):
        run, rise = cv2.fitLine(points, cv2.DIST_L2, 0, 0.01, 0.01)[:2, 0]
        return rise / run

    count = some_size(rng, 3, 50_000)
    points = rng.normal(size=(some_count(rng, 2 * count), count, 2)) @ [[3, 2], [0, 0.1]]
    (points,), words, _ = laid_out(rng, points)
    run, rise = np.linalg.svd(points[0] - points[0].mean(axis=0, dtype=float), full_matrices=False)[2][0]
    (given,), peers = alone(points), {"OpenCV": looped(by_opencv, points)}
    name = f"fit_line {points.shape} {words}"
    return Draw(name, lambda: r3.geometry.fit_line(given).slope, rise / run, peers, 1e-6, is_small_batch(points))


def _lens():
    return r3.Lens(800, (320, 240), distortion=DISTORTION)


def _poses(rng, count):
    turns = Rotation.from_rotvec(rng.normal(0, 0.3, (count, 3))).as_matrix()
    return turns, rng.normal([0, 0, 6], 0.3, (count, 3))


def _spoil(rng, pixels):
    """Move up to half of them far off, in place. Gives the words for that."""
    share = rng.uniform(0, 0.5)
    wrong = pixels[:, : int(share * pixels.shape[1])]
    wrong += rng.choice([-1, 1], wrong.shape) * rng.uniform(20, 200, wrong.shape)
    return f"{share:.0%} wrong"


def robust_homography(rng):
    """`fit_homography` with wrong matches, against OpenCV"""
    matches, h = some_size(rng, 16, 5000), np.array([[1.1, 0.2, 30], [-0.1, 0.9, 5], [1e-4, 2e-4, 1]])
    source = rng.uniform(0, 500, (some_count(rng, 100 * matches), matches, 2))
    target = r3.transform(h, source)
    wrong = _spoil(rng, target)
    (source, target), words, _ = laid_out(rng, source, target)
    peers = {
        name: looped(lambda *pair, method=method: cv2.findHomography(*pair, method, THRESHOLD)[0], source, target)
        for name, method in [("USAC", cv2.USAC_FAST), ("RANSAC", cv2.RANSAC)]
    }
    inputs, name = alone(source, target), f"fit_homography {source.shape}, {wrong} {words}"

    def run():
        return r3.geometry.fit_homography(*inputs, threshold=THRESHOLD).matrix

    return Draw(name, run, h, peers, 1e-4, is_small_batch(source))


def resect(rng):
    """`resect`, against OpenCV"""
    lens, threshold, thickness = _lens(), rng.choice([None, THRESHOLD]), rng.integers(2)
    size, K = some_size(rng, 16 if threshold else 5, 2000), lens.K
    points = rng.uniform(-1, 1, (some_count(rng, 100 * size), size, 3)) * [1, 1, thickness]
    turns, shifts = _poses(rng, len(points))
    pixels = lens.project(points @ turns.mT + shifts[:, None])
    wrong = _spoil(rng, pixels) if threshold else "no threshold"
    (points, pixels), words, _ = laid_out(rng, points, pixels)

    def by_opencv(*pair):
        if threshold:
            found = cv2.solvePnPRansac(*pair, K, DISTORTION, reprojectionError=threshold)
        else:
            found = cv2.solvePnP(*pair, K, DISTORTION, flags=cv2.SOLVEPNP_SQPNP)
        return cv2.Rodrigues(found[1])[0]

    def run():
        return r3.geometry.resect(*inputs, lens, threshold=threshold).rotations

    inputs, name = alone(points, pixels), f"resect {points.shape}, thickness {thickness}, {wrong} {words}"
    return Draw(name, run, turns[0], {"OpenCV": looped(by_opencv, points, pixels)}, 1e-4, is_small_batch(points))


def triangulate(rng):
    """`triangulate`, against OpenCV"""
    cameras = r3.geometry.Camera(_lens().K, *_poses(rng, 2)).matrix
    points = rng.uniform(-1, 1, (some_count(rng, 50), 3))
    (pixels,), words, _ = laid_out(rng, r3.transform(cameras, points).swapaxes(0, 1))
    (given,), columns = alone(pixels), np.ascontiguousarray(pixels.transpose(1, 2, 0), float)

    def by_opencv():
        found = cv2.triangulatePoints(*cameras, *columns)
        return (found[:3] / found[3]).T

    name, peers = f"triangulate {pixels.shape} {words}", {"OpenCV": (by_opencv, 1)}
    return Draw(
        name, lambda: r3.geometry.triangulate(cameras, given).points, points[0], peers, 1e-4, len(points) >= 100
    )


def lens_mapping(rng):
    """`lens.project` and `lens.unproject`, against OpenCV"""
    lens, zero = _lens(), np.zeros(3)
    rays = rng.uniform([-0.4, -0.3, 1], [0.4, 0.3, 1], (some_size(rng, 1, 100_000), 3))
    (rays, pixels), words, tolerance = laid_out(rng, rays, lens.project(rays))
    K = lens.K
    if rng.random() < 0.5:
        peers = {"OpenCV": (lambda: cv2.projectPoints(rays, zero, zero, K, DISTORTION)[0], 1)}
        return Draw(f"lens.project {rays.shape} {words}", lambda: lens.project(rays), pixels, peers, tolerance)

    def by_opencv():
        found = np.ones(rays.shape)
        found[:, :2] = cv2.undistortPoints(pixels[:, None], K, DISTORTION)[:, 0]
        return found / np.sqrt(np.einsum("ij,ij->i", found, found))[:, None]

    name, truth = f"lens.unproject {pixels.shape} {words}", rays / np.linalg.norm(rays, axis=1, keepdims=True)
    return Draw(name, lambda: lens.unproject(pixels), truth, {"OpenCV": (by_opencv, 1)}, 1e-6)


def camera_from_matrix(rng):
    """`Camera.from_matrix`, against OpenCV"""
    K = _lens().K
    (matrices,), words, _ = laid_out(rng, r3.geometry.Camera(K, *_poses(rng, some_count(rng, 50))).matrix)
    (given,), peers = alone(matrices), {"OpenCV": looped(lambda P: cv2.decomposeProjectionMatrix(P)[0], matrices)}
    name = f"Camera.from_matrix {matrices.shape} {words}"
    return Draw(name, lambda: r3.geometry.Camera.from_matrix(given).K, K, peers, 1e-5, is_small_batch(matrices))


DRAWS = transform, fit_homography, robust_homography, resect, triangulate, lens_mapping, camera_from_matrix, fit_line
