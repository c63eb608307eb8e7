"""Records into rows and labels, and a verdict on each one that is neither.

There are three ways through, with one result. `uniform` is the quickest, for numbers in our own
shape. Other batches are read by column. If anything in a batch is wrong, or it is small, it is
read record by record, which alone gives verdicts.
"""

import logging
import time
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.columns import read_ids, read_table, read_times
from latelearn.formats.events import (
    MAX_SECONDS_AHEAD,
    Decoded,
    LabelEvent,
    Record,
    Rejected,
    RowEvent,
    labels_from,
    rows_from,
)
from latelearn.formats.features import Features
from latelearn.formats.flatten import flatten
from latelearn.formats.labels import Label
from latelearn.formats.paths import value_at
from latelearn.formats.shape import RecordShape
from latelearn.formats.spellings import MISSING, shown
from latelearn.formats.tables import IrregularError, Table
from latelearn.formats.uniform import UniformRows, uniform_labels
from latelearn.formats.values import id_of, label_in, label_of, seconds_of
from latelearn.formats.wire import Content, Wire
from latelearn.jit.arrays import F64

if TYPE_CHECKING:
    from latelearn.formats.registry import Registry

_EXAMPLES = 8  # rows from which the next batch's names are guessed
_FUTURE = "the time is over an hour after the record's timestamp"
_TRUE = (True, "true", "True", "TRUE")

_Object = dict[str, Any]
_Batch = TypeVar("_Batch")
_Event = TypeVar("_Event", RowEvent, LabelEvent)

_log = logging.getLogger(__name__)


