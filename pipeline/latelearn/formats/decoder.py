"""Records into rows and labels, and a verdict on each one that is neither.

A batch is read by column. If it is small, or anything in it is wrong, it is read record by record,
which has the same result and alone gives verdicts.
"""

import logging
import time
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import attrgetter
from types import NoneType
from typing import Any, TypeVar

import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import Labels, Rows
from latelearn.formats.events import (
    MAX_SECONDS_AHEAD,
    Decoded,
    LabelEvent,
    Record,
    Rejected,
    RowEvent,
)
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.formats.registry import Registry
from latelearn.formats.schemas.debezium import Deletes
from latelearn.formats.shape import RecordShape
from latelearn.formats.values.columns import read_ids, read_table
from latelearn.formats.values.flatten import flatten
from latelearn.formats.values.paths import value_at
from latelearn.formats.values.rules import LARGEST_EXACT, id_of, label_in, label_of
from latelearn.formats.values.spellings import MISSING, Mark, shown
from latelearn.formats.values.stakes import bad_amounts, baseline_of, weight_of, weights_of
from latelearn.formats.values.tables import IrregularError, Table
from latelearn.formats.values.times import TimeRules, read_times, seconds_of
from latelearn.formats.wire import Content, Wire
from latelearn.jit.arrays import F64

_FUTURE = "the time is over an hour after the record's timestamp"
_TRUE = (True, "true", "True", "TRUE")

_Object = dict[str, Any]
_Batch = TypeVar("_Batch")
_Event = TypeVar("_Event", RowEvent, LabelEvent)

_log = logging.getLogger(__name__)


