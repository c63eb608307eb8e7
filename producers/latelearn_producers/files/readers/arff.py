"""Weka's ARFF, dense or sparse."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import arff

from latelearn.errors import DataError
from latelearn.formats.values.spellings import shown
from latelearn_producers.files.assembler import Assembler
from latelearn_producers.files.file import File, Lines
from latelearn_producers.files.roles import Roles, assign_roles
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source, rows_per_block

_ATTRIBUTE = re.compile(r"@attribute\s+(.*)", re.IGNORECASE)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_WORD = rf"""{_QUOTED}|[^\s{{}},'"]++"""
_NAME_AND_TYPE = re.compile(
    rf"({_WORD})\s*(?:([a-zA-Z]+).*|(\{{\s*(?:(?:{_WORD})[\s,]*+)++\}})\s*(?:%.*)?)"
)
# A per cent sign that ends a value, as in 50%, is left to the value.
_BEFORE_COMMENT = re.compile(rf"((?:{_QUOTED}|[^%\s]|\s++(?!%)|%(?=\s*(?:[,}}%]|$)))*+)\s*%")
_WEIGHT = re.compile(r",\s*\{[\d.]+\}$")
_LONGEST_DECLARATION = 100_000  # characters, of one that has several lines
_PROBLEMS = {
    arff.BadDataFormat: "the row does not have one value for each attribute",
    arff.BadNominalValue: "a value is not among those that its attribute declares",
    arff.BadNumericalValue: "a numeric attribute has a value that is not a number",
    arff.BadAttributeType: "the attribute is not numeric, nominal, string or date",
    arff.BadAttributeName: "two attributes have this name",
    arff.BadAttributeFormat: "an attribute needs a name and a type, and quotes around any spaces",
}


def open_arff(file: File, reading: Reading) -> Source:
    with _decoded(file) as (relation, _):
        names = [bytes.fromhex(name).decode() for name, _ in relation["attributes"]]
    roles = assign_roles(file, names, reading, partial(_column, file))
    for column in roles.features:
        values = relation["attributes"][column][1]
        if isinstance(values, list) and len(values) > 2 and all(map(str.isdecimal, values)):
            message = f"the values of {shown(names[column])} are read as numbers: see --category"
            file.warn(("nominal", column), message)
    return roles.source(partial(_blocks, file))


def _column(file: File, column: int) -> Iterator[Any]:
    with _decoded(file) as (relation, _):
        yield from (row[column] for row in relation["data"])


def _blocks(file: File, roles: Roles) -> Iterator[Block]:
    assembler, names = Assembler(file, roles.times, from_text=True), roles.feature_names
    with _decoded(file) as (relation, lines):
        numbered_rows = ((lines.number, *row) for row in relation["data"])
        while rows := list(islice(numbered_rows, rows_per_block(len(roles.names)))):
            numbers, *columns = zip(*rows, strict=True)
            features = [
                assembler.column(name, columns[c], numbers)
                for name, c in zip(names, roles.features, strict=True)
            ]
            special: dict[str, Any] = {role: columns[c] for role, c in roles.special.items()}
            if "label" in special:
                special["label"] = [None if v is None else str(v) for v in special["label"]]
            yield assembler.block(assembler.table(names, features, len(rows)), special, numbers)


@contextmanager
def _decoded(file: File) -> Iterator[tuple[dict[str, Any], Lines]]:
    with file.lines() as lines:
        try:
            yield arff.load(_plain_lines(file, lines), return_type=arff.DENSE_GEN), lines
        except (DataError, UnicodeError):
            raise
        except (arff.ArffException, csv.Error, ValueError) as error:
            problem = _PROBLEMS.get(type(error), "this is not valid ARFF")
            raise file.error(problem, lines.number) from error


def _plain_lines(file: File, lines: Lines) -> Iterator[str]:
    """The forms that Weka takes, in the one form that the library does."""
    yield "@relation data"
    width = 0
    for line in map(str.strip, lines):
        if line.lower().startswith("@data"):
            yield "@data"
            break
        if declaration := _ATTRIBUTE.fullmatch(line):
            text, width = declaration[1], width + 1
            while _is_unclosed(text) and (more := next(lines, "@").strip())[:1] != "@":
                text += "" if more.startswith("%") else f" {more}"
            yield _plain_attribute(text)
    else:
        raise file.error("it has no @data line")
    for line in map(str.strip, lines):
        if "%" in line and (data := _BEFORE_COMMENT.match(line)):
            line = data[1]
        if line.endswith("}") and _WEIGHT.search(line):
            raise file.error("the row has a weight, and weights are not read", lines.number)
        # MOA ends each row with a comma, and Weka takes spaces for commas.
        if (line.endswith(",") or line.count(",") < width - 1) and line[:1] not in "{%":
            words = re.findall(_WORD, line)
            yield ",".join(words) if len(words) == width else line
        else:
            yield line


def _is_unclosed(declaration: str) -> bool:
    bare = re.sub(_QUOTED, "", declaration).partition("%")[0]
    return "{" in bare and "}" not in bare and len(declaration) < _LONGEST_DECLARATION


def _plain_attribute(declaration: str) -> str:
    """The library knows no tabs or dates, cuts the fractions off integers, misreads quoted names,
    and can take hours to refuse a bad list of values."""
    if not (parts := _NAME_AND_TYPE.fullmatch(declaration)):
        raise arff.BadAttributeFormat
    name, kind, values = parts.groups()
    name = re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name
    if values:
        kind = f"{{{','.join(re.findall(_WORD, values))}}}"
    else:
        kind = {"date": "string", "integer": "numeric"}.get(kind.lower(), kind)
    return f"@attribute {name.encode().hex()} {kind}"
