"""Arrays with named axes, as xarray's and pandas' are. Kernels go by position, so the names are settled first."""

import re
from typing import Any

_AUTOMATIC_NAME = re.compile(r"dim_\d+")  # what xarray calls an axis that was given no name


def matched(A: Any, **vectors: Any) -> tuple[Any, ...]:
    """`A`, and the `vectors` with A's rows along their last axis and their batch axes matched by name.

    Where no name tells the rows, the last axis holds them, unless another labelled axis could as well.
    """
    labelled = {name: value for name, value in vectors.items() if _is_labelled(value)}
    if not labelled:
        return A, *vectors.values()
    rows = _name_of_rows(A, labelled)
    for name, value in labelled.items():
        if rows not in _names(value):
            _check_last_axis(A, name, value)
    named = {name: value for name, value in labelled.items() if rows in _names(value)}
    vectors |= {name: value.transpose(..., rows) for name, value in named.items()}
    if _names(A):
        named["A"] = A
    _check_coordinates(named)
    check_batch_names(A=(A, 2), **{name: (value, 1) for name, value in vectors.items()})
    return A, *vectors.values()


def check_batch_names(**inputs: tuple[Any, int]) -> None:
    """Each input comes with its number of own axes. A batch axis's name must stand in one place in all of them."""
    places: dict[Any, int] = {}
    for value, own_axes in inputs.values():
        if not hasattr(value, "dims"):
            continue
        for place, dim in enumerate(reversed(_names(value)[:-own_axes])):
            if places.setdefault(dim, place) != place:
                listed = " and ".join(f"{name} {dims}" for name, (each, _) in inputs.items() if (dims := _names(each)))
                raise ValueError(
                    f"batch axes broadcast by position, but {dim!r} stands in different places in {listed}; "
                    "transpose them to one order"
                )


def _is_labelled(value: Any) -> bool:
    return hasattr(value, "dims") or hasattr(value, "columns")


def _names(value: Any) -> tuple[Any, ...]:
    dims = getattr(value, "dims", ()) if hasattr(value, "transpose") else ()
    return () if all(_AUTOMATIC_NAME.fullmatch(str(dim)) for dim in dims) else tuple(dims)


def _name_of_rows(A: Any, vectors: dict[str, Any]) -> Any:
    """By A's names, or else by those of a single vector. None if they do not tell."""
    dims = _names(A)
    if len(dims) < 2:
        return next((_names(value)[0] for value in vectors.values() if len(_names(value)) == 1), None)
    for name, value in vectors.items():
        shared = [dim for dim in _names(value) if dim in dims]
        if dims[-1] in shared:
            raise ValueError(
                f"A {dims} must end in its rows and then its columns, but {name} {value.dims} has {dims[-1]!r} too; "
                "transpose A"
            )
        if dims[-2] in shared and shared[-1] != dims[-2]:
            raise ValueError(
                f"A {dims} has its rows along {dims[-2]!r}, but {name} {value.dims} has {shared[-1]!r} after that; "
                f"transpose both, so that the dimension to fit along is last in {name} and next to last in A"
            )
    return dims[-2]


def _check_last_axis(A: Any, name: str, value: Any) -> None:
    shape = A.shape if hasattr(A, "shape") else (len(A), None)
    if len(shape) != 2:  # a stack's own batch axes account for the others
        return
    if hasattr(value, "columns"):
        if value.shape == (shape[0], shape[0]) and not value.columns.equals(getattr(A, "index", None)):
            raise ValueError(
                f"{name} is a square table, so the rows of A could go with its index or with its columns. "
                f"For a series in each column pass {name}.to_numpy().T, and for one in each row {name}.to_numpy()"
            )
    elif others := [dim for dim in _names(value)[:-1] if value.sizes[dim] == shape[0]]:
        raise ValueError(
            f"{name} has the dimensions {value.dims}, and nothing tells along which of them to fit. Name the rows "
            f"of A, as in xarray.DataArray(A, dims=({others[0]!r}, 'term')), or pass {name}.values to use the last"
        )


def _check_coordinates(arrays: dict[str, Any]) -> None:
    seen: dict[Any, tuple[str, Any]] = {}
    for name, value in arrays.items():
        for dim, index in getattr(value, "indexes", {}).items():
            first, expected = seen.setdefault(dim, (name, index))
            if not index.equals(expected):
                raise ValueError(
                    f"{first} and {name} have different {dim!r} coordinates; align them, as by xarray.align"
                )
