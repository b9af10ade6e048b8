"""Footage of any kind."""

import collections
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .frames import STACK_SUFFIXES, Footage
from .images import open_folder, open_stack
from .video import open_video

Item = TypeVar("Item")
AHEAD = 3


def open_footage(path: Path, frames: slice | None = None) -> Footage:
    path.stat()
    return (open_folder if path.is_dir() else open_stack if path.suffix.lower() in STACK_SUFFIXES else open_video)(
        path, frames
    )


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Another thread makes the next few items while one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = collections.deque(pool.submit(next, items, None) for _ in range(AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(pool.submit(next, items, None))
            yield item
