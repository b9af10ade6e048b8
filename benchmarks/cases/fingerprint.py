"""A digest of a table row, so that asv never compares results from before and after the row changed."""

import functools
import hashlib
import inspect


def fingerprint(case):
    row = case.name, case.make, case.run, case.error, case.tolerance, case.calls
    return hashlib.sha256(repr([_describe(item) for item in row]).encode()).hexdigest()


def _describe(item):
    """Values as they are; the suite's functions by their source and all of the suite's that they use."""
    if isinstance(item, functools.partial):
        return _describe(item.func), item.args, item.keywords
    if isinstance(item, int | float | str | tuple):
        return item
    return _source_with_helpers(item) if getattr(item, "__module__", "").startswith(__package__) else None


def _source_with_helpers(item):
    if not inspect.isfunction(item):
        return None
    used = inspect.getclosurevars(item)
    helpers = {name: _describe(value) for name, value in {**used.nonlocals, **used.globals}.items()}
    return inspect.getsource(item), item.__defaults__, sorted(helpers.items())
