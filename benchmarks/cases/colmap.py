"""COLMAP as a peer, on tracks and on pictures."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

GAPS = 1, 2, 3, 5, 8, 13, 21, 34, 55, 89  # between the frames that are matched, as in its sequential matcher
LEAST_MATCHES, FEW_TRACKS = 8, 100
LONGEST_SIDE, FEATURES = 640, 1_500  # of a picture


class _Matches:
    """A database of the pictures with these names, for either mapper."""

    def __init__(self, names, in_view):
        import pycolmap

        pycolmap.logging.minloglevel = 3
        self.names, self.in_view = names, in_view
        self.database = Path(tempfile.mkdtemp()) / "matches.db"
        weakref.finalize(self, shutil.rmtree, self.database.parent)

    def map(self, mapper):
        """The rotations of the largest model, NaN for the frames that it lacks, and its focal length."""
        import pycolmap

        with tempfile.TemporaryDirectory() as folder:
            database = shutil.copy(self.database, folder)
            if mapper == "global":
                pycolmap.calibrate_view_graph(database)
                options = pycolmap.GlobalPipelineOptions(num_threads=os.cpu_count(), random_seed=0)
                options.min_num_matches = LEAST_MATCHES
                models = pycolmap.global_mapping(database, folder, folder, options)
            else:
                options = pycolmap.IncrementalPipelineOptions(num_threads=os.cpu_count(), random_seed=0)
                options.extract_colors, options.mapper.init_max_forward_motion = False, 1.0
                if self.in_view < FEW_TRACKS:
                    _allow_few_tracks(options, self.in_view)
                models = pycolmap.incremental_mapping(database, folder, folder, options)
        rotations, focal = np.full((len(self.names), 3, 3), np.nan), np.nan
        if model := max(models.values(), key=lambda model: model.num_reg_images(), default=None):
            focal = next(iter(model.cameras.values())).focal_length
            for image in filter(lambda image: image.has_pose, model.images.values()):
                rotations[self.names.index(image.name)] = image.cam_from_world().rotation.matrix()
        return rotations, focal


class Project(_Matches):
    """Tracks as verified matches. Writing those is not held against it."""

    def __init__(self, tracks):
        import pycolmap

        names = [f"{number:06}.png" for number in range(len(tracks.frame_ids))]
        super().__init__(names, int(np.median(np.bincount(tracks.observations().frame))))
        with pycolmap.Database.open(self.database) as database, pycolmap.DatabaseTransaction(database):
            _write(database, tracks, names)


class PictureProject(_Matches):
    """Its own features and matches, at settings that take a small part of its defaults' time."""

    def __init__(self, folder, names, all_pairs=False):
        import pycolmap

        super().__init__(names, FEATURES)
        options = pycolmap.FeatureExtractionOptions(max_image_size=LONGEST_SIDE)
        options.sift.max_num_features = FEATURES
        pycolmap.extract_features(self.database, folder, names, pycolmap.CameraMode.SINGLE, extraction_options=options)
        (pycolmap.match_exhaustive if all_pairs else pycolmap.match_sequential)(self.database)


def _allow_few_tracks(options, in_view):
    """Its defaults suit thousands of features and wide baselines, and place no frame of a film's few dozen tracks."""
    mapper, options.min_num_matches = options.mapper, LEAST_MATCHES
    mapper.init_min_num_inliers, mapper.abs_pose_min_num_inliers = max(in_view // 2, LEAST_MATCHES), 6
    mapper.init_min_tri_angle, mapper.filter_min_tri_angle, options.triangulation.min_angle = 2.0, 0.5, 0.5
    mapper.ba_local_min_tri_angle = 1.0


def _write(database, tracks, names):
    import pycolmap

    (frame, track, xy), (width, height) = tracks.observations(), tracks.size
    camera = pycolmap.Camera(model="SIMPLE_RADIAL", width=width, height=height)
    camera.params = [1.2 * max(tracks.size), width / 2, height / 2, 0]  # its own first guess
    camera.camera_id = database.write_camera(camera)
    rig = pycolmap.Rig()
    rig.add_ref_sensor(camera.sensor_id)
    rig_id, starts = database.write_rig(rig), np.searchsorted(frame, np.arange(1, len(tracks.frame_ids)))
    ids, pixels = np.split(track, starts), np.split(xy + 0.5, starts)
    for number, points in enumerate(pixels):
        image = pycolmap.Image(name=names[number], camera_id=camera.camera_id)
        image.image_id = database.write_image(image)
        group = pycolmap.Frame(rig_id=rig_id)
        group.add_data_id(image.data_id)
        database.write_frame(group)
        database.write_keypoints(image.image_id, points.astype(np.float32))
    for first, second in ((first, first + gap) for first in range(len(ids)) for gap in GAPS if first + gap < len(ids)):
        matches = np.column_stack(np.intersect1d(ids[first], ids[second], return_indices=True)[1:]).astype(np.uint32)
        if len(matches) >= LEAST_MATCHES:
            options = pycolmap.TwoViewGeometryOptions(detect_watermark=False, min_num_inliers=LEAST_MATCHES)
            geometry = pycolmap.estimate_two_view_geometry(
                camera, pixels[first], camera, pixels[second], matches, options
            )
            database.write_matches(first + 1, second + 1, matches)
            database.write_two_view_geometry(first + 1, second + 1, geometry)
