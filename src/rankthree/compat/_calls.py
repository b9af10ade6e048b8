"""Where each drop-in finds its original, even while it stands in its place, and how many calls each has taken."""

import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple

from .._kernels.runtime.overloads import register_numpy_linalg
from ..extras import require


class DropIn:
    def __init__(self, name: str) -> None:
        self.module, _, self.function = name.rpartition(".")
        self.package = name.partition(".")[0]  # also the name of our module for it
        self.replaced: Callable[..., Any] | None = None
        self.kernels = self.handed_over = 0

    def original(self) -> Callable[..., Any]:
        return self.replaced or getattr(require(self.module), self.function)

    def hand_over(self) -> Callable[..., Any]:
        """The original, for a whole call."""
        self.handed_over += 1
        return self.original()

    def count(self, took_kernels: bool) -> None:
        self.kernels, self.handed_over = self.kernels + bool(took_kernels), self.handed_over + (not took_kernels)


DROP_INS = {
    name: DropIn(name)
    for name in (
        "numpy.linalg.lstsq",
        "numpy.linalg.pinv",
        "scipy.linalg.lstsq",
        "scipy.optimize.nnls",
        "sklearn.utils.extmath.randomized_svd",
        "cv2.perspectiveTransform",
        "pycolmap.bundle_adjustment",
    )
}


class Patch:
    """What `patch` returns. It is undone at the end of a `with` block, or by `undo`.

    Examples:
        >>> import numpy as np
        >>> from rankthree import compat
        >>> original, patched = np.linalg.lstsq, compat.patch()
        >>> patched.undo()
        >>> np.linalg.lstsq is original
        True
    """

    def __init__(self) -> None:
        self._changed: list[tuple[DropIn, Callable[..., Any]]] = []

    def undo(self) -> None:
        """Put back the functions that this patch replaced.

        Examples:
            >>> from rankthree import compat
            >>> compat.patch().undo()
        """
        while self._changed:
            drop_in, original = self._changed.pop()
            setattr(require(drop_in.module), drop_in.function, original)
            drop_in.replaced = None

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch() -> Patch:
    """Put the drop-ins in the place of their originals, in the whole process, for the libraries that are installed.

    It reaches code that says `np.linalg.lstsq(...)`, and names that are imported after it. It imports SciPy,
    scikit-learn, OpenCV and pycolmap. A patch inside another changes nothing.

    Returns:
        A `Patch`, for a `with` block or to `undo`.

    Examples:
        >>> import numpy as np
        >>> from rankthree import compat
        >>> with compat.patch():
        ...     np.linalg.lstsq(np.ones((50, 1)), np.full(50, 3.0))[0].round(6)
        array([3.])
    """
    register_numpy_linalg()
    installed = [each for each in DROP_INS.values() if not each.replaced and importlib.util.find_spec(each.package)]
    # Everything is imported first, or one library could keep a drop-in under a name of its own for good.
    pairs = [(each.original(), getattr(require(f"{__package__}.{each.package}"), each.function)) for each in installed]
    result = Patch()
    for drop_in, (original, ours) in zip(installed, pairs, strict=True):
        drop_in.replaced = original
        setattr(require(drop_in.module), drop_in.function, ours)
        result._changed.append((drop_in, original))
    return result


class Calls(NamedTuple):
    """How the calls of one drop-in were answered.

    Attributes:
        kernels: The calls that took rankthree's kernels.
        original: The calls that went to the original.

    Examples:
        >>> from rankthree import compat
        >>> compat.stats()["numpy.linalg.lstsq"]._fields
        ('kernels', 'original')
    """

    kernels: int
    original: int


def stats(*, reset: bool = False) -> dict[str, Calls]:
    """Count the calls of each drop-in so far, patched or imported. Calls from compiled code are not counted.

    Args:
        reset: Start again from zero afterwards.

    Returns:
        The `Calls` by the original's full name.

    Examples:
        >>> import numpy as np
        >>> from rankthree import compat
        >>> _ = compat.stats(reset=True)
        >>> with compat.patch():
        ...     _ = np.linalg.lstsq(np.ones((50, 1)), np.ones(50))
        >>> compat.stats()["numpy.linalg.lstsq"]
        Calls(kernels=1, original=0)
    """
    counts = {name: Calls(each.kernels, each.handed_over) for name, each in DROP_INS.items()}
    for each in DROP_INS.values() if reset else ():
        each.kernels = each.handed_over = 0
    return counts
