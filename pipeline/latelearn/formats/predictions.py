"""Predictions into records, and back."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Protocol

import msgspec
import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import Predictions
from latelearn.formats.labels import label_text
from latelearn.formats.values.structs import objects_of

_ENCODER = msgspec.json.Encoder()


class _Cause(Protocol):
    @property
    def feature(self) -> str: ...
    @property
    def value(self) -> Any: ...
    @property
    def effect(self) -> float: ...
    @property
    def text(self) -> str: ...


class Reason(msgspec.Struct, gc=False):
    """A feature of the row, and how much it moved the answer."""

    feature: str
    value: Any
    effect: float
    text: str


class _Classified(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    prediction: Any
    probabilities: Any  # by the text of each class that was known
    model: str
    version: int | str | None = None
    reasons: list[Reason] | None = None
    explored: bool = False


class _Estimated(msgspec.Struct, gc=False, omit_defaults=True):
    id: str
    prediction: float | None
    interval: list[float] | None
    model: str
    version: int | str | None = None
    reasons: list[Reason] | None = None


class Prediction(msgspec.Struct, gc=False):
    """A class with its probabilities, or a number with a 90% interval.

    The prediction is null until a label has been learnt. A row that is `explored` has been flagged,
    but is to be let through.
    """

    id: str
    prediction: str | int | float | bool | None
    model: str
    probabilities: dict[str, float] | None = None
    interval: tuple[float, float] | None = None
    version: int | str | None = None
    reasons: list[Reason] | None = None
    explored: bool = False


_DECODER = msgspec.json.Decoder(Prediction)


def encode_predictions(
    predictions: Predictions,
    model: str,
    version: int | str | None = None,
    reasons: Sequence[Sequence[_Cause] | None] | None = None,
) -> list[bytes]:
    """`reasons` has an entry for each row, which is None where they were not asked for."""
    records: Iterator[Any]
    given = (own if own is None else list(map(_reason, own)) for own in reasons or ())
    rest = repeat(model), repeat(version), chain(given, repeat(None))
    if (estimates := predictions.estimates) is None:
        explored = repeat(False) if predictions.explored is None else predictions.explored.tolist()
        answers = predictions.labels(), _by_class(predictions)
        records = map(_Classified, predictions.ids, *answers, *rest, explored)
    else:  # NaN, for a number that is not known yet, is written as null
        intervals = estimates[:, 1:].tolist()
        for row in np.flatnonzero(~np.isfinite(estimates[:, 1:]).all(axis=1)).tolist():
            intervals[row] = None
        records = map(_Estimated, predictions.ids, estimates[:, 0].tolist(), intervals, *rest)
    return _ENCODER.encode_lines(records).split(b"\n")[:-1]


def _reason(cause: _Cause) -> Reason:
    return Reason(cause.feature, cause.value, cause.effect, cause.text)


def decode_prediction(record: bytes) -> Prediction:
    try:
        return _DECODER.decode(record)
    except (ValueError, RecursionError) as error:
        raise RecordError("wrong_shape", f"it is not a prediction record: {error}") from None


def _by_class(predictions: Predictions) -> Iterable[Any]:
    texts = tuple(map(label_text, predictions.classes))
    # Seven digits are all that float32 holds; more would only lengthen the record.
    matrix = predictions.probabilities.astype(np.float64).round(7)
    if (predictions.known == len(texts)).all():
        return objects_of(texts, matrix)
    rows = zip(predictions.known.tolist(), matrix.tolist(), strict=True)
    return (dict(zip(texts[:known], row, strict=False)) for known, row in rows)