class Decoder:
    """With `regression` None, a label may be a class or a number.

    With a `registry`, any method may raise `RegistryAway`, and has then had no effect.
    """

    def __init__(
        self,
        shape: RecordShape,
        *,
        regression: bool | None = False,
        registry: "Registry | None" = None,
    ) -> None:
        self.tombstones = 0  # they are neither kept nor rejected
        self._shape, self._regression = shape, regression
        self._is_ours, self._ignore = shape.is_ours, shape.not_features
        self._labels_are_ours = shape == RecordShape()
        self._wire = Wire(shape, registry)
        self._uniform = UniformRows()
        self._label_value = None if shape.label_value is None else label_in(shape.label_value)
        self._unremarked = set() if shape.missing_label else set(MISSING)

    def rows(self, records: Sequence[Record]) -> Decoded[Rows]:
        if self._is_ours and (rows := self._uniform.read(records)):
            return Decoded(rows, list(records), [])
        live = _without_tombstones(records)
        read = self._wire.by_column(live, self._all_rows)
        if self._is_ours:
            examples = self._wire.contents(live[-_EXAMPLES:]) if isinstance(read, Rows) else read
            self._uniform.expect([value_at(one, "features") for one in examples[-_EXAMPLES:]])
        if isinstance(read, Rows):
            return self._counted(records, Decoded(read, live, []))
        events, kept, rejected = _events(self._row, live, read)
        features = Features.from_dicts([event.features for event in events])
        rows = rows_from(events, *_ids_and_times(events), features)
        return self._counted(records, Decoded(rows, kept, rejected))

    def labels(self, records: Sequence[Record]) -> Decoded[Labels]:
        if self._labels_are_ours and (labels := uniform_labels(records, self._regression)):
            decoded = Decoded(labels, list(records), [])
        else:
            decoded = self._counted(records, self._any_labels(_without_tombstones(records)))
        if not self._regression:
            self._remark_on(decoded.batch.values)
        return decoded

    def row_events(self, records: Sequence[Record]) -> Decoded[list[RowEvent]]:
        """As JSON, each event is its record in our own shape. Likewise `label_events`."""
        return self._counted(records, _events(self._row, records, self._wire.contents(records)))

    def label_events(self, records: Sequence[Record]) -> Decoded[list[LabelEvent]]:
        return self._counted(records, _events(self._label, records, self._wire.contents(records)))

    def _any_labels(self, records: list[Record]) -> Decoded[Labels]:
        read = self._wire.by_column(records, self._all_labels)
        if isinstance(read, Labels):
            return Decoded(read, records, [])
        events, kept, rejected = _events(self._label, records, read)
        return Decoded(labels_from(events, *_ids_and_times(events)), kept, rejected)

    def _counted(self, records: Sequence[Record], decoded: Decoded[_Batch]) -> Decoded[_Batch]:
        self.tombstones += len(records) - len(decoded.records) - len(decoded.rejected)
        return decoded

    def _row(self, content: _Object, record: Record) -> RowEvent:
        shape = self._shape
        path = shape.features_field
        features = content if path == "." else value_at(content, path)
        if not isinstance(features, dict):
            raise RecordError("wrong_shape", f"there is no object of features at {path!r}")
        return RowEvent(
            features=flatten(features, self._ignore),
            time=self._time(content, record, shape.time_field),
            id=self._id(value_at(content, shape.id_field), record, shape.id_field),
            due=self._seconds(content, shape.due_path) if shape.due_path else None,
        )

    def _label(self, content: _Object, record: Record) -> LabelEvent:
        shape = self._shape
        # In records of another shape, "score" may well mean something else.
        if not isinstance(score := content.get("score") if self._is_ours else None, bool | None):
            raise RecordError("wrong_shape", "'score' is not true or false")
        return LabelEvent(
            label=self._meaning(value_at(content, shape.label_field)),
            time=self._time(content, record, shape.label_time_path),
            id=self._id(value_at(content, shape.label_id_path), record, shape.label_id_path),
            score=score is not False,
            correction=content.get("correction") in _TRUE,
        )

    def _meaning(self, value: Any) -> Label:
        value = value if self._label_value is None else self._label_value
        label = label_of(value, regression=self._regression)
        if label is None or (self._shape.missing_label and str(label) in self._shape.missing_label):
            path = self._shape.label_field
            hint = ": see --label-field and --label-value" if value is None else ""
            raise RecordError("wrong_shape", f"there is no label at {path!r}{hint}")
        return label

    def _id(self, value: Any, record: Record, path: str) -> str:
        id_ = id_of(value)
        return id_ or self._wire.id_in_key(record.key if id_ is None else None, path)

    def _seconds(self, content: _Object, path: str) -> float | None:
        try:
            return seconds_of(value_at(content, path), self._shape.time_unit)
        except RecordError as error:
            raise RecordError(error.reason, f"at {path!r}, {error}") from None

    def _time(self, content: _Object, record: Record, path: str) -> float:
        stamp = record.timestamp
        stamped = stamp / 1000 if stamp and stamp > 0 else time.time()
        if (seconds := self._seconds(content, path)) is None:
            return stamped
        if seconds > stamped + MAX_SECONDS_AHEAD:
            raise RecordError("future_time", _FUTURE)
        return seconds

    def _all_rows(self, table: Table, records: Sequence[Record]) -> Rows:
        shape, size = self._shape, len(records)
        features = table if shape.features_field == "." else table.at(shape.features_field)
        dues = table.cells(shape.due_path, size)
        due = None if dues.is_blank else dues.by_row(read_times(dues.values, shape.time_unit))
        return Rows(
            self._all_ids(table, records, shape.id_field),
            self._all_times(table, records, shape.time_field),
            read_table(features, size, self._ignore),
            due,
        )

    def _all_labels(self, table: Table, records: Sequence[Record]) -> Labels:
        shape, size = self._shape, len(records)
        if self._is_ours and not table.cells("score", size).is_blank:
            raise IrregularError
        labels, marks = table.cells(shape.label_field, size), table.cells("correction", size)
        meaning: Callable[[Any], Label] = self._meaning
        if set(map(type, labels.values)) in ({int}, {bool}, {str}):  # apart, since 1 equals True
            meaning = {value: meaning(value) for value in set(labels.values)}.__getitem__
        return Labels(
            self._all_ids(table, records, shape.label_id_path),
            self._all_times(table, records, shape.label_time_path),
            labels.by_row(list(map(meaning, labels.values))),
            np.ones(size, np.bool_),
            None if marks.is_blank else marks.by_row(np.array([m in _TRUE for m in marks.values])),
        )

    def _all_ids(self, table: Table, records: Sequence[Record], path: str) -> list[str]:
        cells = table.cells(path, len(records))
        given = cells.by_row(list(cells.values))
        return read_ids(given) or list(map(self._id, given, records, repeat(path)))

    def _all_times(self, table: Table, records: Sequence[Record], path: str) -> F64:
        cells = table.cells(path, len(records))
        times = cells.by_row(read_times(cells.values, self._shape.time_unit))
        stamps = np.fromiter(map(attrgetter("timestamp"), records), np.float64, len(records)) / 1000
        stamps[~(stamps > 0)] = time.time()
        if (times > stamps + MAX_SECONDS_AHEAD).any():
            raise RecordError("future_time", _FUTURE)
        return np.where(np.isnan(times), stamps, times)

    def _remark_on(self, labels: list[Label]) -> None:
        """Once for each class that may have been meant as no label."""
        for label in set(labels):
            if isinstance(label, str) and label.lower() in self._unremarked:
                self._unremarked.remove(label.lower())
                message = "the label %s is read as a class: if it means none, give --missing-label"
                _log.warning(message, shown(label))


def _without_tombstones(records: Sequence[Record]) -> list[Record]:
    """So that they do not send their whole batch the slow way."""
    return [record for record in records if record.value is not None]


def _events(
    read: Callable[[_Object, Record], _Event], records: Sequence[Record], contents: list[Content]
) -> Decoded[list[_Event]]:
    events, kept, rejected = [], [], []
    for record, content in zip(records, contents, strict=True):
        if isinstance(content, RecordError):
            rejected.append(Rejected(record, content))
        elif content is not None:
            try:
                events.append(read(content, record))
                kept.append(record)
            except RecordError as error:
                rejected.append(Rejected(record, error.with_traceback(None)))
    return Decoded(events, kept, rejected)


def _ids_and_times(events: Sequence[Any]) -> tuple[list[str], F64]:
    return [event.id for event in events], np.array([event.time for event in events], np.float64)
