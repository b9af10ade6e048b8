"""Replace a file or a folder whole, or not at all."""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

MANIFEST = ".rankthree"  # in a folder that we wrote: a JSON object with the fingerprint of each item, by name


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
    temporary = _hidden_beside(target)
    with _ending_with(lambda: temporary.unlink(missing_ok=True)):
        with _naming(path), temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)


def check_replaceable_folder(path: Path) -> None:
    """It must be new, empty, or hold only what is still as we wrote it."""
    _check_place(path)
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"cannot write {path}: it is a file, and this format is a folder")
    if loss := _what_would_be_lost(path):
        raise FileExistsError(f"cannot write {path}: it holds {loss}; name a new folder, or delete this one")


def _what_would_be_lost(folder: Path) -> str | None:
    items = _items(folder)
    written: dict[str, str] = {}
    if items and (folder / MANIFEST).is_file():
        try:
            written = dict(json.loads((folder / MANIFEST).read_bytes()))
        except (ValueError, TypeError):  # version 0.1 listed only the names
            return "an export without checksums, as older versions wrote, so edits to it cannot be ruled out"
    for name, item in items.items():
        if name not in written:
            return f"{name}, which rankthree did not write"
        if _fingerprint(item) != written[name]:
            return f"{name}, which has changed since rankthree wrote it"
    return None


def _items(folder: Path) -> dict[str, Path]:
    return {item.relative_to(folder).as_posix(): item for item in folder.rglob("*") if item != folder / MANIFEST}


def _fingerprint(item: Path) -> str:
    if item.is_symlink():
        return "link"
    if not item.is_file():
        return "folder"
    with item.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A folder that takes the place of `path` once it is complete, if `check_replaceable_folder` then allows it."""
    target = path.resolve()
    new, old = _hidden_beside(target), _hidden_beside(target)

    def clean_up() -> None:
        if old.exists() and not target.exists():  # stopped between the two renames
            old.rename(target)
        shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)

    with _ending_with(clean_up):
        with _naming(path):
            new.mkdir()
            yield new
            fingerprints = {name: _fingerprint(item) for name, item in _items(new).items()}
            (new / MANIFEST).write_text(json.dumps(fingerprints, indent=0, sort_keys=True))
        check_replaceable_folder(path)  # it may have been edited meanwhile
        with _naming(path):
            if target.exists():
                shutil.copymode(target, new)
                target.rename(old)
            new.rename(target)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.tmp")


@contextlib.contextmanager
def _ending_with(clean_up: Callable[[], None]) -> Iterator[None]:
    """Like `finally`, but also before SIGTERM ends the process. A program's own handler is left alone."""

    def terminate(*_: object) -> None:
        clean_up()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminate)
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        stack.callback(clean_up)
        yield


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """An error tells of the file that was asked for, not of the temporary one."""
    try:
        yield
    except OSError as error:
        raise (
            OSError(error.errno, error.strerror, str(path)) if error.errno else OSError(f"cannot write {path}: {error}")
        ) from None
