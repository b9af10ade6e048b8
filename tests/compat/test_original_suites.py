"""The originals' own tests, run on the drop-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Those left out demand that the input be destroyed, or that the answer be inaccurate.
SUITES = {
    "numpy.linalg.lstsq": ("numpy.linalg.tests.test_linalg", "Lstsq"),
    "numpy.linalg.pinv": ("numpy.linalg.tests.test_linalg", "Pinv"),
    "scipy.linalg.lstsq": ("scipy.linalg.tests.test_basic", "Lstsq and not test_overwrite"),
    "scipy.optimize.nnls": ("scipy.optimize.tests.test_nnls", "NNLS"),
    "sklearn.utils.extmath.randomized_svd": (
        "sklearn.utils.tests.test_extmath",
        "randomized_svd and not (with_noise or infinite_rank)",
    ),
}


@pytest.mark.parametrize("name", SUITES)
def test_the_originals_suite_passes_and_reaches_the_kernels(name, tmp_path):
    module, chosen = SUITES[name]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "-p",
        "thresholds_off",
        "--pyargs",
        module,
        "-k",
        chosen,
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path[1:]])}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
    assert json.loads(result.stdout.partition("kernel calls: ")[2].splitlines()[0])[name] >= 2
