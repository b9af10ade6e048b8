"""One table of cases and peers, which feeds `make bench`, asv and pytest-benchmark."""

import os
import sys
from pathlib import Path

# Under asv, each commit runs from a folder of its own (see asv.conf.json), which also holds its numba cache.
if "ASV_COMMIT" in os.environ and "ASV_ENV_DIR" in os.environ:
    _folder = Path(os.environ["ASV_ENV_DIR"], "commits", os.environ["ASV_COMMIT"])
    os.environ |= {"NUMBA_CACHE_DIR": str(_folder / "numba-cache"), "PYTHONPATH": str(_folder)}
    sys.path.insert(0, str(_folder))
