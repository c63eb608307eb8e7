"""Line charts in text. A Braille character holds two columns of four dots."""

from collections.abc import Callable, Sequence

import numpy as np
from rich.text import Text

from latelearn.jit.arrays import F64, U8

_BLANK = 0x2800
_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]], np.uint8)  # by the dot's row and column
_MARGIN = 7  # characters, for a tick and the axis


def line_chart(
    x: F64,
    curves: Sequence[tuple[F64, str]],
    *,
    x_range: tuple[float, float],
    y_range: tuple[float, float],
    tick: Callable[[float], str],
    width: int,
    height: int,
) -> Text:
    """Each curve is its values, NaN where it has none, and a style. A cell takes its last style."""
    width = max(1, width - _MARGIN)
    cells, styles = np.zeros((height, width), np.uint8), np.full((height, width), "", object)
    across = np.interp(x, x_range, (0, 2 * width - 1))
    for y, style in curves:
        drawn = _dots(across, np.interp(y, y_range, (4 * height - 1, 0)), width, height)
        cells |= drawn
        styles[drawn > 0] = style
    ticks = {0: tick(y_range[1]), height - 1: tick(y_range[0])}
    if height >= 5 and height % 2:
        ticks[height // 2] = tick(sum(y_range) / 2)
    lines = []
    for row in range(height):
        axis = f"{ticks[row]} ┤" if row in ticks else "│"
        marks = [chr(_BLANK + cell) if cell else " " for cell in cells[row].tolist()]
        lines.append(
            Text.assemble((axis.rjust(_MARGIN), "dim"), *zip(marks, styles[row], strict=True))
        )
    return Text("\n", no_wrap=True).join(lines)


def _dots(across: F64, down: F64, width: int, height: int) -> U8:
    """The cells of an unbroken line through points that are given in dots."""
    across, down = across[~np.isnan(down)], down[~np.isnan(down)]
    if not len(across):
        return np.zeros((height, width), np.uint8)
    columns = np.arange(round(across[0]), round(across[-1]) + 1)
    level = np.interp(columns, across, down).round()
    before = np.concatenate((level[:1], level[:-1]))
    joined = before + np.sign(level - before)
    rows = np.arange(4 * height)[:, None]
    dots = np.zeros((4 * height, 2 * width), np.uint8)
    dots[:, columns] = (rows >= np.minimum(level, joined)) & (rows <= np.maximum(level, joined))
    cells: U8 = np.einsum("hrwc,rc->hw", dots.reshape(height, 4, width, 2), _BITS)
    return cells
