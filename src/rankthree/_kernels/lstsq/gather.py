"""Copy eight blocks of memory into the lanes of a chunk, whose rows are the blocks' columns."""

from typing import NamedTuple

from ..runtime.jit import compact, inline, step
from ..runtime.raw import FLOAT64, Addresses, fetch, fetch_two_doubles, opaque, prefetch_each
from ..runtime.simd import LANES, Vector, with_lane
from ..runtime.span import Span, flattened, section


class Operand(NamedTuple):
    kind: int  # of `raw.KINDS`
    row_stride: int  # in bytes
    column_stride: int  # for b, the way to the next right-hand side


@compact
def copy_lanes(operand: Operand, addresses: Addresses, offset: int, ahead: int, rows: int, out: Span) -> None:
    """Copy `rows` rows from `offset` bytes past each address, and prefetch what lies `ahead` of them.

    Eight short streams at once defeat the processor's own prefetcher.
    """
    kind, row_stride, column_stride = operand
    flat, columns, pitch = flattened(out), len(out), out.shape[1]
    if _all_equal(addresses):
        for j in range(columns):
            _copy_shared(kind, addresses[0] + offset + j * column_stride, row_stride, section(out[j], 0, rows))
    elif kind == FLOAT64 and row_stride == 8 * columns and (columns == 1 or column_stride == 8):
        _copy_packed(addresses, offset, ahead, rows * columns, flat, pitch)
    else:
        # Memory is read in its own order: the inner run goes along the shorter stride.
        outer, inner = (columns, column_stride, pitch), (rows, row_stride, 1)
        if columns > 1 and abs(column_stride) < abs(row_stride):
            outer, inner = inner, outer
        for run in range(outer[0]):
            start = offset + run * outer[1]
            for k in range(inner[0]):
                at = opaque(start + k * inner[1])
                if at & 63 < abs(inner[1]):
                    prefetch_each(addresses, at + ahead)
                flat[run * outer[2] + k * inner[2]] = fetch(kind, addresses, at)


@step
def _copy_shared(kind: int, start: int, stride: int, out: Span) -> None:
    if stride == 0:
        item = fetch(kind, start, 0)
        for i in range(len(out)):
            out[i] = item
    elif kind == FLOAT64:  # as a constant, it takes the choice out of the loop
        for i in range(len(out)):
            out[i] = fetch(FLOAT64, start, i * stride)
    else:
        for i in range(len(out)):
            out[i] = fetch(kind, start, i * stride)


@inline
def _copy_packed(addresses: Addresses, offset: int, ahead: int, count: int, flat: Span, pitch: int) -> None:
    """Contiguous doubles, as one run: short rows would otherwise be all loop overhead."""
    place, wrap = 0, len(flat) - 1
    for line in range(0, count - 7, 8):
        at = opaque(offset + 8 * line)
        prefetch_each(addresses, at + ahead)
        place = _put_two(fetch_two_doubles(addresses, at), flat, place, pitch, wrap)
        place = _put_two(fetch_two_doubles(addresses, at + 16), flat, place, pitch, wrap)
        place = _put_two(fetch_two_doubles(addresses, at + 32), flat, place, pitch, wrap)
        place = _put_two(fetch_two_doubles(addresses, at + 48), flat, place, pitch, wrap)
    if count % 8:
        prefetch_each(addresses, offset + 8 * (count - 1) + ahead)
    for k in range(count - count % 8, count - 1, 2):
        place = _put_two(fetch_two_doubles(addresses, opaque(offset + 8 * k)), flat, place, pitch, wrap)
    if count % 2:
        flat[place] = fetch(FLOAT64, addresses, offset + 8 * (count - 1))


@inline
def _put_two(items: tuple[Vector, Vector], flat: Span, place: int, pitch: int, wrap: int) -> int:
    """Each goes to the next column, and after the last column comes the first one's next row."""
    for item in items:
        flat[place] = item
        place += pitch if place + pitch <= wrap else pitch - wrap
    return place


@compact
def copy_stacked(operand: Operand, start: int, ahead: int, rows: int, out: Span) -> None:
    """Deal one block's `rows` to the lanes in eight runs. What is left over makes a last, padded vector."""
    height, left = divmod(rows, LANES)
    copy_lanes(operand, spaced(start, height * operand.row_stride, LANES), 0, ahead, height, out)
    if left:
        last_rows = spaced(start + (rows - left) * operand.row_stride, operand.row_stride, left)
        for j in range(len(out)):
            last = fetch(operand.kind, last_rows, j * operand.column_stride)
            for lane in range(left, LANES):
                last = with_lane(last, lane, 0.0)
            out[j, height] = last


@inline
def spaced(start: int, stride: int, count: int) -> Addresses:
    """`count` addresses, the last of them repeated to fill the lanes."""
    last = count - 1
    low = start, start + stride * min(1, last), start + stride * min(2, last), start + stride * min(3, last)
    high = start + stride * min(4, last), start + stride * min(5, last), start + stride * min(6, last)
    return low + high + (start + stride * last,)


@inline
def _all_equal(addresses: Addresses) -> bool:
    a, b, c, d, e, f, g, h = addresses
    return a == b == c == d == e == f == g == h
