"""The `rankthree` command."""

import gc
import os
import sys


def main() -> None:
    # numba's many long-lived objects are not worth scanning: that would be a fifth of a short run.
    gc.freeze()
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # our own message says what is wrong
    from .commands import app

    try:
        app(prog_name="rankthree")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except (ValueError, MemoryError, ImportError) as error:
        sys.exit(f"error: {error}")
    finally:
        gc.freeze()
