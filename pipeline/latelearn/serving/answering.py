"""A request's body into prediction records, by the worker's own decoder and models. No I/O."""

import json
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import msgspec
from confluent_kafka import murmur2

from latelearn.entities.values import EntityValues
from latelearn.errors import LatelearnError
from latelearn.formats.batches import Rows
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import Decoded
from latelearn.formats.predictions import encode_predictions
from latelearn.predicting.predictor import Predictor
from latelearn.serving.fresh import FreshEntities
from latelearn.serving.row import Row
from latelearn.serving.settings import MAX_ROWS

_Batch = TypeVar("_Batch")
Tally = Callable[[int], None]

UNNAMED = b"-"  # as a key, the id of a row that has none, and that no label will look for
_LIST = msgspec.json.Decoder(list[msgspec.Raw])
# Rows answered at a stretch, before other requests have their turn. Reasons cost a row many times.
_STEP, _STEP_WITH_REASONS = 128, 4


class RequestError(LatelearnError):
    """Why a request gets no predictions. `index` is the place of a bad record in a list."""

    def __init__(
        self, status: HTTPStatus, reason: str, message: str, index: int | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.reason, self.index = status, reason, index


class ServedModel(NamedTuple):
    predictor: Predictor
    name: str
    version: int
    time: float  # of its checkpoint
    entities: FreshEntities | None = None

    def answers(
        self,
        rows: Rows,
        values: EntityValues | None,
        reasons: int,
        count_unfit: Tally,
        *,
        is_recorded: bool,
    ) -> list[bytes]:
        before = self.predictor.features.rows_unfit
        predictions = self.predictor.predict(rows.features, rows.times, rows.ids, values)
        if not is_recorded:  # no label will find the row, so letting it through would show nothing
            predictions = replace(predictions, explored=None)
        if unfit := self.predictor.features.rows_unfit - before:
            count_unfit(unfit)
        causes = (
            self.predictor.reasons(rows.features, rows.times, reasons, values) if reasons else None
        )
        return encode_predictions(predictions, self.name, self.version, causes)


@dataclass(frozen=True)
class Models:
    """A stream's models at one moment. A request keeps the ones that it began with."""

    decoder: Decoder
    partitions: int  # of the features topic
    count: int  # model n answers for the partitions p with p % count == n
    by_number: Mapping[int, ServedModel]
    # If callers send another shape than the workers read, their rows are recorded in our own.
    callers_decoder: Decoder | None = None

    @property
    def is_complete(self) -> bool:
        return all(number in self.by_number for number in range(self.count))

    def answer(
        self, rows: list[Row], reasons: int, count_unfit: Tally, most_bytes: int, *, counts: bool
    ) -> Iterator[None]:
        """Give each row its key, partition and answer. It yields between steps of the work.

        `most_bytes` limits a row with its key. With `counts`, rows are counted for their entities.
        """
        step = _STEP_WITH_REASONS if reasons else _STEP
        if self.callers_decoder:
            for row, event in zip(
                rows, _accepted(self.callers_decoder.row_events(rows)), strict=True
            ):
                row.value = msgspec.json.encode(event)
        batch, groups = _accepted(self.decoder.rows(rows)), defaultdict[int, list[Row]](list)
        for row, id_ in zip(rows, batch.ids, strict=True):
            if not row.key or row.key is UNNAMED:
                row.key = id_.encode()
            if row.size > most_bytes:
                why = f"the record is over {most_bytes} bytes, which is all that Kafka would take"
                status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                raise RequestError(status, "too_large", why, row.offset)
            row.partition = murmur2(row.key, self.partitions)
            groups[row.partition % self.count].append(row)
        parts = [
            group[first : first + step]
            for group in groups.values()
            for first in range(0, len(group), step)
        ]
        for part in parts:
            if not (model := self.by_number.get(number := part[0].partition % self.count)):
                why = f"model {number} has no checkpoint yet: is a worker running?"
                raise RequestError(HTTPStatus.SERVICE_UNAVAILABLE, "no_model", why)
            if len(parts) > 1:
                yield
                batch = _accepted(self.decoder.rows(part))
            entities = model.entities
            values = entities.answer(batch, part, counts=counts) if entities else None
            answers = model.answers(batch, values, reasons, count_unfit, is_recorded=counts)
            for row, answer in zip(part, answers, strict=True):
                row.answer = answer


def _accepted(decoded: Decoded[_Batch]) -> _Batch:
    if decoded.rejected:
        record, error = decoded.rejected[0]
        is_large = error.reason == "too_large"
        status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE if is_large else HTTPStatus.BAD_REQUEST
        raise RequestError(status, error.reason, str(error), record.offset)
    return decoded.batch


def split_body(body: bytes) -> tuple[list[bytes], bool]:
    """The JSON of each record, and whether they came as a list."""
    body = body.removeprefix(BOM_UTF8).strip()
    if not body.startswith(b"["):
        return [body], False
    try:
        try:
            values = list(map(bytes, _within_limit(_LIST.decode(body))))
        except msgspec.DecodeError:  # Python's json writes a bare NaN, which means absent
            values = [json.dumps(value).encode() for value in _within_limit(json.loads(body))]
    except RecursionError:
        why = "the JSON is nested too deeply"
        raise RequestError(HTTPStatus.BAD_REQUEST, "too_deep", why) from None
    except ValueError as error:
        why = f"the body is not JSON: {error}"
        raise RequestError(HTTPStatus.BAD_REQUEST, "not_json", why) from None
    return values, True


def _within_limit(values: list[Any]) -> list[Any]:
    if len(values) > MAX_ROWS:
        why = f"the list has over {MAX_ROWS} records"
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large", why)
    return values
