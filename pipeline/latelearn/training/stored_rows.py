"""Checks stored waiting rows against their model, before a kernel sees them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from latelearn.errors import StateError
from latelearn.jit.arrays import MISFITS, State, check_range
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.store import Store
from latelearn.predicting.predictor import Predictor
from latelearn.training.waiting_rows import GUESSES

_PIECE = 8192  # rows


@contextmanager
def fitting(predictor: Predictor) -> Iterator[None]:
    """Around code that reads stored rows."""
    try:
        yield
    except MISFITS as error:
        raise StateError(
            f"the stored rows do not fit {predictor.model.spec.name}: {error}"
        ) from error


def check(rows: Store, payload: Payload, predictor: Predictor, since: int | None = None) -> None:
    """Rows that were saved before the generation `since` have been checked already."""
    live = rows.live()
    live = live if since is None else live[rows.queue.saved_in[live] >= since]
    for first in range(0, len(live), _PIECE):
        _check(payload.export(live[first : first + _PIECE]), predictor)


def _check(rows: State, predictor: Predictor) -> None:
    schema = predictor.model_schema
    check_range("indices", rows["indices"], len(schema.columns))
    check_range("entries", rows["entries"], len(schema.columns) + 1)
    predictor.model.check_contexts(rows["context"], schema)
    check_range("answer", rows["answer"].shape[1], 2 if predictor.has_classes else 4)
    if predictor.has_classes:
        guesses = rows.get(GUESSES, rows["answer"])
        classes = np.nan_to_num(np.c_[rows["answer"], guesses])
        check_range("answer", classes, max(2, len(schema.classes)), -1)
