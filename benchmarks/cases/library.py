"""The package under test, imported only when a case runs.

asv forks each benchmark from a process that has imported the suite, and rankthree uses one thread if it was
imported before a fork. Also, a commit that lacks a function then fails that case alone.
"""

import importlib


class _Deferred:
    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        setattr(self, name, getattr(importlib.import_module(self._module), name))
        return getattr(self, name)


r3, synthetic = _Deferred("rankthree"), _Deferred("rankthree.synthetic")
cv2, extmath = _Deferred("cv2"), _Deferred("sklearn.utils.extmath")  # which the core does not install
fast_pycolmap = _Deferred("rankthree.compat.pycolmap")
compat, fast_numpy, fast_scipy, fast_sklearn, fast_cv2 = (
    _Deferred(f"rankthree.compat{part}") for part in ("", ".numpy", ".scipy", ".sklearn", ".cv2")
)
