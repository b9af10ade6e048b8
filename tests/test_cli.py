import json
import subprocess
import sys

import numpy as np
import pytest

import rankthree as r3
from rankthree import synthetic
from tests.shots import bodies


@pytest.fixture
def cli(tmp_path):
    np.save(tmp_path / "tracks.npy", synthetic.scene().xy)
    np.save(tmp_path / "flat.npy", synthetic.scene(depth=0).xy)

    def run(command, **options):
        arguments = [sys.executable, "-m", "rankthree", *command.split()]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, **options)

    return run


def test_after_compile_the_demo_compiles_nothing(cli):
    assert cli("compile").returncode == 0
    result = cli("demo")
    assert "pinhole" in result.stdout
    assert float(result.stdout.split("shape error")[1].strip(" %\n")) < 2
    assert result.stderr == ""


def test_the_first_run_says_that_it_compiles(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    result = cli("reconstruct flat.npy --layout frames-points --camera affine --json")
    assert result.stderr.count("Compiling") == 1
    assert json.loads(result.stdout)["turn_degrees"] is None


def test_reconstruct(cli, tmp_path):
    result = cli("reconstruct tracks.npy --layout frames-points --mirror --json -o a.npz -o a.ply")
    summary, model = json.loads(result.stdout), r3.factorize(synthetic.scene().xy)
    assert (summary["frames"], summary["points"], summary["used"], summary["rms"]) == (50, 200, 200, model.rms)
    assert summary["focal"] is None
    np.testing.assert_array_equal(r3.Reconstruction.load(tmp_path / "a.npz").points, model.mirrored().points)
    assert (tmp_path / "a.ply").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("absent.txt --layout stacked", "absent.txt: No such file"),
        ("tracks.npy", "name its layout"),
        ("flat.npy --layout frames-points", "planar"),
        ("flat.npy --layout frames-points -o a.obj", "extension"),
        ("flat.npy --layout frames-points -o nowhere/a.ply", "does not exist"),
        ("tracks.npy --layout frames-points -o tracks.npy", "it is the input"),
        (". -o frame.png", "would replace a frame"),
        ("absent.mp4 -o nowhere/a.html", "does not exist"),
        ("tracks.npy --column frame", "ROLE=NAME"),
    ],
)
def test_a_failure_is_one_plain_message(command, message, cli):
    result = cli(f"reconstruct {command}")
    (line,) = [line for line in result.stderr.splitlines() if not line.startswith("Compiling")]
    assert message in line
    assert (result.returncode, result.stdout) == (1, "")


def test_lenses_and_dropped_tracks(cli, tmp_path):
    orbit = synthetic.orbit(60, 100, life=20, degrees=1, focal=900)
    np.save(tmp_path / "orbit.npy", r3.Tracks.from_observations(orbit.frame, orbit.track, orbit.xy).to_array())
    command = "reconstruct orbit.npy --layout frames-points --focal 900"
    summary = cli(f"{command} --center 320 240").stdout
    assert "pinhole" in summary
    assert "with too little parallax" in summary
    assert "parallax" not in cli(f"{command} --center 320 240 --no-robust").stdout
    assert json.loads(cli(f"{command} --json").stdout)["focal"] == 900
    unaided = json.loads(cli("reconstruct orbit.npy --layout frames-points --size 640 480 --json").stdout)
    assert unaided["focal"] == pytest.approx(900, rel=0.01)
    assert "--mirror does not go" in cli(f"{command} --mirror").stderr


def test_a_missing_extra_is_named_before_the_work_starts(run_python):
    script = """
        import sys
        from rankthree import cli
        print({"cv2", "dask", "h5py", "imodmodel", "matplotlib", "pandas", "plotly", "sklearn"} & set(sys.modules))
        sys.modules["matplotlib"], sys.argv[1:] = None, ["reconstruct", "absent.csv", "-o", "model.png"]
        try:
            cli.main()
        except SystemExit as failure:
            print(failure)
    """
    imported, message = run_python(script).splitlines()
    assert imported == "set()"
    assert message.endswith("pip install matplotlib")


