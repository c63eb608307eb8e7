"""Weka's ARFF, dense or sparse."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import arff
import numpy as np

from latelearn.core.errors import DataError
from latelearn_producers.files.assembler import Assembler, table_of
from latelearn_producers.files.file import File, Lines
from latelearn_producers.files.roles import Roles, assign_roles
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source, rows_per_block

_DECLARATION = re.compile(r"(@relation|@attribute)\s+(.*)", re.IGNORECASE)
_WORD = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s{},'"]++"""
_NAME_AND_TYPE = re.compile(
    rf"({_WORD})\s*(?:([a-zA-Z]+).*|(\{{\s*(?:{_WORD})(?:\s*,\s*(?:{_WORD}))*+\s*\}})\s*(?:%.*)?)"
)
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
    roles = assign_roles(file, names, reading)
    return roles.source(partial(_blocks, file, roles))


def _blocks(file: File, roles: Roles) -> Iterator[Block]:
    assembler, names = Assembler(file, from_text=True), roles.feature_names
    with _decoded(file) as (relation, lines):
        is_numeric = [kind in ("NUMERIC", "REAL") for _, kind in relation["attributes"]]
        numbered_rows = ((lines.number, *row) for row in relation["data"])
        while rows := list(islice(numbered_rows, rows_per_block(len(is_numeric)))):
            numbers, *columns = zip(*rows, strict=True)
            features = [
                np.array(columns[c], float) if is_numeric[c] else assembler.categories(columns[c])
                for c in roles.features
            ]
            special: dict[str, Any] = {role: columns[c] for role, c in roles.special.items()}
            special["label"] = [None if v is None else str(v) for v in special["label"]]
            yield assembler.block(table_of(names, features), special, numbers)


@contextmanager
def _decoded(file: File) -> Iterator[tuple[dict[str, Any], Lines]]:
    with file.lines() as lines:
        try:
            yield arff.load(map(_in_plain_terms, lines), return_type=arff.DENSE_GEN), lines
        except (DataError, UnicodeError):
            raise
        except (arff.ArffException, csv.Error, ValueError) as error:
            problem = _PROBLEMS.get(type(error), "this is not valid ARFF")
            raise file.error(problem, lines.number) from error


def _in_plain_terms(line: str) -> str:
    """A declaration as the library can take it.

    It knows no tabs or dates, cuts the fractions off integers, misreads quoted names, and can
    take hours to refuse a bad list of values.
    """
    if "@" not in line or not (declaration := _DECLARATION.fullmatch(line.strip())):
        return line
    if declaration[1].lower() == "@relation":
        return "@relation data"
    if not (parts := _NAME_AND_TYPE.fullmatch(declaration[2])):
        raise arff.BadAttributeFormat
    name, kind, values = parts.groups()
    name = re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] in "'\"" else name
    kind = values or {"date": "string", "integer": "numeric"}.get(kind.lower(), kind)
    return f"@attribute {name.encode().hex()} {kind}"
