import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import rankthree as r3

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [p for p in ALL_PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in EXAMPLE.findall(page.read_text("utf-8")):
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^\$ (rankthree .*)", code, re.MULTILINE):
            subprocess.run([sys.executable, "-m", *shlex.split(command)], check=True)
    assert "r3" in names


def test_links_lead_somewhere():
    for page in ALL_PAGES:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "api.md").read_text("utf-8")))
    assert {*r3.__all__, *r3.geometry.__all__, *r3.calibration.__all__} - words == set()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_scripts_draw_their_pictures(script, tmp_path, monkeypatch, run_python):
    monkeypatch.chdir(tmp_path)
    run_python(script.read_text("utf-8"), MPLBACKEND="agg")
    assert (tmp_path / f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")
