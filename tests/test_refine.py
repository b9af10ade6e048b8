"""`rankthree refine`. It runs in this process, since `test_cli.py` shows how errors become a line of text."""

import json

import pycolmap
import pytest
from click.testing import CliRunner

import rankthree as r3
from rankthree.cli.commands import app
from tests.problems import disturbed, truth


@pytest.fixture
def refine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "project").mkdir()
    for name in ("project/sparse", "start.txt"):
        disturbed(truth()).save(name)
    return lambda words: CliRunner().invoke(app, ["refine", *words.split()], catch_exceptions=False).stdout


def test_a_colmap_model(refine):
    lines = dict(line.split(maxsplit=1) for line in refine("project -o out").splitlines())
    assert (lines["frames"], lines["observations"], lines["wrote"]) == ("6", "150", "out")
    assert lines["rms"] == f"{r3.Problem.read('out').rms:.4g} px, from {r3.Problem.read('project').rms:.4g}"
    assert pycolmap.Reconstruction("out").compute_mean_reprojection_error() < 0.6


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--free none", {"free": ()}),
        ("--free focal,k1", {"free": ("focal", "k1")}),
        ("--loss cauchy --loss-scale 0.5", {"loss": "cauchy", "loss_scale": 0.5}),
        ("--max-iterations 1", {"max_iterations": 1}),
        ("--tolerance 0.9", {"tolerance": 0.9}),
    ],
)
def test_the_options_reach_the_solver(refine, words, options):
    summary = json.loads(refine(f"start.txt -o out --json {words}"))
    start = r3.Problem.read("start.txt")
    fit = r3.bundle_adjust(start, **options)
    counts = {"frames": 6, "points": 30, "observations": 150, "lenses": 6, "iterations": fit.iterations, "behind": 0}
    assert summary == pytest.approx(counts | {"initial_rms": start.rms, "rms": fit.rms, "stop": fit.stop.name.lower()})
    assert r3.Problem.read("out").rms == pytest.approx(fit.rms)


def test_the_format_may_change(refine, tmp_path):
    refine("start.txt -o model --format colmap")
    refine("project -o out.txt")
    assert pycolmap.Reconstruction("model").num_cameras() == 6
    assert (tmp_path / "out.txt").read_text().startswith("6 30 150\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("start.txt -o start.txt", "it is the input"),
        ("project -o project", "it is the input"),
        ("project -o project/sparse", "it is the input"),
        ("project/sparse/images.bin -o project/sparse", "it is the input"),
        ("project -o project/sparse/cameras.bin --format bal", "it is no BAL file"),
        ("start.txt -o project --format colmap", "which rankthree did not write"),
        ("start.txt -o nowhere/out.txt", "does not exist"),
        ("start.txt --free zoom", "--free takes none, or some of"),
        ("missing.txt", "No such file"),
        (".", "it is no COLMAP model"),
    ],
)
def test_errors_leave_every_file_whole(refine, words, message, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises((ValueError, OSError), match=message):
        refine(words)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
