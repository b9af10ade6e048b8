"""Problems in BAL files and COLMAP models."""

import bz2
import gzip
import struct
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
from scipy.spatial.transform import Rotation

import rankthree as r3
from tests.problems import CAMERAS, FISHEYE, PINHOLE, colmap_residuals, disturbed, reconstruction, truth, with_a_rig

BAL_CAMERAS = np.array([[0.1, -0.2, 0.3, 0.5, 0.2, -6, 800, -0.1, 0.02], [-0.3, 0.1, 0, -1, 0.4, -5, 700, 0.05, 0]])
BAL_POINTS = np.array([[1, 0.5, 0], [-0.5, 1, 1], [0, -1, -0.5], [9, 9, 9]])  # the last is never seen


def bal_text():
    """By the formulas on BAL's own page. Each pixel lies 1 to the right of its point, and 2 above it."""
    lines = ["2 4 6"]
    for track, frame in np.ndindex(3, 2):
        camera = BAL_CAMERAS[frame]
        seen = Rotation.from_rotvec(camera[:3]).apply(BAL_POINTS[track]) + camera[3:6]
        ray = -seen[:2] / seen[2]
        x, y = camera[6] * (1 + camera[7] * (ray @ ray) + camera[8] * (ray @ ray) ** 2) * ray + (1, 2)
        lines.append(f"{frame} {track}     {x:.16e} {y:.16e}")
    return "\n".join([*lines, *map(str, BAL_CAMERAS.ravel()), *map(str, BAL_POINTS.ravel()), ""])


def saved(model, folder):
    folder.mkdir()
    model.write_binary(folder)
    return folder


@pytest.fixture
def colmap_folder(tmp_path):
    return saved(reconstruction(*[(name, CAMERAS[name]) for name in ("SIMPLE_RADIAL", "PINHOLE")]), tmp_path / "model")


@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.txt.bz2", bz2.compress), ("a.gz", gzip.compress)])
def test_a_bal_file_gets_our_axes_and_is_written_back(name, pack, tmp_path):
    (path := tmp_path / name).write_bytes(pack(bal_text().encode()))
    problem = r3.Problem.read(path)
    np.testing.assert_allclose(problem.residuals(), [[1, -2]] * 6, atol=1e-9)
    assert (np.einsum("fj,fj->f", problem.rotations[:, 2], problem.points[0] - problem.centers) > 0).all()
    np.testing.assert_array_equal(problem.points, BAL_POINTS)
    np.testing.assert_array_equal(problem.tracks.to_array()[:, :3], r3.read_tracks(path).to_array())
    problem.save(path)
    assert path.read_bytes()[:2] == pack(b"2 ")[:2]
    r3.Problem.read(path).save(tmp_path / "plain")
    found, wanted = (np.array(text.split(), float) for text in ((tmp_path / "plain").read_text(), bal_text()))
    np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:-8], "need 30 numbers after the observations, but it has 28"),
        (lambda text: text + "1\n", "but it has 31"),
        (lambda text: text[:120], "are not the 6 observations|columns"),
        (lambda text: text.replace("2 4 6", "2 4 6000000000"), "cut short"),
        (lambda text: text.replace("\n1 2 ", "\n2 2 "), "are not the 6 observations"),
        (lambda text: text.replace("\n1 2 ", "\n1 1.5 "), "are not the 6 observations"),
        (lambda text: text.replace("700.0", "-700.0"), "camera 1 must have finite numbers, and a positive focal"),
        (lambda text: text.replace("700.0", "seven"), "seven"),
        (lambda text: "frame,track,x,y\n0,0,1,2\n", "neither a COLMAP model nor a BAL file"),
        (lambda text: "", "neither a COLMAP model nor a BAL file"),
    ],
)
def test_a_damaged_bal_file(spoil, message, tmp_path):
    (path := tmp_path / "a.txt").write_text(spoil(bal_text()))
    with pytest.raises(ValueError, match=rf"cannot read .*a\.txt: .*({message})"):
        r3.Problem.read(path)


@pytest.mark.parametrize("name", ["a.txt", "model"])
def test_frames_and_points_that_are_nan_are_left_out(name, tmp_path):
    whole = disturbed(truth())
    frame, track, xy = whole.observations
    values = (np.insert(own, 0, np.nan, axis=0) for own in (whole.rotations, whole.centers, whole.points))
    r3.Problem((frame + 1, track + 1, xy), *values, whole.lenses).save(tmp_path / name)
    again = r3.Problem.read(tmp_path / name)
    np.testing.assert_allclose(again.centers, whole.centers)
    np.testing.assert_allclose(again.residuals(), whole.residuals(), atol=1e-9)


