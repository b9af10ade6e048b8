"""Footage of any kind."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .frames import STACK_SUFFIXES, Footage
from .images import open_folder, open_stack
from .video import open_video

Item = TypeVar("Item")


def open_footage(path: Path, frames: slice | None = None) -> Footage:
    path.stat()
    return (open_folder if path.is_dir() else open_stack if path.suffix.lower() in STACK_SUFFIXES else open_video)(
        path, frames
    )


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Another thread makes each item while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
