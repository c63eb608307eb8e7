"""Predictions into records."""

from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from latelearn.core.batches import Predictions
from latelearn.core.labels import Label, label_text
from latelearn.records.objects import objects_of

_ENCODER = msgspec.json.Encoder()


class _PredictionEvent(msgspec.Struct, gc=False):
    id: str
    prediction: Label | None
    probabilities: Any  # by the text of each class that was known
    model: str


def encode_predictions(predictions: Predictions, model: str) -> list[bytes]:
    texts = tuple(map(label_text, predictions.classes))
    # Seven digits are all that float32 holds; more would only lengthen the record.
    matrix = predictions.probabilities.astype(np.float64).round(7)
    by_class = objects_of(texts, matrix)
    for i in np.flatnonzero(predictions.known < len(texts)).tolist():
        by_class[i] = dict(zip(texts[: predictions.known[i]], matrix[i].tolist(), strict=False))
    events = map(_PredictionEvent, predictions.ids, predictions.labels(), by_class, repeat(model))
    return list(map(_ENCODER.encode, events))