@pytest.mark.parametrize("name", CAMERAS)
def test_each_colmap_camera_has_colmaps_residuals_and_keeps_its_model(name, tmp_path):
    model = reconstruction((name, CAMERAS[name]))
    problem = r3.Problem.read(saved(model, tmp_path / "model"))
    np.testing.assert_allclose(problem.residuals(), colmap_residuals(model), atol=1e-8)
    fit = r3.bundle_adjust(problem)
    fit.problem.save(tmp_path / "out")
    again = pycolmap.Reconstruction(tmp_path / "out")
    np.testing.assert_allclose(colmap_residuals(again), fit.problem.residuals(), atol=1e-8)
    camera = again.camera(5)
    assert camera.model.name == name
    moved = np.flatnonzero(np.abs(camera.params - CAMERAS[name]) > 1e-9).tolist()
    assert moved == camera.focal_length_idxs() + camera.extra_params_idxs()
    if len(camera.focal_length_idxs()) == 2:
        assert camera.params[1] / camera.params[0] != pytest.approx(CAMERAS[name][1] / CAMERAS[name][0], rel=1e-9)


@pytest.mark.parametrize("form", ["binary", "text", "before rigs"])
def test_a_colmap_model_keeps_all_but_what_was_refined(form, colmap_folder, tmp_path):
    before = pycolmap.Reconstruction(colmap_folder)
    for path in list(colmap_folder.iterdir()):
        if form == "text" or (form == "before rigs" and path.stem in ("rigs", "frames")):
            path.unlink()
    if form == "text":
        before.write_text(colmap_folder)
    problem = r3.Problem.read(colmap_folder)
    assert problem.tracks.frame_ids.tolist() == [before.image(number).name for number in range(3, 15, 2)]
    assert problem.tracks.track_ids.tolist() == sorted(before.point3D_ids())
    assert (
        len(problem.observations.xy) == before.compute_num_observations() == len(problem.tracks.observations().xy) + 1
    )
    moved = disturbed(problem)
    moved.save(tmp_path / "out")
    after = pycolmap.Reconstruction(tmp_path / "out")
    np.testing.assert_allclose(colmap_residuals(after), moved.residuals(), atol=1e-8)
    assert after.camera(99) == before.camera(99)
    assert [after.camera(number).width for number in (5, 6)] == [1285, 1286]
    for number, old in before.images.items():
        new = after.image(number)
        assert (new.name, new.camera_id, new.frame_id) == (old.name, old.camera_id, old.frame_id)
        assert list(new.points2D) == list(old.points2D)
    for number, old in before.points3D.items():
        new = after.point3D(number)
        assert (new.color.tolist(), new.track) == (old.color.tolist(), old.track)
    stated = after.compute_mean_reprojection_error()
    after.update_point_3d_errors()
    assert stated == pytest.approx(after.compute_mean_reprojection_error())


def test_records_may_come_in_any_order(colmap_folder):
    """COLMAP wrote them as its hash maps had them, before it sorted them."""
    wanted, model = r3.Problem.read(colmap_folder), pycolmap.Reconstruction(colmap_folder)
    content, records = (colmap_folder / "points3D.bin").read_bytes()[8:], []
    for number in sorted(model.point3D_ids()):
        length = 51 + 8 * model.point3D(number).track.length()
        records.insert(0, content[:length])
        content = content[length:]
    (colmap_folder / "points3D.bin").write_bytes(struct.pack("<Q", len(records)) + b"".join(records))
    found = r3.Problem.read(colmap_folder)
    np.testing.assert_array_equal(found.residuals(), wanted.residuals())
    found.save(colmap_folder.with_name("out"))
    again = pycolmap.Reconstruction(colmap_folder.with_name("out"))
    assert all(again.point3D(number).track == point.track for number, point in model.points3D.items())


def test_a_lens_that_outgrows_its_camera_model_gets_a_larger_one(colmap_folder, tmp_path):
    fit = r3.bundle_adjust(r3.Problem.read(colmap_folder), free=["aspect"])
    fit.problem.save(tmp_path / "out")
    after = pycolmap.Reconstruction(tmp_path / "out")
    assert [after.camera(number).model.name for number in (5, 6)] == ["OPENCV", "PINHOLE"]
    np.testing.assert_allclose(colmap_residuals(after), fit.problem.residuals(), atol=1e-8)


def test_other_tracks_make_a_new_model(colmap_folder, tmp_path):
    problem = r3.Problem.read(colmap_folder)
    fewer = replace(problem, tracks=tuple(column[5:] for column in problem.observations))
    fewer.save(tmp_path / "out")
    np.testing.assert_allclose(
        colmap_residuals(pycolmap.Reconstruction(tmp_path / "out")), fewer.residuals(), atol=1e-8
    )


