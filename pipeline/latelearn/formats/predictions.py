"""Predictions into records, and back."""

from collections.abc import Sequence
from itertools import repeat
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
    records: list[Any]
    same = repeat(model), repeat(version)
    if (estimates := predictions.estimates) is None:
        by_class = _by_class(predictions)
        records = list(map(_Classified, predictions.ids, predictions.labels(), by_class, *same))
        for row in (
            () if predictions.explored is None else predictions.explored.nonzero()[0].tolist()
        ):
            records[row].explored = True
    else:  # NaN, for a number that is not known yet, is written as null
        intervals = estimates[:, 1:].tolist()
        for row in np.flatnonzero(~np.isfinite(estimates[:, 1:]).all(axis=1)).tolist():
            intervals[row] = None
        records = list(map(_Estimated, predictions.ids, estimates[:, 0].tolist(), intervals, *same))
    for record, own in zip(records, reasons or (), strict=False):
        if own is not None:
            record.reasons = [Reason(one.feature, one.value, one.effect, one.text) for one in own]
    return list(map(_ENCODER.encode, records))


def decode_prediction(record: bytes) -> Prediction:
    try:
        return _DECODER.decode(record)
    except (ValueError, RecursionError) as error:
        raise RecordError("wrong_shape", f"it is not a prediction record: {error}") from None


def _by_class(predictions: Predictions) -> list[Any]:
    texts = tuple(map(label_text, predictions.classes))
    # Seven digits are all that float32 holds; more would only lengthen the record.
    matrix = predictions.probabilities.astype(np.float64).round(7)
    by_class = objects_of(texts, matrix)
    for i in (predictions.known < len(texts)).nonzero()[0].tolist():
        by_class[i] = dict(zip(texts[: predictions.known[i]], matrix[i].tolist(), strict=False))
    return by_class
