"""Text for a terminal. Light enough for `--help` to import."""

from collections.abc import Sequence
from itertools import zip_longest


def printable(text: str) -> str:
    """One line that a terminal will not act on, whatever a user's data put into it."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table_text(rows: Sequence[Sequence[object]]) -> str:
    """In columns. The last cell of a row may be as long as it likes."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    columns = zip_longest(*(row[:-1] for row in cells), fillvalue="")
    widths = [max(map(len, column)) + 2 for column in columns]
    return "\n".join("".join(map(str.ljust, row[:-1], widths)) + row[-1] for row in cells)
