"""Tables of rows and of labels in DuckDB, which goes to disk for what memory cannot hold."""

import logging
import os
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count, groupby, islice
from operator import itemgetter
from typing import Any, TypeVar

import duckdb
import msgspec
import numpy as np
import pyarrow as pa

from latelearn.errors import DataError
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, I64, U64
from latelearn_producers.sorting.final_labels import (
    UNKNOWN,
    LabelEvent,
    Outcome,
    RowEvent,
    outcomes,
)

_log = logging.getLogger(__name__)
_MEMORY, _MOST_THREADS = "600MB", 2  # each thread needs a good part of that
_BATCH = 1 << 16
_Answer = TypeVar("_Answer")

_TABLES = """
CREATE TABLE labels (
    position BIGINT, key UBIGINT, turn DOUBLE, time DOUBLE, value DOUBLE, flags INT, row BIGINT);
CREATE TABLE outcomes (
    position BIGINT, value DOUBLE, time DOUBLE, is_scored BOOLEAN, arrivals VARCHAR)
"""
# Most ids have one row and at most one plain label, which a join finds. The others need the rules.
_IRREGULAR = """
CREATE TABLE irregular AS
SELECT key FROM rows GROUP BY key HAVING count(*) > 1
UNION SELECT key FROM labels GROUP BY key HAVING count(*) > 1
UNION SELECT key FROM labels WHERE flags > 0 OR value IS NULL
"""
_EVENTS = """
SELECT key, false AS is_label, position, turn, time, NULL, NULL, NULL
FROM rows SEMI JOIN irregular USING (key)
UNION ALL SELECT key, true, position, turn, time, value, flags, row
FROM labels SEMI JOIN irregular USING (key)
ORDER BY key, is_label, turn, position
"""
_LABELLED = """
SELECT rows.* EXCLUDE (key, turn), coalesce(one.value, several.value) AS label,
    coalesce(one.time, several.time) AS label_time, coalesce(is_scored, true) AS is_scored, arrivals
FROM rows
LEFT JOIN (FROM labels ANTI JOIN irregular USING (key)) AS one ON one.key = rows.key
LEFT JOIN outcomes AS several ON several.position = rows.position
"""