def test_a_hand_held_clip_with_nothing_else_given(cli, room, tmp_path):
    path, truth = room
    result = cli(f"reconstruct {path} -o a.npz -o a.png -o scene --format nerfstudio --json")
    model = r3.Reconstruction.load(tmp_path / "a.npz")
    assert synthetic.rotation_errors(model.rotations, truth.rotations).max() < 0.05
    assert json.loads(result.stdout)["focal"] == pytest.approx(truth.lens.focal, rel=0.002)
    frames = json.loads((tmp_path / "scene" / "transforms.json").read_text())["frames"]
    assert all((tmp_path / "scene" / frame["file_path"]).is_file() for frame in frames)


def test_every_body_from_standard_input(cli, tmp_path):
    text = bodies((0.6, 0.4), 0)[0].to_table().to_csv()
    result = cli(
        "reconstruct - --all --frames 10:90 --size 1280 720 -o a.ply -o a_cameras.csv -o a.png --json", input=text
    )
    assert [body["placed"] for body in json.loads(result.stdout)["bodies"]] == [80, 80]
    assert {path.name for path in tmp_path.glob("a*")} == {
        "a.ply",
        "a-2.ply",
        "a_cameras.csv",
        "a-2_cameras.csv",
        "a.png",
    }


def test_a_format_that_cannot_hold_the_model_costs_no_other_output(cli, tmp_path):
    result = cli("reconstruct tracks.npy --layout frames-points -o model --format colmap -o a.ply")
    assert (result.returncode, "cannot hold" in result.stderr, (tmp_path / "a.ply").exists()) == (1, True, True)


def test_a_bal_file_keeps_its_center(cli, tmp_path):
    shot = synthetic.shot("orbit", 30, 80, speed=2)
    is_kept = shot.xy[:, 0] > 600  # so that the tracks' middle is far from the centre
    rows = np.column_stack([shot.frame, shot.track, (shot.xy - shot.lens.center) * (1, -1)])[is_kept]
    np.savetxt(tmp_path / "a.txt", rows, "%d %d %f %f", header=f"30 {len(shot.points)} {len(rows)}", comments="")
    assert r3.read_tracks(tmp_path / "a.txt").center == (0, 0)
    assert cli("reconstruct a.txt --camera pinhole -o a.npz").returncode == 0
    assert r3.Reconstruction.load(tmp_path / "a.npz").lens.center == (0, 0)


def test_force_writes_a_refused_fit_and_marks_it(cli, tmp_path):
    synthetic.kind("drone").tracks.save(tmp_path / "drone.csv")
    refused = cli("reconstruct drone.csv -o a.npz")
    assert (refused.returncode, "--force" in refused.stderr, (tmp_path / "a.npz").exists()) == (1, True, False)
    forced = cli("reconstruct drone.csv -o a.npz -o a.ply --force --json")
    assert "cannot be trusted" in forced.stderr
    assert "focal length" in json.loads(forced.stdout)["refusal"] == r3.Reconstruction.load(tmp_path / "a.npz").refusal
    assert b"comment refused" in (tmp_path / "a.ply").read_bytes()[:100]


def test_what_is_known_of_the_lens_is_held(cli, tmp_path):
    synthetic.shot("walk", 60, fov=(120, 110), fisheye=True).tracks.save(tmp_path / "walk.csv")
    assert cli("reconstruct walk.csv -o a.npz --lens fisheye --no-zoom --distortion 0.01,0").stderr == ""
    model = r3.Reconstruction.load(tmp_path / "a.npz")
    assert (model.model, model.lens.zoom, model.lens.distortion) == ("fisheye", False, (0.01, 0))
    assert "takes numbers" in cli("reconstruct walk.csv --distortion none").stderr


def test_frames_that_are_not_placed_are_named_on_standard_error(cli, tmp_path):
    synthetic.kind("stop").tracks.save(tmp_path / "stop.csv")
    result = cli("reconstruct stop.csv --json")
    assert f"{400 - json.loads(result.stdout)['placed']} of 400 frames were not placed" in result.stderr
