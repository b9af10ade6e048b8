"""A digest of a table row, so that asv never compares results from before and after the row changed."""

import functools
import hashlib
import inspect
import re


def fingerprint(case):
    row, seen = (case.name, case.make, case.run, case.error, case.tolerance, f"{case.calls} calls, divided out"), set()
    return hashlib.sha256(repr([_describe(item, seen) for item in row]).encode()).hexdigest()


def _describe(item, seen):
    """Values as they are, and the suite's functions by their source and all that it names."""
    if isinstance(item, functools.partial):
        return _describe(item.func, seen), item.args, item.keywords
    if isinstance(item, int | float | str):
        return item
    if not inspect.isfunction(item) or not item.__module__.startswith(__package__) or item in seen:
        return None
    seen.add(item)
    source = inspect.getsource(item)
    return (
        source,
        item.__defaults__,
        [_describe(item.__globals__.get(word), seen) for word in re.findall(r"\w+", source)],
    )