class Tables:
    """Add the rows and labels, `resolve`, and read the rows back with their final labels.

    A key stands for an id, and a turn says when a row or label is read.
    """

    def __init__(self, *, has_classes: bool) -> None:
        self.rows = self._labels = self._conflicts = 0
        self._has_classes = has_classes
        self._codes: defaultdict[tuple[type, Label], int] = defaultdict(count().__next__)
        folder = tempfile.mkdtemp(prefix="latelearn-")
        connection = duckdb.connect(
            config={
                "memory_limit": _MEMORY,
                "threads": min(_MOST_THREADS, os.cpu_count() or 1),
                "temp_directory": folder,
                "preserve_insertion_order": False,
            }
        )
        weakref.finalize(self, _close, connection, folder)
        self._database = connection.cursor()  # which draws no progress bar of its own
        self._run(_TABLES)

    def add_rows(self, keys: U64, turns: F64, times: F64, others: Mapping[str, Any]) -> I64:
        """Returns their positions. `others` are columns that come back as they are."""
        positions = self.rows + np.arange(len(keys))
        columns = {"position": positions, "key": keys, "turn": turns, "time": times, **others}
        self._insert("rows", columns, is_new=not self.rows)
        self.rows += len(keys)
        return positions

    def add_labels(
        self,
        keys: U64,
        turns: F64,
        times: F64,
        labels: Sequence[Label | None],
        *,
        flags: I64 | None = None,
        rows: I64 | None = None,
    ) -> None:
        """The rest is as for a `LabelEvent`, with NaN for no time."""
        size, values = len(keys), labels
        if self._has_classes:
            values = [None if one is None else self._codes[type(one), one] for one in labels]
        columns = {
            "position": self._labels + np.arange(size),
            "key": keys,
            "turn": turns,
            "time": pa.array(times, mask=np.isnan(times)),
            "value": pa.array(values, pa.float64()),
            "flags": np.zeros(size, np.int64) if flags is None else flags,
            "row": pa.nulls(size, pa.int64()) if rows is None else rows,
        }
        self._insert("labels", columns)
        self._labels += size

    def resolve(self, wait: float) -> int:
        """Returns how many labels have no row."""
        self._run(_IRREGULAR)
        found = self._outcomes(wait)
        while some := list(islice(found, _BATCH)):
            self._insert("outcomes", _columns(some))
        if self._conflicts:
            message = "%s ids have different labels of the same time: the one further down stands"
            _log.warning(message, f"{self._conflicts:,}")
        orphans = "SELECT count(value) FROM labels ANTI JOIN rows USING (key)"
        return int(self._run(orphans)[0][0])

    def labelled(self, order: str, size: int) -> Iterator[Any]:
        """Arrow batches of the rows, with `label`, `label_time`, `is_scored` and `arrivals`.

        The last is null for a row that just has its final label. Else it is JSON, with the time
        and the value of each label that follows the row, and whether it says `unknown`.
        """
        cursor = self._database.cursor()
        reader = _awaited(cursor, lambda: cursor.sql(_LABELLED).order(order).to_arrow_reader(size))
        while (batch := _awaited(cursor, lambda: next(reader, None))) is not None:
            yield batch

    def labels_of(self, values: list[Any]) -> list[Label | None]:
        if not self._has_classes:
            return values
        labels = {None: None} | {code: label for (_, label), code in self._codes.items()}
        return list(map(labels.__getitem__, values))

    def _outcomes(self, wait: float) -> Iterator[Outcome]:
        for _, group in groupby(self._events(), itemgetter(0)):
            events = list(group)
            rows = [RowEvent(*event[2:5]) for event in events if not event[1]]
            labels = [LabelEvent(*event[3:]) for event in events if event[1]]
            known = {(label.turn, label.value) for label in labels if not label.flags & UNKNOWN}
            self._conflicts += len(known) > len({turn for turn, _ in known})
            yield from outcomes(rows, labels, wait) if rows else ()

    def _events(self) -> Iterator[tuple[Any, ...]]:
        cursor = self._database.cursor()
        _awaited(cursor, lambda: cursor.execute(_EVENTS))
        while events := _awaited(cursor, lambda: cursor.fetchmany(_BATCH)):
            yield from events

    def _insert(self, name: str, columns: dict[str, Any], *, is_new: bool = False) -> None:
        part = self._database.from_arrow(pa.table(columns))
        _awaited(self._database, lambda: (part.create if is_new else part.insert_into)(name))

    def _run(self, query: str) -> list[tuple[Any, ...]]:
        return _awaited(self._database, lambda: self._database.execute(query).fetchall())


def _columns(found: Sequence[Outcome]) -> dict[str, Any]:
    arrivals = ([(e.time, e.value, e.flags & UNKNOWN > 0) for e in one.labels] for one in found)
    return {
        "position": [one.position for one in found],
        "value": pa.array([one.final and one.final.value for one in found], pa.float64()),
        "time": pa.array([one.final and one.final.time for one in found], pa.float64()),
        "is_scored": [one.is_scored for one in found],
        "arrivals": pa.array(map(msgspec.json.encode, arrivals), pa.string()),
    }


def _awaited(cursor: duckdb.DuckDBPyConnection, query: Callable[[], _Answer]) -> _Answer:
    """In a thread of its own, since DuckDB would notice Ctrl-C only when it had finished."""
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(query).result()
        except KeyboardInterrupt:
            cursor.interrupt()
            raise
        except (duckdb.Error, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise DataError(f"cannot sort the rows in {tempfile.gettempdir()}: {cause}") from error


def _close(database: duckdb.DuckDBPyConnection, folder: str) -> None:
    database.close()
    shutil.rmtree(folder, ignore_errors=True)
