"""Where each drop-in finds its original, even while it stands in its place, and how many calls each has taken."""

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

from ..extras import require
from ._replacing import Function, replace_attribute, replace_implementation


class DropIn:
    def __init__(self, name: str) -> None:
        self.module, _, self.function = name.rpartition(".")
        self.package = name.partition(".")[0]  # also the name of our module for it
        self.aliases = ALIASES.get(name, ())
        self.replaced: Function | None = None
        self.kernels = self.handed_over = 0

    def original(self) -> Function:
        return self.replaced or getattr(require(self.module), self.function)

    def hand_over(self) -> Function:
        """The original, for a whole call."""
        self.handed_over += 1
        return self.original()

    def count(self, took_kernels: bool) -> None:
        self.kernels, self.handed_over = self.kernels + bool(took_kernels), self.handed_over + (not took_kernels)

    def load(self) -> Function:
        """Import all that `install` touches, and give the drop-in itself."""
        for module in (self.module, *(module for module, _ in self.aliases)):
            require(module)
        return getattr(require(f"{__package__}.{self.package}"), self.function)

    def install(self, ours: Function) -> Callable[[], None]:
        """Put `ours` in the original's place, and give the function that undoes that."""
        original = self.original()
        if hasattr(original, "_implementation"):
            self.replaced, restore = replace_implementation(original, ours)
        else:
            self.replaced, restore = original, replace_attribute(require(self.module), self.function, ours)
        aliases = [(require(module), name) for module, name in self.aliases]
        restores = [restore, *(replace_attribute(*alias, ours) for alias in aliases if hasattr(*alias))]

        def undo() -> None:
            for each in restores:
                each()
            self.replaced = None

        return undo


# Where a library calls an original by a private name, with the same arguments.
ALIASES = {
    "sklearn.utils.extmath.randomized_svd": (
        ("sklearn.decomposition._pca", "_randomized_svd"),
        ("sklearn.decomposition._truncated_svd", "_randomized_svd"),
    )
}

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
        >>> import scipy.linalg
        >>> from rankthree import compat
        >>> original, patched = scipy.linalg.lstsq, compat.patch()
        >>> patched.undo()
        >>> scipy.linalg.lstsq is original
        True
    """

    def __init__(self) -> None:
        self._undos: list[Callable[[], None]] = []

    def undo(self) -> None:
        """Put back the functions that this patch replaced.

        Examples:
            >>> from rankthree import compat
            >>> compat.patch().undo()
        """
        while self._undos:
            self._undos.pop()()

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def patch() -> Patch:
    """Put the drop-ins in the place of their originals, in the whole process, for the libraries that are installed.

    It reaches NumPy's functions under any name. Of the other libraries it reaches code that says
    `scipy.linalg.lstsq(...)`, and names that are imported after it. It imports SciPy, scikit-learn, OpenCV and
    pycolmap. A patch inside another changes nothing.

    Returns:
        A `Patch`, for a `with` block or to `undo`.

    Examples:
        >>> import numpy as np
        >>> from rankthree import compat
        >>> with compat.patch():
        ...     np.linalg.lstsq(np.ones((50, 1)), np.full(50, 3.0))[0].round(6)
        array([3.])
    """
    installed = [each for each in DROP_INS.values() if not each.replaced and importlib.util.find_spec(each.package)]
    # Everything is imported first, or one library could keep a drop-in under a name of its own for good.
    functions = [each.load() for each in installed]
    result = Patch()
    for drop_in, ours in zip(installed, functions, strict=True):
        result._undos.append(drop_in.install(ours))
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
