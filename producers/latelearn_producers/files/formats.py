"""Opens a file with the reader for its format. Each reader is imported only if it is needed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePath

from latelearn_producers.files.file import FEATHER_MARK, File
from latelearn_producers.files.readers import libsvm
from latelearn_producers.files.readers.delimited import open_delimited
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), "table"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".libsvm", ".svm"), "libsvm"),
    ".arff": "arff",
    ".parquet": "arrow",
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_NOT_READ = {  # by their first bytes
    b"FEA1": "it is in Feather's first version: save it again as Feather or Parquet",
    b"\xff\xff\xff\xff": "it is an Arrow stream: save it as Feather or Parquet",
    b"Obj\x01": "it is an Avro container: save it as Parquet or JSON Lines",
    b"SQLite f": "it is an SQLite database: export the table as CSV",
    b"\x80": "it is a pickle, which is never opened: save the frame as Parquet or CSV",
    b"\x1f\x8b": "it is compressed: end its name with .gz",
    b"PK\x03\x04": "it is a zip or a workbook: end its name with .zip, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "it is a workbook: save the sheet as CSV",
}
_HEAD_LINES = 1000
# A label, perhaps a weight and a tag, then a bar with a namespace or with several features.
_VOWPAL_WABBIT = re.compile(
    r"(?:[-+.:,\d]++ ){1,3}(?:'?\w++ ?)?\|(?:[^\s|]++ [^\s|]| [^\s|]++ [^|]| \w++:)"
)


def open_file(path: Path, reading: Reading, *, regression: bool = False) -> Source:
    return open_reader(File(path, reading, regression=regression))


def open_reader(file: File) -> Source:
    match _format(file):
        case "arrow":
            from latelearn_producers.files.readers.arrow import open_arrow as reader
        case "jsonl":
            from latelearn_producers.files.readers.jsonl import open_jsonl as reader
        case "arff":
            from latelearn_producers.files.readers.arff import open_arff as reader
        case "libsvm":
            reader = libsvm.open_libsvm
        case _:
            reader = open_delimited
    source = reader(file, file.reading)
    if file.holds == "labels":  # of which there may be none yet
        return source
    return replace(source, blocks=partial(_not_empty, file, source))


def _format(file: File) -> str:
    """By the name, else by the first lines."""
    if file.table is not None or file.path.is_dir():
        return "arrow"
    mark = file.first_bytes()
    suffix = PurePath(file.inner_name).suffix.lower()
    if suffix in _WORKBOOKS:
        raise file.error("it is a workbook: save the sheet as CSV")
    if mark.startswith((b"PAR1", FEATHER_MARK)):
        return "arrow"
    for start, remedy in _NOT_READ.items():
        if mark.startswith(start):
            raise file.error(remedy)
    if suffix in _FORMAT_OF_SUFFIX:
        return _FORMAT_OF_SUFFIX[suffix]
    with file.lines() as lines:
        stripped = map(str.strip, islice(lines, _HEAD_LINES))
        head = list(islice((line for line in stripped if line[:1] not in "#%"), 10))
    if head and head[0].startswith("{"):
        return "jsonl"
    if head and head[0].lower().startswith(("@relation", "@attribute")):
        return "arff"
    if suffix == ".vw" or (head and all(map(_VOWPAL_WABBIT.match, head))):
        raise file.error("it is in Vowpal Wabbit's format: save it as CSV or JSON Lines")
    rows = [libsvm.ROW.fullmatch(line.partition("#")[0].strip()) for line in head]
    return "libsvm" if any(row and row[2] for row in rows) else "table"


def _not_empty(file: File, source: Source) -> Iterator[Block]:
    blocks = source.blocks()
    if (first := next(blocks, None)) is None:
        raise file.error("it has no rows")
    yield first
    yield from blocks
