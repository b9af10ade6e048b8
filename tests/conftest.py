import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from rankthree import synthetic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the project."""
    path = Path(os.environ.get("RANKTHREE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not path.is_dir():
        pytest.skip("set RANKTHREE_DATA to the folder of real data")
    return path


@pytest.fixture(scope="session")
def room(tmp_path_factory):
    """The tutorial's clip, and its truth."""
    path = tmp_path_factory.mktemp("room") / "room.mp4"
    return path, synthetic.room_video(path)


@pytest.fixture
def run_python(tmp_path):
    """Run a script in a new interpreter, with more environment variables, and give what it printed."""

    def run(source, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(source))
        result = subprocess.run(
            [sys.executable, script], env=os.environ | environment, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