def test_a_problem_of_arrays_becomes_a_colmap_model(tmp_path):
    lenses = {
        "SIMPLE_PINHOLE": replace(PINHOLE, distortion=None),
        "PINHOLE": replace(PINHOLE, distortion=None, aspect=1.1),
        "RADIAL": replace(PINHOLE, distortion=(0, 0)),
        "OPENCV": replace(PINHOLE, aspect=1.1),
        "FULL_OPENCV": replace(PINHOLE, distortion=(-0.1, 0.02, 0.001, 0.002, 0.01)),
        "OPENCV_FISHEYE": FISHEYE,
    }
    problem = disturbed(truth(list(lenses.values())))
    problem.save(tmp_path / "model")
    model = pycolmap.Reconstruction(tmp_path / "model")
    assert [model.camera(number).model.name for number in range(1, 7)] == list(lenses)
    assert (model.is_valid(), model.camera(1).width, model.image(2).name) == (True, 1280, "000001.jpg")
    np.testing.assert_allclose(colmap_residuals(model), problem.residuals(), atol=1e-8)
    np.testing.assert_allclose(r3.Problem.read(tmp_path / "model").residuals(), problem.residuals(), atol=1e-8)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_a_rig, "a rig of several sensors"),
        (lambda: reconstruction(("FOV", [900, 900, 640, 480, 0.1])), "no lens like COLMAP's FOV"),
        (lambda: reconstruction(("FULL_OPENCV", [900, 900, 640, 480, *[0.01] * 8])), "unless its k4, k5 and k6"),
        (pycolmap.Reconstruction, "no registered images"),
    ],
)
def test_colmap_models_that_are_beyond_us(make, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        r3.Problem.read(saved(make(), tmp_path / "model"))


def test_the_tracks_of_any_colmap_model_can_be_read(tmp_path):
    model = reconstruction(("FOV", [900, 900, 640, 480, 0.1]))
    tracks = r3.read_tracks(saved(model, tmp_path / "model"))
    assert (tracks.frame_ids[0], tracks.size, tracks.skipped) == ("é/4.png", (1285, 960), 1)
    keypoint = model.find_image_with_name("é/4.png").points2D[3]
    np.testing.assert_allclose(tracks.to_array()[0, keypoint.point3D_id // 1000], keypoint.xy - 0.5)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin", "frames.bin"])
@pytest.mark.parametrize("kept", [0, 3, 70, -5])
def test_a_colmap_file_that_is_cut_short(name, kept, colmap_folder):
    (colmap_folder / name).write_bytes((colmap_folder / name).read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"{name} is damaged or cut short"):
        r3.Problem.read(colmap_folder)


def test_a_keypoint_of_a_missing_point(colmap_folder):
    path = colmap_folder / "points3D.bin"
    path.write_bytes(struct.pack("<QQ", 30, 11) + path.read_bytes()[16:])
    with pytest.raises(ValueError, match="sees point 10, which it does not have"):
        r3.Problem.read(colmap_folder)


def test_saving_destroys_nothing_and_refuses_what_a_format_cannot_hold(colmap_folder, tmp_path):
    problem = truth()
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "a.txt").write_text(bal_text())
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for lens, name, form, message in [
        (PINHOLE, "notes.txt", None, "it is no BAL file"),
        (PINHOLE, "model", None, "which rankthree did not write"),
        (PINHOLE, "a.ply", None, "a problem is saved as"),
        (PINHOLE, "out", "nerfstudio", "format must be one of"),
        (FISHEYE, "a.txt", None, "a BAL file holds only pinhole lenses"),
        (replace(PINHOLE, aspect=1.1), "a.txt", None, "a BAL file holds only pinhole lenses"),
        (replace(PINHOLE, distortion=(0, 0, 0.1, 0)), "a.txt", None, "a BAL file holds only pinhole lenses"),
        (replace(PINHOLE, skew=0.1), "out", None, "skew"),
    ]:
        with pytest.raises((ValueError, FileExistsError), match=message):
            replace(problem, lenses=lens).save(tmp_path / name, form)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_bal_problem_becomes_a_colmap_model_with_pictures_that_hold_it(tmp_path):
    (tmp_path / "a.txt").write_text(bal_text())
    problem = r3.Problem.read(tmp_path / "a.txt")
    problem.save(tmp_path / "model", "colmap")
    model = pycolmap.Reconstruction(tmp_path / "model")
    np.testing.assert_allclose(colmap_residuals(model), [[1, -2]] * 6, atol=1e-8)
    for image in model.images.values():
        xy = np.array([keypoint.xy for keypoint in image.points2D])
        assert ((xy > 0) & (xy < (image.camera.width, image.camera.height))).all()


@pytest.mark.parametrize("name", ["photos_23", "two_sizes", "six_lenses"])
def test_real_models_have_colmaps_residuals_before_and_after(name, data, tmp_path):
    problem = r3.Problem.read(data / "problems" / name)
    model = pycolmap.Reconstruction(data / "problems" / name)
    np.testing.assert_allclose(problem.residuals(), colmap_residuals(model), atol=2e-3)  # some are single precision
    fit = r3.bundle_adjust(problem)
    fit.problem.save(tmp_path / "out")
    again = colmap_residuals(pycolmap.Reconstruction(tmp_path / "out"))
    assert np.sqrt(np.mean(again**2)) == pytest.approx(fit.rms)
    assert fit.rms <= problem.rms
