"""Works out from its first rows how a text table is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from latelearn.formats.values.amounts import digits_of, is_money
from latelearn.formats.values.rules import tidy
from latelearn.formats.values.spellings import (
    BOOLEANS,
    MISSING,
    Mark,
    decimal_marks,
    number_in,
    shown,
)
from latelearn_producers.files.file import File
from latelearn_producers.files.roles import Roles, assign_roles, named_roles
from latelearn_producers.files.times import Cells
from latelearn_producers.settings import Reading
from latelearn_producers.source import numbered

if TYPE_CHECKING:
    from _csv import Reader

SPACES = " "  # as a separator, any run of spaces and tabs
DOTTED = re.compile(r"(?<![\w.:])[1-9]\d{0,2}\.\d{3}(?![\w.:])")  # a fraction, or thousands

_SEPARATORS = "\t;,|"  # on a tie the earlier wins, since commas also occur inside numbers
_HEAD_LINES = 1000
_HEAD_LENGTH = 100_000  # characters, but never so few as to miss the header
_MAX_TITLE_ROWS = 30
_TOTAL = re.compile(r"\s*(?:grand |sub)?(?:totals?|sum):?\s*", re.IGNORECASE)
_SMALL_WHOLE = re.compile(r"-?[1-9]\d{0,2}")
_UCR_NAME = re.compile(r".*_(TRAIN|TEST)")


class _Row(NamedTuple):
    line: int  # where it ends
    cells: list[str]  # tidy


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped_lines: int  # before the data
    roles: Roles


def split(lines: Iterable[str], separator: str, *, strict: bool = True) -> "Reader":
    """The cells of each row. It takes no line beyond the row that it gives."""
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(file: File, reading: Reading) -> Layout:
    with file.lines() as lines:
        head = lines.head(_HEAD_LINES, _HEAD_LENGTH, at_least=_MAX_TITLE_ROWS + 1)
    separator, rows = _separated(head)
    if not rows:
        raise file.error("it is empty")
    header, rows = _header_and_body(file, rows, reading)
    if not rows and file.holds != "labels":
        raise file.error("it has no rows")
    file.decimal = reading.decimal or _decimal_mark(file, rows, separator)
    skipped = header.line if header else rows[0].line - 1
    cells = partial(_column, file, separator, skipped)
    if header:
        roles = assign_roles(file, _names(file, header, rows), reading, cells, header.line)
        return Layout(separator, skipped, roles)
    return Layout(separator, skipped, _unnamed_roles(file, rows, reading, cells))


def is_total(cells: Sequence[str]) -> bool:
    return bool(_TOTAL.fullmatch(next(filter(str.strip, cells), "")))


def _column(file: File, separator: str, skipped: int, column: int) -> Iterator[str]:
    with file.lines() as lines, suppress(csv.Error):  # reading will report it
        for cells in split(islice(lines, skipped, None), separator):
            if column < len(cells) and "".join(cells).strip() and not is_total(cells):
                yield cells[column]


def _rows(head: list[str], separator: str) -> list[_Row]:
    rows, reader = [], split(head, separator, strict=False)
    with suppress(csv.Error):  # reading will report it
        for cells in reader:
            rows.append(_Row(reader.line_num, cells))
    return [row for row in rows if "".join(row.cells).strip()]


def _separated(head: list[str]) -> tuple[str, list[_Row]]:
    """The separator that gives the most rows of one width, and those rows."""

    def agreement(separator: str) -> int:
        if not (rows := _rows(head, separator)) or (width := _usual_width(rows)) == 1:
            return 0
        return sum(len(row.cells) == width for row in rows)

    text = "".join(head)
    votes = {separator: agreement(separator) for separator in _SEPARATORS if separator in text}
    best = max(votes, key=votes.__getitem__) if any(votes.values()) else SPACES
    if best == "\t" and _is_lined_up(head[0]):
        best = SPACES
    return best, [_Row(line, list(map(tidy, cells))) for line, cells in _rows(head, best)]


def _is_lined_up(line: str) -> bool:
    """Whether it is numbers with spaces as well as tabs between them."""
    words = line.split()
    return len(words) > len(line.split("\t")) and all(map(_is_number, words))


def _usual_width(rows: Sequence[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width))


def _header_and_body(
    file: File, rows: list[_Row], reading: Reading
) -> tuple[_Row | None, list[_Row]]:
    top = _header_place(rows, reading)
    if top is None:
        top = next((place for place, row in enumerate(rows) if not _is_title(row)), 0)
    if top:
        message = f"skipping {shown(rows[0].cells[0])} and all else above the table"
        file.warn("title", message, rows[0].line)
    first, *rest = rows[top:]
    if not _is_header(first.cells, rest, reading):
        return None, rows[top:]
    if reading.header is None and "label" not in first.cells and any(map(_is_number, first.cells)):
        message = "this is read as the header, though it has numbers: see --no-header"
        file.warn("header", message, first.line)
    return first, rest


def _header_place(rows: list[_Row], reading: Reading) -> int | None:
    """The first row that has something in every column in use, if that is a header."""
    width = _usual_width(rows)
    table = [row.cells for row in rows if len(row.cells) == width]
    used = [c for c in range(width) if sum(bool(cells[c]) for cells in table) > len(table) / 2]
    for place, (_, cells) in enumerate(rows[:_MAX_TITLE_ROWS]):
        if len(cells) <= max([0, *used]) or _is_title(rows[place]):
            continue
        if all(cells[c] for c in used if c):  # pandas and R do not name the first column
            return place if _is_header(cells, rows[place + 1 :], reading) else None
        if sum(map(bool, cells)) > 2 and any(map(_is_number, cells)):
            break  # data with gaps
    return None


def _is_title(row: _Row) -> bool:
    return not any(row.cells[1:]) and not _is_number(row.cells[0])


def _is_number(cell: str) -> bool:
    return cell.lower() in BOOLEANS or number_in(cell) is not None or is_money(cell)


def _is_header(cells: list[str], below: list[_Row], reading: Reading) -> bool:
    if reading.header is not None:
        return reading.header
    named = ("label", *named_roles(reading).values(), *reading.ignore)
    flagged = {name.casefold() for name in named if name and not name.isdecimal()}
    if any(cell.casefold() in flagged for cell in cells):
        return True
    if len(cells) > 3 and cells == [str(number) for number in range(len(cells))]:
        return True  # pandas numbers columns that have no names
    recurring = foreign = 0
    for c, cell in enumerate(cells):
        if cell.lower() in MISSING or _is_number(cell):
            continue
        column = [row.cells[c] for row in below if c < len(row.cells)]
        column = [value for value in column if value.lower() not in MISSING]
        if cell in column:
            recurring += 1
        elif (sample := column[:20]) and all(map(_is_number, sample[len(sample) > 2 :])):
            return True  # text above numbers, with perhaps a row of units between
        elif len(set(column)) <= len(column) / 10:
            foreign += 1
    if any(map(_is_number, cells)):
        return foreign > recurring
    return recurring <= len(cells) / 2


def _decimal_mark(file: File, rows: list[_Row], separator: str) -> Mark:
    distinct = {cell for row in rows for cell in row.cells if "," in cell or "." in cell}
    marks = [decimal_marks(digits_of(cell)) for cell in distinct]
    if votes := Counter(own[0] for own in marks if len(own) == 1):
        return "comma" if votes["comma"] > votes["point"] else "point"
    if not any(map(DOTTED.search, distinct)):
        return "unknown"
    is_doubtful = separator == ";"
    for column in zip(*(row.cells for row in rows), strict=False):
        dotted = [cell for cell in column if DOTTED.fullmatch(cell.removeprefix("-"))]
        if dotted and any(map(_SMALL_WHOLE.fullmatch, column)):
            # A program that writes the fraction 1.810 also writes 950.000, and not 950.
            if sure := next((cell for cell in dotted if cell.endswith("0")), None):
                message = f"{shown(sure)} is read as {sure.replace('.', '')}, as by --decimal comma"
                file.warn("decimal", f"{message}: if it is a fraction, give --decimal point")
                return "comma"
            is_doubtful = True
    return "unknown" if is_doubtful or "," in "".join(distinct) else "point"


def _names(file: File, header: _Row, rows: list[_Row]) -> list[str]:
    """A column without a name is left out."""
    names = header.cells
    if rows and all(len(row.cells) == len(names) + 1 and row.cells[-1] for row in rows):
        if len({row.cells[0] for row in rows}) < len(rows):
            raise file.error("the header has one name fewer than the rows have cells", header.line)
        names = ["", *names]  # R writes each row's name first
    width = 0
    for c, name in enumerate(names):
        if name or any(row.cells[c] for row in rows if c < len(row.cells)):
            width = c + 1
            if not name:
                message = f"leaving out column {c + 1}, which has no name"
                file.warn(("unnamed", c), message, header.line)
    return names[:width]


def _unnamed_roles(file: File, rows: list[_Row], reading: Reading, column_cells: Cells) -> Roles:
    """Flags count the file's columns. The features are then named x1, x2 and so on."""
    width = _usual_width(rows)
    table = [row.cells for row in rows if len(row.cells) == width]
    while not any(cells[width - 1] for cells in table):
        width -= 1
    numbers = [str(number) for number in range(1, width + 1)]
    first_is_free = "1" not in (*named_roles(reading).values(), *reading.ignore)
    first_is_free &= file.holds == "both"
    if reading.label is None and first_is_free and _has_label_first(file, table, width):
        reading = replace(reading, label="1")
    roles = assign_roles(file, numbers, reading, column_cells)
    for column, name in zip(roles.features, numbered(width), strict=False):
        numbers[column] = name
    return replace(roles, names=numbers)


def _has_label_first(file: File, table: list[list[str]], width: int) -> bool:
    """As in the UCR archive."""

    def has_fractions(column: int) -> bool:
        numbers = (number_in(cells[column]) for cells in table)
        return any(number is not None and number % 1 > 0 for number in numbers)

    is_ucr = _UCR_NAME.fullmatch(PurePath(file.inner_name).stem)
    return not has_fractions(0) and bool(is_ucr or has_fractions(width - 1))
