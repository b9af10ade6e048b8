"""One table of cases and peers, which feeds `make bench`, asv and pytest-benchmark."""

import os
from pathlib import Path

# asv installs every commit in the same place. Set before numba is imported, this keeps their caches apart.
if "ASV_COMMIT" in os.environ and "ASV_ENV_DIR" in os.environ:
    os.environ["NUMBA_CACHE_DIR"] = str(Path(os.environ["ASV_ENV_DIR"], "numba", os.environ["ASV_COMMIT"]))
