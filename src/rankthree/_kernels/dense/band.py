"""A symmetric band matrix with a border: updates of rank four, Cholesky's factor, and solves.

Rows are cut into tiles of `LANES` items at fixed columns, so every operation is on whole vectors. A row is stored from
the tile that holds its diagonal, and its last tile is the border. The border's own `LANES` rows come last.
"""

import math

from ..runtime.jit import Array, inline, kernel, step
from ..runtime.simd import LANES, Vector, broadcast, lane_sum
from ..runtime.span import Span, as_lanes, section, span

RANK = 4
Column = tuple[Vector, Vector, Vector, Vector]


@inline
def subtract_square(band: Span, panel: Span, origin: int, start: int, stop: int) -> None:
    """Subtract panelᵀ panel from the rows `start` to `stop`, and from the border's.

    `panel` is `RANK` rows laid out like one of the band's that starts at column `origin`, and is zero for other rows.
    """
    tiles, last = as_lanes(panel), (stop - 1 - origin) // LANES
    for row in range(start - start % 2, stop, 2):
        _subtract_multiples(section(band, row, row + 2), tiles, panel, row - origin, (row - origin) // LANES, last + 1)
    for row in range(len(band) - LANES, len(band), 2):
        _subtract_multiples(section(band, row, row + 2), tiles, panel, panel.shape[1] - len(band) + row, 0, 0)


@inline
def _subtract_multiples(pair: Span, tiles: Span, panel: Span, column: int, first: int, stop: int) -> None:
    """From two rows at once, which share their loads of the panel."""
    rows, a, b = as_lanes(pair), _column(panel, column), _column(panel, column + 1)
    for j in range(first, stop):
        tile = _column(tiles, j)
        rows[0, j - first], rows[1, j - first] = _less(rows[0, j - first], a, tile), _less(rows[1, j - first], b, tile)
    border = rows.shape[1] - 1
    tile = _column(tiles, border)
    rows[0, border], rows[1, border] = _less(rows[0, border], a, tile), _less(rows[1, border], b, tile)


@inline
def _column(panel: Span, j: int) -> Column:
    return panel[0, j], panel[1, j], panel[2, j], panel[3, j]


@inline
def _less(target: Vector, factors: Column, tile: Column) -> Vector:
    return target - factors[0] * tile[0] - factors[1] * tile[1] - factors[2] * tile[2] - factors[3] * tile[3]


@kernel
def factor_band(band: Array, reciprocals: Array) -> bool:
    """Overwrite the band with the part of R above the diagonal, where A = RᵀR, and give 1 / diagonal apart.

    The border's rows are left as their Schur complement. False if the band is not positive definite.
    """
    rows = span(band)
    for first in range(0, len(reciprocals), RANK):
        panel, origin = section(rows, first, first + RANK), first // LANES * LANES
        if not _factor_panel(panel, first - origin, section(span(reciprocals), first, first + RANK)):
            return False
        subtract_square(rows, panel, origin, first + RANK, origin + _used_columns(panel))
    return True


@step
def _factor_panel(panel: Span, diagonal: int, reciprocals: Span) -> bool:
    for i in range(RANK):
        if not panel[i, diagonal + i] > 0:
            return False
        row, reciprocals[i] = as_lanes(panel[i]), 1 / math.sqrt(panel[i, diagonal + i])
        for column in range(diagonal + i + 1):
            panel[i, column] = 0.0
        for j in range(len(row)):
            row[j] = row[j] * reciprocals[i]
        for below in range(i + 1, RANK):
            factor, target = panel[i, diagonal + below], as_lanes(panel[below])
            for j in range(len(row)):
                target[j] -= factor * row[j]
    return True


@inline
def _used_columns(panel: Span) -> int:
    tiles, count = as_lanes(panel), panel.shape[1] // LANES - 1
    while count > 1:
        j = count - 1
        if lane_sum(abs(tiles[0, j]) + abs(tiles[1, j]) + abs(tiles[2, j]) + abs(tiles[3, j])) != 0:
            break
        count -= 1
    return LANES * count


@step
def solve_band(band: Span, reciprocals: Span, border_inverse: Span, x: Span, scratch: Span) -> None:
    """In place. `x` ends with the border's tile, and `border_inverse` is that of its Schur complement."""
    rows, tiles, last = as_lanes(band), as_lanes(x), band.shape[1] // LANES - 1
    border = tiles[len(tiles) - 1]
    for row in range(len(reciprocals)):
        value = x[row] * reciprocals[row]
        for j in range(min(last, len(tiles) - 1 - row // LANES)):
            tiles[row // LANES + j] -= value * rows[row, j]
        border -= value * rows[row, last]
        x[row] = value
    for row in range(LANES):
        scratch[row] = lane_sum(as_lanes(border_inverse)[row, 0] * border)
    border = tiles[len(tiles) - 1] = as_lanes(scratch)[0]
    for row in range(len(reciprocals) - 1, -1, -1):
        total = broadcast(0.0, border)
        for j in range(min(last, len(tiles) - 1 - row // LANES) - 1, -1, -1):
            total += rows[row, j] * tiles[row // LANES + j]
        x[row] = (x[row] - lane_sum(total + rows[row, last] * border)) * reciprocals[row]
