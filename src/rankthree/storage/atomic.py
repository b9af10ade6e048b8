"""Replace a file or a folder whole, or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

MANIFEST = ".rankthree"  # in a folder that we wrote: its files, a line each


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    _check_place(path)


def _check_place(path: Path) -> None:
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: permission denied")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, and its permissions, once it is complete."""
    check_writable(path)
    target = path.resolve()  # through a symbolic link, not over it
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with _naming(path), temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def check_replaceable_folder(path: Path) -> None:
    """It must be new, empty, or hold only what we wrote."""
    _check_place(path)
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"cannot write {path}: it is a file, and this format is a folder")
    ours = (path / MANIFEST).read_text("utf-8").splitlines() if (path / MANIFEST).is_file() else []
    for item in path.rglob("*"):
        if (name := item.relative_to(path).as_posix()) not in (*ours, MANIFEST):
            raise FileExistsError(
                f"cannot write {path}: it holds {name}, which rankthree did not write; name a new folder"
            )


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A folder that takes the place of `path` once it is complete."""
    check_replaceable_folder(path)
    target = path.resolve()
    new, old = (target.with_name(f".{uuid.uuid4().hex}.tmp") for _ in range(2))
    try:
        with _naming(path):
            new.mkdir()
            yield new
            (new / MANIFEST).write_text("\n".join(item.relative_to(new).as_posix() for item in new.rglob("*")), "utf-8")
            if target.exists():
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(new, ignore_errors=True)


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error tells of the file that was asked for, not of the temporary one."""
    try:
        yield
    except OSError as error:
        raise (
            OSError(error.errno, error.strerror, str(path)) if error.errno else OSError(f"cannot write {path}: {error}")
        ) from None
