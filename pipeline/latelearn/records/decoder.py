"""Records into rows and labels, and a verdict on each one that is neither."""

import json
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

import msgspec
import numpy as np

from latelearn.core.batches import Labels, Rows
from latelearn.core.errors import RecordError
from latelearn.core.features import Features
from latelearn.records.events import (
    LARGEST_INTEGER,
    MAX_KEY_BYTES,
    MAX_RECORD_BYTES,
    MAX_SECONDS_AHEAD,
    Decoded,
    LabelEvent,
    Record,
    Rejected,
    RowEvent,
)
from latelearn.records.flatten import flatten
from latelearn.records.limits import MAX_ID_LENGTH, MAX_LABEL_LENGTH
from latelearn.records.shape import RecordShape
from latelearn.records.uniform import UniformRows, uniform_labels

_EXAMPLES = 8  # rows from which the next batch's names are guessed
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_Event = TypeVar("_Event", RowEvent, LabelEvent)


class Decoder:
    """Records in our own shape take typed fast paths. The general path alone gives verdicts."""

    def __init__(self, shape: RecordShape) -> None:
        self._shape = shape
        self._is_ours = shape == RecordShape()
        self._uniform = UniformRows()
        self._label_id = shape.label_id_field or shape.id_field
        self._label_time = shape.label_time_field or shape.time_field
        # A flat record's id, time and label are not features: the last would give the answer away.
        parent = "" if shape.features_field == "." else f"{shape.features_field}."
        own = (shape.id_field, shape.time_field, shape.label_field, *shape.ignore_field)
        self._ignore = {path.removeprefix(parent) for path in own if path.startswith(parent)}
        self._ignore.update(shape.ignore_field)

    def rows(self, records: Sequence[Record]) -> Decoded[Rows]:
        if self._is_ours and (rows := self._uniform.read(records)):
            return Decoded(rows, list(records), [])
        events, kept, rejected = self.row_events(records)
        if self._is_ours and events:
            self._uniform.expect([event.features for event in events[-_EXAMPLES:]])
        features = Features.from_dicts([event.features for event in events])
        return Decoded(Rows(*_ids_and_times(events), features), kept, rejected)

    def labels(self, records: Sequence[Record]) -> Decoded[Labels]:
        if self._is_ours and (labels := uniform_labels(records)):
            return Decoded(labels, list(records), [])
        events, kept, rejected = self.label_events(records)
        scored = np.array([event.score for event in events], np.bool_)
        labels = Labels(*_ids_and_times(events), [event.label for event in events], scored)
        return Decoded(labels, kept, rejected)

    def row_events(self, records: Sequence[Record]) -> Decoded[list[RowEvent]]:
        return self._events(records, _ROW_DECODER.decode, self._row)

    def label_events(self, records: Sequence[Record]) -> Decoded[list[LabelEvent]]:
        return self._events(records, _LABEL_DECODER.decode, self._label)

    def _events(
        self,
        records: Sequence[Record],
        fast: Callable[[bytes], _Event],
        general: Callable[[dict[str, Any]], _Event],
    ) -> Decoded[list[_Event]]:
        events, kept, rejected, is_ours = [], [], [], self._is_ours
        for record in records:
            value, key = record.value or b"", record.key
            try:
                if len(value) > MAX_RECORD_BYTES or (key and len(key) > MAX_KEY_BYTES):
                    raise RecordError("too_large", _TOO_LARGE)
                try:
                    event = fast(value) if is_ours else None
                except (ValueError, RecursionError, msgspec.DecodeError):
                    event = None
                event = event or general(_parse(value))
                if event.id is None:
                    event.id = _id_of_key(key)
                stamp = record.timestamp
                stamped = stamp / 1000 if stamp and stamp > 0 else time.time()
                if event.time is None:
                    event.time = stamped
                elif event.time > stamped + MAX_SECONDS_AHEAD:
                    raise RecordError("future_time", _FUTURE)
            except RecordError as error:
                rejected.append(Rejected(record, error.with_traceback(None)))
            else:
                events.append(event)
                kept.append(record)
        return Decoded(events, kept, rejected)

    def _row(self, record: dict[str, Any]) -> RowEvent:
        path = self._shape.features_field
        features = record if path == "." else _at(record, path)
        if not isinstance(features, dict):
            raise RecordError("wrong_shape", f"there is no object of features at {path!r}")
        flat: dict[str, Any] = flatten(features, self._ignore)
        when = self._time(record, self._shape.time_field)
        return RowEvent(id=_id(record, self._shape.id_field), features=flat, time=when)

    def _label(self, record: dict[str, Any]) -> LabelEvent:
        path = self._shape.label_field
        # In records of another shape, "score" may well mean something else.
        label, score = _at(record, path), record.get("score") if self._is_ours else None
        if not isinstance(label, (str, int)):
            raise RecordError("wrong_shape", f"there is no string, integer or boolean at {path!r}")
        if len(label) > MAX_LABEL_LENGTH if isinstance(label, str) else _is_huge(label):
            raise RecordError(
                "too_large", f"the label is over {MAX_LABEL_LENGTH} characters or 64 bits"
            )
        if not isinstance(score, bool | None):
            raise RecordError("wrong_shape", "'score' is not true or false")
        when, id_ = self._time(record, self._label_time), _id(record, self._label_id)
        return LabelEvent(id=id_, label=label, time=when, score=score is not False)

    def _time(self, record: dict[str, Any], path: str) -> float | None:
        value = _at(record, path)
        try:
            if isinstance(value, str):
                moment = datetime.fromisoformat(value)
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if type(value) in (int, float):
                return float(value / _PER_SECOND[self._shape.time_unit])
        except (ValueError, OverflowError):
            pass
        if value is None:
            return None
        raise RecordError("wrong_shape", f"{path!r} is neither a number nor an ISO 8601 time")


