"""The checked mode: with `RANKTHREE_CHECK_SPANS=1`, a wrong index in a kernel raises `IndexError`.

The choice is made while code is generated, so unchecked kernels hold no trace of it.
"""

import os
from typing import Any

from numba.core import cgutils

# Read once: kernels that are already compiled could not follow a change.
CHECKED = os.environ.get("RANKTHREE_CHECK_SPANS", "") not in ("", "0")


def check_index(context: Any, builder: Any, index: Any, length: Any) -> None:
    """Emit the test 0 ≤ `index` < `length`."""
    if CHECKED:
        _require(context, builder, "span index out of range", ("<=", index.type(0), index), ("<", index, length))


def check_range(context: Any, builder: Any, start: Any, stop: Any, length: Any) -> None:
    """Emit the test 0 ≤ `start` ≤ `stop` ≤ `length`."""
    if CHECKED:
        comparisons = ("<=", start.type(0), start), ("<=", start, stop), ("<=", stop, length)
        _require(context, builder, "span range out of bounds", *comparisons)


def _require(context: Any, builder: Any, message: str, *comparisons: tuple[str, Any, Any]) -> None:
    holds = cgutils.true_bit
    for comparison in comparisons:
        holds = builder.and_(holds, builder.icmp_signed(*comparison))
    with builder.if_then(builder.not_(holds), likely=False):
        # A compiled exception has no traceback, so the message names the function.
        context.call_conv.return_user_exc(builder, IndexError, (f"{message} in {context.fndesc.qualname}",))
