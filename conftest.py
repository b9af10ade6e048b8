import pytest


@pytest.fixture(autouse=True)
def _doctests_run_in_an_empty_folder(request):
    """Some examples write files."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
