import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), names)
    assert "r3" in names


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_scripts_draw_their_pictures(script, tmp_path, monkeypatch, run_python):
    monkeypatch.chdir(tmp_path)
    run_python(script.read_text("utf-8"), MPLBACKEND="agg")
    assert (tmp_path / f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")
