"""Geometry through a lens, and among wrong matches."""

import functools
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from .case import Case, Peer
from .geometry import make_matches
from .library import r3

K = np.array([[800.0, 0, 320], [0, 800, 240], [0, 0, 1]])
DISTORTION = np.array([-0.2, 0.05, 1e-3, -1e-3, 0])
NOISE, THRESHOLD = 0.5, 2.0  # pixels
COUNT, LOOPED = 2000, 200  # problems, and those of them that a peer's loop solves and that are checked


@functools.cache
def lens():
    return r3.Lens(800, (320, 240), distortion=DISTORTION)


def make_poses(count, rng):
    return Rotation.from_rotvec(rng.normal(0, 0.4, (count, 3))).as_matrix(), rng.normal([0, 0, 6], 0.3, (count, 1, 3))


def make_views(size, thickness, wrong):
    rng = np.random.default_rng(0)
    points, (rotations, shifts) = rng.uniform(-1, 1, (COUNT, size, 3)) * [1, 1, thickness], make_poses(COUNT, rng)
    pixels = lens().project(points @ rotations.mT + shifts) + rng.normal(0, NOISE, (COUNT, size, 2))
    pixels[:, :wrong] = rng.uniform(0, [640, 480], (COUNT, wrong, 2))
    return points, pixels, rotations


def our_rotations(threshold, points, pixels, _):
    return r3.geometry.resect(points, pixels, lens(), threshold=threshold).rotations


def opencv_rotations(threshold, points, pixels, _):
    import cv2

    solve = partial(cv2.solvePnP, flags=cv2.SOLVEPNP_SQPNP)
    if threshold:
        solve = partial(cv2.solvePnPRansac, reprojectionError=threshold)
    turns = [solve(*pair, K, DISTORTION)[1][:, 0] for pair in zip(points[:LOOPED], pixels, strict=False)]
    return Rotation.from_rotvec(turns).as_matrix()


def median_degrees(found, _points, _pixels, rotations):
    return np.degrees(np.median(Rotation.from_matrix(found[:LOOPED] @ rotations[:LOOPED].mT).magnitude()))


def make_wrong_matches(count, size, wrong):
    source, target = make_matches(count, size)
    clean = target.copy()
    target[:, :wrong] = np.random.default_rng(1).uniform(0, 640, (count, wrong, 2))
    return source, target, clean


def our_homographies(source, target, _):
    return r3.geometry.fit_homography(source, target, threshold=THRESHOLD).matrix


def usac_homographies(method, source, target, _):
    import cv2

    pairs = zip(source[:LOOPED], target, strict=False)
    return np.array([cv2.findHomography(*pair, getattr(cv2, method), THRESHOLD)[0] for pair in pairs])


def clean_rms(matrices, source, _, clean):
    return np.sqrt(np.square(r3.transform(matrices[:LOOPED], source[:LOOPED]) - clean[:LOOPED]).mean())


def make_six_views(count=200_000):
    rng = np.random.default_rng(0)
    points, (rotations, shifts) = rng.uniform(-1, 1, (count, 3)), make_poses(6, rng)
    pixels = lens().project(points @ rotations.mT + shifts).swapaxes(0, 1).copy() + rng.normal(0, NOISE, (count, 6, 2))
    clean = pixels.copy()
    pixels[np.arange(count), rng.integers(6, size=count)] = rng.uniform(0, [640, 480], (count, 2))
    return r3.geometry.Camera(K, rotations, shifts[:, 0]).matrix, pixels, clean, points


def robust_points(cameras, pixels, *_):
    return r3.geometry.triangulate(cameras, pixels, lens=lens(), threshold=THRESHOLD).points


def plain_points(cameras, _pixels, clean, _points):
    return r3.geometry.triangulate(cameras, clean, lens=lens()).points


def make_rays(count=1_000_000):
    pixels = np.random.default_rng(0).uniform(0, [640, 480], (count, 2))
    return lens().unproject(pixels), pixels


def opencv_project(rays, _):
    import cv2

    return cv2.projectPoints(rays[:100_000], np.zeros(3), np.zeros(3), K, DISTORTION)[0][:, 0]


