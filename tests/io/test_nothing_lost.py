"""An export that is repeated, fails or is stopped."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rankthree as r3
from rankthree import synthetic
from rankthree.cli import results
from rankthree.io import write
from rankthree.storage.atomic import MANIFEST, replacing_folder

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs signals and limits")


@pytest.fixture(scope="module")
def model():
    return r3.factorize(synthetic.shot("orbit", 30, 60, speed=2).tracks)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_edited_file_is_kept_even_with_its_old_size_and_time(model, tmp_path):
    model.save(tmp_path / "out", "nerfstudio")
    edited = tmp_path / "out" / "transforms.json"
    stamp = edited.stat().st_mtime_ns
    edited.write_text(edited.read_text().replace("1280", "1281"))
    os.utime(edited, ns=(stamp, stamp))
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=r"transforms\.json, which has changed"):
        model.save(tmp_path / "out", "nerfstudio")
    assert contents(tmp_path) == before


def test_an_export_that_is_only_touched_or_thinned_is_replaced(model, tmp_path):
    model.save(tmp_path / "out", "colmap")
    before = contents(tmp_path)
    (tmp_path / "out" / "images.bin").touch()
    (tmp_path / "out" / "cameras.bin").unlink()
    model.save(tmp_path / "out", "colmap")
    assert contents(tmp_path) == before


def test_an_export_that_lists_only_names_is_kept(model, tmp_path):
    (tmp_path / "cameras.bin").write_text("perhaps edited")
    (tmp_path / MANIFEST).write_text("cameras.bin")
    with pytest.raises(FileExistsError, match="without checksums"):
        model.save(tmp_path, "colmap")
    assert (tmp_path / "cameras.bin").read_text() == "perhaps edited"


def test_a_file_that_appears_during_the_export_is_kept(tmp_path):
    (tmp_path / "out").mkdir()
    with pytest.raises(FileExistsError, match=r"notes\.txt"), replacing_folder(tmp_path / "out"):
        (tmp_path / "out" / "notes.txt").write_text("mine")
    assert contents(tmp_path) == {tmp_path / "out": False, tmp_path / "out" / "notes.txt": b"mine"}


def test_an_interrupt_between_the_renames_brings_the_old_folder_back(model, tmp_path, monkeypatch):
    model.save(tmp_path / "out", "colmap")
    before, rename = contents(tmp_path), Path.rename

    def interrupted(path, target):
        rename(path, target)
        if path.name == "out":
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.save(tmp_path / "out", "nerfstudio")
    assert contents(tmp_path) == before


@posix_only
@pytest.mark.parametrize("context", ["replacing", "replacing_folder"])
def test_sigterm_leaves_nothing_hidden(context, tmp_path):
    script = f"""
import pathlib, signal
from rankthree.storage import atomic
with atomic.{context}(pathlib.Path("out")):
    signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert contents(tmp_path) == {}


def test_any_failure_costs_only_its_own_output(model, tmp_path, monkeypatch):
    def fail(job, file):
        raise RuntimeError("a library's\nown error")

    monkeypatch.setitem(write.MODEL_FORMATS, ".glb", write.Format(fail))
    outputs = [write.Output(tmp_path / name) for name in ("a.glb", "a.ply")]
    written, faults = results.save([model], outputs, None, None)
    assert written == list(tmp_path.iterdir()) == [tmp_path / "a.ply"]
    assert faults == [f"cannot write {tmp_path / 'a.glb'}: a library's own error"]


@posix_only
def test_a_video_that_does_not_fit_gets_one_line(room, tmp_path):
    script = """
import resource
from rankthree import cli
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
cli.main()
"""
    arguments = ["reconstruct", room[0], "--frames", ":40", "--features", "300", "-o", "a.mp4", "-o", "b.mp4"]
    command = [sys.executable, "-c", script, *arguments, "-o", "a.ply"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Compiling")]
    assert lines == ["error: a.mp4: File too large", "error: b.mp4: File too large"]
    assert (result.returncode, [path.name for path in tmp_path.iterdir()]) == (1, ["a.ply"])
