"""Checks stored waiting rows against their model, before a kernel sees them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from latelearn.errors import StateError
from latelearn.jit.arrays import MISFITS, State, check_range
from latelearn.join.join import Join
from latelearn.predicting.predictor import Predictor

_PIECE = 8192  # rows


@contextmanager
def checked(join: Join, predictor: Predictor, since: int | None = None) -> Iterator[None]:
    """Around the code that fills the join. Rows saved before generation `since` are not new."""
    try:
        yield
        live = join.rows.live()
        live = live if since is None else live[join.rows.queue.saved_in[live] >= since]
        for first in range(0, len(live), _PIECE):
            _check(join.rows.payload.export(live[first : first + _PIECE]), predictor)
    except MISFITS as error:
        raise StateError(
            f"the stored rows do not fit {predictor.model.spec.name}: {error}"
        ) from error


def _check(rows: State, predictor: Predictor) -> None:
    schema = predictor.model_schema
    check_range("indices", rows["indices"], len(schema.columns))
    check_range("entries", rows["entries"], len(schema.columns) + 1)
    predictor.model.check_contexts(rows["context"], schema)
    check_range("answer", rows["answer"].shape[1], 2 if predictor.has_classes else 4)
    if predictor.has_classes:
        classes = np.nan_to_num(np.c_[rows["answer"], rows["baselines"][:, :2]])
        check_range("answer", classes, max(2, len(schema.classes)), -1)