class Decoder:
    """With `regression` None, a label may be a class or a number.

    With a `registry`, any method may raise `RegistryAway`, and has then had no effect.
    `topics` are those of the rows and the labels, by which it finds schemas in other contexts.
    `amount` names a feature that must be a sum of money. It may be changed, as the model's may.
    """

    def __init__(
        self,
        shape: RecordShape,
        *,
        regression: bool | None = False,
        registry: Registry | None = None,
        topics: tuple[str | None, str | None] = (None, None),
        amount: str | None = None,
    ) -> None:
        self.amount = amount
        self.tombstones = 0  # they are neither kept nor rejected
        self._shape, self._regression = shape, regression
        self._is_ours, self._ignore = shape.is_ours, shape.not_features
        self._row_wire, self._label_wire = (Wire(shape, registry, topic) for topic in topics)
        self._decimal: Mark = shape.decimal or "either"
        self._times = TimeRules(shape.time_unit, shape.time_format, self._decimal)
        self._deletes = Deletes(shape)
        self._label_value = None if shape.label_value is None else label_in(shape.label_value)
        self._takes_any_number = shape.label_value is None and not shape.missing_label
        self._unremarked = set() if shape.missing_label else set(MISSING)

    def rows(self, records: Sequence[Record]) -> Decoded[Rows]:
        live = _without_tombstones(records)
        read = self._row_wire.by_column(live, self._all_rows)
        if isinstance(read, Rows):
            decoded = Decoded(read, live, [])
        else:
            events, kept, rejected = _events(self._row, live, read)
            decoded = Decoded(_rows_from(events), kept, rejected)
        if self.amount and (errors := bad_amounts(decoded.batch.features, self.amount)):
            decoded = _without(decoded, errors)
        return self._counted(records, decoded)

    def labels(self, records: Sequence[Record]) -> Decoded[Labels]:
        live = _without_tombstones(records)
        read = self._label_wire.by_column(live, self._all_labels)
        if isinstance(read, Labels):
            decoded = Decoded(read, live, [])
        else:
            events, kept, rejected = _events(self._label, live, read)
            decoded = Decoded(_labels_from(events), kept, rejected)
        if not self._regression:
            self._remark_on(decoded.batch.values)
        return self._counted(records, decoded)

    def row_events(self, records: Sequence[Record]) -> Decoded[list[RowEvent]]:
        """As JSON, each event is its record in our own shape. Likewise `label_events`."""
        contents = self._row_wire.contents(records)
        return self._counted(records, _events(self._row, records, contents))

    def label_events(self, records: Sequence[Record]) -> Decoded[list[LabelEvent]]:
        contents = self._label_wire.contents(records)
        return self._counted(records, _events(self._label, records, contents))

    def _counted(self, records: Sequence[Record], decoded: Decoded[_Batch]) -> Decoded[_Batch]:
        self.tombstones += len(records) - len(decoded.records) - len(decoded.rejected)
        return decoded

    def _row(self, content: _Object, record: Record) -> RowEvent:
        shape = self._shape
        path = shape.features_field
        features = content if path == "." else value_at(content, path)
        if not isinstance(features, dict):
            raise RecordError("wrong_shape", f"there is no object of features at {path!r}")
        weight = value_at(content, shape.weight_path) if shape.weight_path else None
        baseline = value_at(content, shape.baseline_path) if shape.baseline_path else None
        return RowEvent(
            features=flatten(features, self._ignore, self._decimal),
            time=self._time(content, record, shape.time_field),
            id=_id(value_at(content, shape.id_field), record, self._row_wire, shape.id_field),
            due=self._seconds(content, shape.due_path) if shape.due_path else None,
            weight=None if weight is None else weight_of(weight, self._decimal),
            baseline=None if baseline is None else baseline_of(baseline, self._decimal),
        )

    def _label(self, content: _Object, record: Record) -> LabelEvent:
        shape = self._shape
        is_null = self._is_ours and "label" in content and content["label"] is None
        if (is_null and content.get("correction") in _TRUE) or self._deletes.is_one(content):
            return self._withdrawal(content, record)
        # In records of another shape, "score" may well mean something else.
        if not isinstance(score := content.get("score") if self._is_ours else None, bool | None):
            raise RecordError("wrong_shape", "'score' is not true or false")
        is_unknown = content.get("unknown") in _TRUE
        return LabelEvent(
            label=None if is_unknown else self._meaning(value_at(content, shape.label_field)),
            time=self._time(content, record, shape.label_time_path),
            id=_id(
                value_at(content, shape.label_id_path),
                record,
                self._label_wire,
                shape.label_id_path,
            ),
            score=score is not False,
            correction=content.get("correction") in _TRUE,
            unknown=is_unknown,
        )

    def _withdrawal(self, content: _Object, record: Record) -> LabelEvent:
        path = self._shape.label_id_path
        former, wire = self._deletes.before(path), self._label_wire
        if former == path:
            id_ = _id(value_at(content, path), record, wire, path)
        else:  # the key's only field may be the label's own number, and not the row's id
            name = path.rpartition(".")[2]
            id_ = (
                id_of(value_at(content, former)) or id_of(wire.field_of_key(record.key, name)) or ""
            )
        if not id_:
            message = f"a delete has no id at {former!r}: give the table REPLICA IDENTITY FULL"
            raise RecordError("no_id", message)
        time_path = self._deletes.before(self._shape.label_time_path)
        # A column that the database did not log is written as 0, which is no time.
        is_logged = time_path == self._shape.label_time_path or self._seconds(content, time_path)
        seconds = self._time(content if is_logged else {}, record, time_path)
        return LabelEvent(id=id_, label=None, time=seconds, correction=True)

    def _meaning(self, value: Any) -> Label:
        value = value if self._label_value is None else self._label_value
        label = label_of(value, regression=self._regression, decimal=self._decimal)
        if label is None or (self._shape.missing_label and str(label) in self._shape.missing_label):
            path = self._shape.label_field
            hint = ": see --label-field and --label-value" if value is None else ""
            raise RecordError("wrong_shape", f"there is no label at {path!r}{hint}")
        return label

    def _seconds(self, content: _Object, path: str) -> float | None:
        try:
            return seconds_of(value_at(content, path), self._times)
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
        shape = self._shape
        features = table if shape.features_field == "." else table.at(shape.features_field)
        dues, weights = table.cells(shape.due_path), table.cells(shape.weight_path)
        baselines = table.cells(shape.baseline_path)
        return Rows(
            _all_ids(table, records, self._row_wire, shape.id_field),
            self._all_times(table, records, shape.time_field),
            read_table(features, len(records), self._ignore, self._decimal),
            due=read_times(dues, self._times) if dues else None,
            baseline=baselines and [baseline_of(cell, self._decimal) for cell in baselines],
            weights=weights_of(weights, self._decimal) if weights else None,
        )

    def _all_labels(self, table: Table, records: Sequence[Record]) -> Labels:
        shape, size = self._shape, len(records)
        labels, marks = table.cells(shape.label_field) or [None] * size, table.cells("correction")
        scores = table.cells("score") if self._is_ours else None
        if scores and not set(map(type, scores)) <= {bool, NoneType}:
            raise IrregularError
        if self._deletes.may_be_in(table) or (marks and None in labels):
            raise IrregularError
        if any(mark in _TRUE for mark in table.cells("unknown") or ()):
            raise IrregularError
        meaning: Callable[[Any], Label] = self._meaning
        if (kinds := set(map(type, labels))) in ({int}, {bool}, {str}):  # apart, as 1 equals True
            meaning = {value: meaning(value) for value in set(labels)}.__getitem__
        elif self._regression and kinds <= {int, float} and self._takes_any_number:
            meaning = float if np.less(np.abs(labels), LARGEST_EXACT).all() else meaning
        return Labels(
            _all_ids(table, records, self._label_wire, shape.label_id_path),
            self._all_times(table, records, shape.label_time_path),
            list(map(meaning, labels)),
            np.array([one is not False for one in scores]) if scores else np.ones(size, np.bool_),
            corrects=np.array([mark in _TRUE for mark in marks]) if marks else None,
        )

    def _all_times(self, table: Table, records: Sequence[Record], path: str) -> F64:
        stamps = np.fromiter(map(attrgetter("timestamp"), records), np.float64, len(records)) / 1000
        stamps[~(stamps > 0)] = time.time()
        if not (cells := table.cells(path)):
            return stamps
        times = read_times(cells, self._times)
        if np.count_nonzero(times > stamps + MAX_SECONDS_AHEAD):
            raise RecordError("future_time", _FUTURE)
        return np.where(np.isnan(times), stamps, times)

    def _remark_on(self, labels: Sequence[Label | None]) -> None:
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


