"""Small problems of bundle adjustment, whose pixels come from the naive projection."""

from dataclasses import replace

import numpy as np
import pycolmap
from scipy.spatial.transform import Rotation

import rankthree as r3
from tests import naive_bundle

SIZE = 1280, 960
PINHOLE = r3.Lens(900, (640, 480), (-0.1, 0.02))
FISHEYE = r3.Lens(500, (630, 470), (0.03, -0.01, 0.002, 0), model="fisheye")

# Each of COLMAP's camera models that we have, with numbers for it.
CAMERAS = {
    "SIMPLE_PINHOLE": [900, 640, 480],
    "PINHOLE": [900, 930, 640, 480],
    "SIMPLE_RADIAL": [900, 640, 480, -0.1],
    "RADIAL": [900, 640, 480, -0.1, 0.02],
    "OPENCV": [900, 930, 640, 480, -0.1, 0.02, 0.003, -0.002],
    "OPENCV_FISHEYE": [700, 720, 640, 480, 0.03, -0.01, 0.002, 0.001],
    "SIMPLE_RADIAL_FISHEYE": [700, 640, 480, 0.03],
    "RADIAL_FISHEYE": [700, 640, 480, 0.03, -0.01],
    "SIMPLE_FISHEYE": [700, 640, 480],
    "FISHEYE": [700, 720, 640, 480],
}


def truth(lenses=(PINHOLE,), frames=6, points=30, noise=0.5):
    """Cameras all round a cloud that fills their pictures. A sixth of the views are missing."""
    rng = np.random.default_rng(0)
    rotations = Rotation.from_rotvec(rng.normal(0, 0.6, (frames, 3))).as_matrix()
    centers = rng.normal(0, 0.2, (frames, 3)) - 3 * rotations[:, 2]
    positions = rng.uniform(-1, 1, (points, 3))
    scene = naive_bundle.Scene(rotations, centers, positions, lenses, np.arange(frames) % len(lenses))
    frame, track = np.nonzero(np.add.outer(np.arange(frames), np.arange(points)) % 6)
    xy = rng.normal(-naive_bundle.residuals((frame, track, np.zeros((len(frame), 2))), scene), noise)
    return r3.Problem(r3.Tracks.from_observations(frame, track, xy, size=SIZE), *scene)


def disturbed(problem):
    rng = np.random.default_rng(1)
    turns = Rotation.from_rotvec(rng.normal(0, 0.003, problem.centers.shape)).as_matrix()
    return replace(
        problem,
        rotations=turns @ problem.rotations,
        centers=rng.normal(problem.centers, 0.01),
        points=rng.normal(problem.points, 0.01),
        lenses=[replace(lens, focal=1.01 * lens.focal) for lens in problem.lenses],
    )


def reconstruction(*cameras, outliers=False):
    """Built and projected by pycolmap, from pairs of a model's name and its numbers.

    Its ids have gaps, some keypoints have no point, point 10 has two in the first image, and camera 99 has no image.
    """
    rng = np.random.default_rng(2)
    scene = truth()
    start = disturbed(scene)
    model = pycolmap.Reconstruction()
    for number, (name, numbers) in [*enumerate(cameras, 5), (99, ("FOV", [900, 900, 640, 480, 0.1]))]:
        camera = pycolmap.Camera(camera_id=number, model=name, width=SIZE[0] + number, height=SIZE[1], params=numbers)
        model.add_camera_with_trivial_rig(camera)
    views = [pycolmap.Track() for _ in scene.points]
    for frame, rotation in enumerate(start.rotations):
        camera = model.camera(5 + frame % len(cameras))
        tracks = rng.permutation(len(views))[: 25 if frame else None].tolist()
        if not frame:
            tracks.append(0)
        rays = (scene.points[tracks] - scene.centers[frame]) @ scene.rotations[frame].T
        xy = rng.normal(camera.img_from_cam(rays), 0.5)
        if outliers:
            xy[frame] += 20
        keypoints = np.vstack([rng.uniform(0, 900, (3, 2)), xy])
        image = pycolmap.Image(f"é/{9 - frame}.png", keypoints, camera.camera_id, 2 * frame + 3)
        pose = pycolmap.Rigid3d(pycolmap.Rotation3d(rotation), -rotation @ start.centers[frame])
        model.add_image_with_trivial_frame(image, pose)
        for keypoint, track in enumerate(tracks, 3):
            views[track].add_element(image.image_id, keypoint)
    for row, (xyz, track) in enumerate(zip(start.points, views, strict=True)):
        point = pycolmap.Point3D(xyz=xyz, track=track, color=rng.integers(256, size=3).astype(np.uint8))
        model.add_point3D_with_id(10 + 1000 * row, point)
    return model


def with_a_rig():
    options = pycolmap.SyntheticDatasetOptions(num_rigs=1, num_cameras_per_rig=2, num_frames_per_rig=3, num_points3D=30)
    return pycolmap.synthesize_dataset(options)


def colmap_residuals(model):
    """Observed less projected, by pycolmap alone, in the order of the images' ids and of their keypoints."""
    images = [model.image(number) for number in sorted(model.reg_image_ids())]
    return np.array(
        [
            keypoint.xy - image.project_point(model.point3D(keypoint.point3D_id).xyz)
            for image in images
            for keypoint in image.get_observation_points2D()
        ]
    )