def opencv_undistort(_, pixels):
    import cv2

    return cv2.undistortPoints(pixels[:, None], K, DISTORTION)[:, 0]


def round_trip_error(found, _, pixels):
    """Of rays, or of OpenCV's points at a depth of 1."""
    rays = found[:100_000] if found.shape[1] == 3 else r3.geometry.to_homogeneous(found[:100_000])
    return np.abs(opencv_project(rays, None) - pixels[:100_000]).max()


@functools.cache
def fisheye():
    return r3.Lens(400, (320, 240), distortion=(-0.03, 0.01, -0.002, 0.0005), model="fisheye")


def opencv_fisheye(_, pixels):
    import cv2

    return cv2.fisheye.undistortPoints(pixels[:, None], fisheye().K, np.array(fisheye().distortion))[:, 0]


def fisheye_error(found, _, pixels):
    import cv2

    ideal = found[:100_000, :2] / (found[:100_000, 2:] if found.shape[1] == 3 else 1)
    shown = cv2.fisheye.distortPoints(ideal[:, None], fisheye().K, np.array(fisheye().distortion))[:, 0]
    return np.abs(shown - pixels[:100_000]).max()


def _resection(size, thickness, wrong):
    threshold = THRESHOLD if wrong else None
    peer = "OpenCV RANSAC loop" if wrong else "OpenCV SQPnP loop"
    return Case(
        f"resect {COUNT}x{size}" + ", flat" * (not thickness) + f", {wrong / size:.0%} wrong" * bool(wrong),
        partial(make_views, size, thickness, wrong),
        partial(our_rotations, threshold),
        median_degrees,
        0.25,
        peers=(Peer(peer, partial(opencv_rotations, threshold), "cv2", LOOPED / COUNT),),
        speedup=10,
        gated=False,
    )


def _homography(count, size, wrong):
    share = min(LOOPED / count, 1)
    return Case(
        f"fit_homography {count}x{size}, {wrong / size:.0%} wrong",
        partial(make_wrong_matches, count, size, wrong),
        our_homographies,
        clean_rms,
        0.52,
        peers=tuple(
            Peer(f"OpenCV {method}", partial(usac_homographies, method), "cv2", share)
            for method in ("USAC_FAST", "USAC_MAGSAC")
        ),
        speedup=5 if count > 1 else 1,
        gated=False,
    )


CASES = [
    _resection(50, 1, 0),
    _resection(50, 0, 0),
    _resection(50, 1, 15),
    _homography(1, 200, 60),
    _homography(COUNT, 100, 1),
    _homography(COUNT, 100, 30),
    Case(
        "triangulate 200000x6 through a lens, one view wrong",
        make_six_views,
        robust_points,
        lambda found, *inputs: np.nanmedian(np.linalg.norm(found - inputs[-1], axis=1)),
        0.005,
        shown=(Peer("no threshold, on right views", plain_points),),
        max_ratio=("no threshold, on right views", 3),
        gated=False,
    ),
    Case(
        "lens.project 1000000",
        make_rays,
        lambda rays, _: lens().project(rays),
        lambda found, _, pixels: np.abs(found[:100_000] - pixels[:100_000]).max(),
        1e-6,
        peers=(Peer("OpenCV projectPoints", opencv_project, "cv2", 0.1),),
        speedup=5,
        gated=False,
    ),
    Case(
        "lens.unproject 1000000",
        make_rays,
        lambda _, pixels: lens().unproject(pixels),
        round_trip_error,
        1e-6,
        peers=(Peer("OpenCV undistortPoints", opencv_undistort, "cv2"),),
        speedup=5,
        gated=False,
        tracked=False,
    ),
    Case(
        "lens.unproject 1000000, fisheye",
        make_rays,
        lambda _, pixels: fisheye().unproject(pixels),
        fisheye_error,
        1e-6,
        peers=(Peer("OpenCV fisheye.undistortPoints", opencv_fisheye, "cv2"),),
        speedup=5,
        gated=False,
        tracked=False,
    ),
]
