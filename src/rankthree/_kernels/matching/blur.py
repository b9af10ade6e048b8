"""One layer of a scale space from the last."""

from ..runtime.jit import Array, kernel
from ..runtime.pixels import ROW, as_patch_rows, load_row
from ..runtime.span import span


@kernel
def blur(source: Array, weights: Array, line: Array, out: Array, difference: Array) -> None:
    """Filter both ways with `weights`, from the middle outwards, and give the change too. The edges are repeated.

    All are float32, and rows are whole vectors. `line` is one row of scratch space, with a vector more at each end.
    """
    rows, taps, height = as_patch_rows(source), span(weights), len(source)
    padded, pixels, width = as_patch_rows(line)[0], span(line), rows.shape[1]
    for y in range(height):
        for j in range(width):
            padded[j + 1] = taps[0] * rows[y, j]
        for k in range(1, len(taps)):
            above, below, weight = rows[max(y - k, 0)], rows[min(y + k, height - 1)], taps[k]
            for j in range(width):
                padded[j + 1] += weight * (above[j] + below[j])
        padded[0], padded[width + 1] = pixels[0, ROW], pixels[0, ROW * (width + 1) - 1]
        for j in range(width):
            x, total = ROW * (j + 1), taps[0] * padded[j + 1]
            for k in range(1, len(taps)):
                total += taps[k] * (load_row(pixels, 0, x - k) + load_row(pixels, 0, x + k))
            as_patch_rows(out)[y, j] = total
            as_patch_rows(difference)[y, j] = total - rows[y, j]
