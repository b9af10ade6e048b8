"""Optional dependencies, imported when they are first needed."""

import functools
import importlib
from typing import Any

_DISTRIBUTIONS = {
    "dask": '"dask[array,distributed]"',
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "PIL": "pillow",
    "pillow_heif": "pillow-heif",
}


@functools.cache
def require(module: str) -> Any:
    """The module, or an `ImportError` with the command that installs it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        command = f"pip install {_DISTRIBUTIONS.get(package, package)}"
        raise ImportError(f"this needs {package}, which is not installed. Run: {command}", name=package) from None
