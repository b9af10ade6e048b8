import doctest
import importlib
import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ALL_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PUBLIC_MODULES = [
    "rankthree",
    *(f"rankthree.{name}" for name in ["geometry", "calibration", "synthetic", "compat"]),
    *(f"rankthree.compat.{name}" for name in ["numpy", "scipy", "sklearn", "cv2", "pycolmap"]),
]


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


def public_names(module):
    own = [name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    names = getattr(module, "__all__", own)
    return [name for name in names if not name.startswith("_") and callable(getattr(module, name))]


@pytest.mark.parametrize(
    ("module", "name"), [(m, name) for m in PUBLIC_MODULES for name in public_names(importlib.import_module(m))]
)
def test_a_public_name_has_a_docstring_with_an_example(module, name):
    value = getattr(importlib.import_module(module), name)
    docstring = value.__doc__ or ""  # not inspect.getdoc, which would take a base class's
    assert doctest.DocTestParser().get_examples(docstring)
    if inspect.isfunction(value):
        assert [p for p in inspect.signature(value).parameters if not re.search(rf"\b{p}:", docstring)] == []


def test_the_reference_has_every_public_module():
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    assert sorted(re.findall(r"automodule:: (\S+)", pages)) == sorted(PUBLIC_MODULES)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_scripts_draw_their_pictures(script, tmp_path, monkeypatch, run_python):
    monkeypatch.chdir(tmp_path)
    run_python(script.read_text("utf-8"), MPLBACKEND="agg")
    assert (tmp_path / f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")
