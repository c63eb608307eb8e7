"""JSON Lines: an object a row, flat, nested, or shaped like a record on the features topic."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from latelearn.errors import RecordError, SettingsError
from latelearn.formats.features import Features, Present
from latelearn.formats.json_values import parse_json
from latelearn.formats.limits import MAX_DEPTH
from latelearn.formats.values.columns import read_table
from latelearn.formats.values.flatten import flatten
from latelearn.formats.values.paths import pop_at, value_at
from latelearn.formats.values.spellings import shown
from latelearn.formats.values.tables import IrregularError, table_of
from latelearn_producers.files.assembler import Assembler
from latelearn_producers.files.file import SPARSE_CHUNK_LENGTH, File
from latelearn_producers.files.roles import Roles, flagged_roles, is_label_column, label_roles
from latelearn_producers.files.times import find_times
from latelearn_producers.settings import Reading
from latelearn_producers.source import Block, Source

_HEAD_LINES = 1000

_Record = dict[str, Any]


@dataclass(frozen=True)
class _Shape:
    enveloped: bool  # the features are in an object named `features`
    ignored: frozenset[str]
    roles: Roles  # of the first rows' paths. Any path may be a feature, unless it lists none.


def open_jsonl(file: File, reading: Reading) -> Source:
    with file.lines() as lines:
        first = lines.head(_HEAD_LINES, SPARSE_CHUNK_LENGTH)
    head = list(_decode_all(file, enumerate(first, 1)).values())
    if not head:
        raise file.error("it has no rows")
    shape = _shape(file, head, reading)
    rows = [record.get("features") if shape.enveloped else record for record in head]
    prefix = "features." if shape.enveloped else ""
    special = [shape.roles.names[place] for place in shape.roles.special.values()]
    taken = {path[len(prefix) :] for path in special if path.startswith(prefix)}
    names = tuple(_paths(rows, taken | shape.ignored))
    seen = _paths(head + rows) if reading.ignore else []
    for path in reading.ignore if file.holds != "labels" else ():
        if not any(f"{known}.".startswith(f"{path}.") for known in seen):
            file.warn(("ignore", path), f"--ignore: its first rows have no {shown(path)}")
    return replace(shape.roles.source(partial(_blocks, file, shape)), names=names, more_names=True)


def _shape(file: File, head: list[_Record], reading: Reading) -> _Shape:
    enveloped = isinstance(head[0].get("features"), dict)
    ignored = frozenset(reading.ignore)
    paths = _paths(head, ignored)
    if file.holds == "labels":
        paths += [] if "unknown" in paths else ["unknown"]
        roles = label_roles(file, paths, lambda place: _column(file, paths[place]))
        return _Shape(enveloped, ignored, roles)
    places = flagged_roles(file, paths, reading)
    if enveloped:  # these are what they are on the topic
        places = {r: paths.index(r) for r in ("id", "time", "baseline") if r in paths} | places
        if reading.time == "":
            places.pop("time", None)
        optional = ["weight"] + ["due"] * ("time" in places) + ["unknown"] * (file.holds == "both")
        for role in optional:  # the first rows may lack them
            if role not in places and role not in ignored:
                paths += [] if role in paths else [role]
                places[role] = paths.index(role)
    free = [place for place in range(len(paths)) if place not in places.values()]
    times = find_times(file, paths, places, free, lambda place: _column(file, paths[place]))
    special = {role: paths[place] for role, place in (places | times.places).items()}
    ignored |= {paths[place] for place in times.left_out}
    ignored |= {
        paths[c] for c in free if c not in times.places.values() and is_label_column(file, paths[c])
    }
    if "label" not in special and file.holds == "both":
        others = [path for path in _paths(head[:1], ignored) if path not in special.values()]
        named = [path for path in paths if path.lower() == "label"]
        outside = [path for path in others if not (enveloped and path.startswith("features."))]
        if not (named or outside):
            raise SettingsError(f"{file.path.name} has no field named 'label': give --label")
        special["label"] = named[0] if named else outside[-1]
    if enveloped:
        ignored |= {path.removeprefix("features.") for path in ignored}
    places = {role: paths.index(path) for role, path in special.items()}
    return _Shape(enveloped, ignored, Roles(paths, places, list(range(len(paths))), times))


def _column(file: File, path: str) -> Iterator[Any]:
    with file.lines() as lines:
        for text in filter(str.strip, lines):
            yield value_at(_decoded(file, lines.number, text), path)


def _paths(records: list[Any], left_out: Container[str] = ()) -> list[str]:
    """Of the values that are not objects, in the order in which they first occur."""

    def walk(record: _Record, prefix: str, depth: int) -> Iterator[str]:
        for key, value in record.items():
            if (path := prefix + key) in left_out:
                continue
            if isinstance(value, dict) and depth <= MAX_DEPTH:
                yield from walk(value, f"{path}.", depth + 1)
            else:
                yield path

    objects = (record for record in records if isinstance(record, dict))
    return list(dict.fromkeys(path for record in objects for path in walk(record, "", 0)))


def _blocks(file: File, shape: _Shape, roles: Roles) -> Iterator[Block]:
    assembler = Assembler(file, roles.times, from_text=False)
    for records in _records(file):
        special = {
            role: [pop_at(record, roles.names[place]) for record in records.values()]
            for role, place in roles.special.items()
        }
        table = assembler.table((), (), len(records))
        if roles.features:
            table = _all_features(file, records, shape)
        yield assembler.block(table, special, list(records))


def _all_features(file: File, records: dict[int, _Record], shape: _Shape) -> Features:
    objects = [one.get("features") if shape.enveloped else one for one in records.values()]
    with suppress(IrregularError, RecordError):  # row by row finds the line
        return read_table(table_of(objects), len(objects), shape.ignored, file.decimal)
    rows = zip(records, objects, strict=True)
    return Features.from_dicts([_features(file, line, row, shape) for line, row in rows])


def _features(file: File, line: int, features: Any, shape: _Shape) -> Mapping[str, Present]:
    if not isinstance(features, dict):
        raise file.error("it has no object named 'features', as the first row has", line)
    try:
        return flatten(features, shape.ignored, file.decimal)
    except RecordError as error:
        raise file.error(f"{error} (--ignore leaves a field out)", line) from error


def _records(file: File) -> Iterator[dict[int, _Record]]:
    """Some at a time, by line."""
    with file.lines() as lines:
        for first, chunk in lines.chunks(SPARSE_CHUNK_LENGTH):
            if records := _decode_all(file, enumerate(chunk, first)):
                yield records


def _decode_all(file: File, lines: Iterable[tuple[int, str]]) -> dict[int, _Record]:
    return {line: _decoded(file, line, text) for line, text in lines if text.strip()}


def _decoded(file: File, line: int, text: str) -> _Record:
    try:
        record, cause = parse_json(text), ""
    except RecordError as error:
        if error.reason == "infinite_value":
            raise file.error(str(error), line) from error
        record, cause = None, f" ({error})"
    if not isinstance(record, dict):
        if text.lstrip().startswith("["):
            cause = ": `jq -c '.[]'` turns an array into lines"
        raise file.error(f"{shown(text.strip())} is not one whole JSON object{cause}", line)
    return record