def _without(decoded: Decoded[Rows], errors: dict[int, RecordError]) -> Decoded[Rows]:
    """`errors` are by row, in order."""
    rows, records, rejected = decoded
    rejected += [Rejected(records[row], error) for row, error in errors.items()]
    rejected.sort(key=lambda one: one.record.offset)
    kept = [record for row, record in enumerate(records) if row not in errors]
    return Decoded(rows.without(list(errors)), kept, rejected)


def _id(value: Any, record: Record, wire: Wire, path: str) -> str:
    id_ = id_of(value)
    return id_ or wire.id_in_key(record.key if id_ is None else None, path)


def _all_ids(table: Table, records: Sequence[Record], wire: Wire, path: str) -> list[str]:
    cells = table.cells(path)
    ids = read_ids(cells or wire.ids_in_keys(records) or ())
    return ids or list(map(_id, cells or repeat(None), records, repeat(wire), repeat(path)))


def _rows_from(events: Sequence[RowEvent]) -> Rows:
    dues, weights = [event.due for event in events], [event.weight for event in events]
    baselines = [event.baseline for event in events]
    return Rows(
        [event.id for event in events],
        np.array([event.time for event in events], np.float64),
        Features.from_dicts([event.features for event in events]),
        due=np.array(dues, np.float64) if dues.count(None) < len(dues) else None,
        baseline=baselines if baselines.count(None) < len(baselines) else None,
        weights=weights_of(weights) if weights.count(None) < len(weights) else None,
    )


def _labels_from(events: Sequence[LabelEvent]) -> Labels:
    corrects, unknown = [event.correction for event in events], [event.unknown for event in events]
    return Labels(
        [event.id for event in events],
        np.array([event.time for event in events], np.float64),
        [event.label for event in events],
        np.array([event.score for event in events], np.bool_),
        corrects=np.array(corrects) if any(corrects) else None,
        unknown=np.array(unknown) if any(unknown) else None,
    )