_ROW_DECODER, _LABEL_DECODER = msgspec.json.Decoder(RowEvent), msgspec.json.Decoder(LabelEvent)
_ENCODER = msgspec.json.Encoder()
_TOO_LARGE = f"the value is over {MAX_RECORD_BYTES} bytes, or the key over {MAX_KEY_BYTES}"
_FUTURE = "the time is over an hour after the record's timestamp: is it in milliseconds?"


def _parse(value: bytes) -> dict[str, Any]:
    try:
        try:
            record = msgspec.json.decode(value)
        except msgspec.DecodeError as error:
            if "out of range" in str(error):
                raise RecordError("infinite_value", "a number is too large") from None
            # Python's json writes a bare NaN, which is not JSON but means absent.
            record = json.loads(value.decode(), parse_constant=_constant, parse_float=_float)
            _ENCODER.encode(record)  # refuses the half characters that json lets through
    except RecordError:
        raise
    except RecursionError:
        raise RecordError("too_deep", "the JSON is nested too deeply") from None
    except ValueError as error:
        raise RecordError("not_json", f"the value is not JSON: {error}") from None
    if not isinstance(record, dict):
        raise RecordError("wrong_shape", "the value is not a JSON object")
    return record


def _constant(text: str) -> None:
    if text != "NaN":
        raise RecordError("infinite_value", "a number is infinite")


def _float(text: str) -> float:
    if (number := float(text)) - number:
        _constant(text)
    return number


def _at(record: Any, path: str) -> Any:
    """The value at a path, or None. A name may itself hold dots."""
    if not isinstance(record, dict):
        return None
    if path in record or "." not in path:
        return record.get(path)
    name, rest = path.split(".", 1)
    return _at(record.get(name), rest)


def _is_huge(number: int) -> bool:
    return abs(number) > LARGEST_INTEGER


def _id(record: dict[str, Any], path: str) -> str | None:
    value = _at(record, path)
    if value is None:
        return None
    if type(value) not in (str, int):
        raise RecordError("wrong_shape", f"{path!r} is neither a string nor an integer")
    return _checked_id(str(value))


def _id_of_key(key: bytes | None) -> str:
    try:
        return _checked_id((key or b"").decode())
    except UnicodeDecodeError:
        raise RecordError("no_id", "there is no id, and the key is not text") from None


def _checked_id(id_: str) -> str:
    if not id_:
        raise RecordError("no_id", "there is no id, in the value or as the key")
    if len(id_) > MAX_ID_LENGTH:
        raise RecordError("too_large", f"the id is over {MAX_ID_LENGTH} characters")
    return id_


def _ids_and_times(events: Sequence[Any]) -> tuple[list[str], Any]:
    return [event.id for event in events], np.array([event.time for event in events], np.float64)
