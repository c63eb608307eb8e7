"""Runs the worker's learner on rows that are handed over directly, with no ids."""

import os
from collections import deque
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from latelearn.errors import DataError
from latelearn.formats.batches import NO_LABELS, NO_ROWS, Labels, Predictions, Rows
from latelearn.formats.features import Features
from latelearn.formats.hashes import code_of
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64
from latelearn.join.limits import FIRST_WAIT, Limits
from latelearn.join.merge import LABEL, merge
from latelearn.join.queues.queue import UNSAVED
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.reasons import Reason
from latelearn.storage.model_file import ModelFile, model_of, write_model
from latelearn.training.learner import Learner

MAX_WAITING = 100_000  # rows that were observed as they were predicted, and have no label yet
_SECONDS_A_ROW = 1e-6  # as for a file without times
# Nothing can correct or repeat a row here, so nothing is kept of finished ones.
_LIMITS = Limits(
    max_age=FIRST_WAIT,
    max_waiting=MAX_WAITING,
    kept_rows=0,
    max_finished_ids=0,
    correction_window=0,
)
Row = Mapping[str, Any]


class Session:
    def __init__(self, predictor: Predictor, origin: ModelFile | None = None) -> None:
        """What `origin` says of the model's stream goes back into the next file."""
        store, limits = predictor.features.entities.store, origin and origin.header.limits
        limits = msgspec.structs.replace(_LIMITS, max_entities=(limits or _LIMITS).max_entities)
        self._learner, self._origin = Learner(predictor, limits), origin
        self.time: str | None = None  # the feature that holds a row's time
        # Rows with no times follow at once on the latest that the entities have had.
        is_timed = store is not None and not store.names.in_rows
        self._began = self._latest = store.latest_time if store and is_timed else 0.0
        self._rows = 0  # so far. A row's number is its id.
        self._waiting: dict[bytes, deque[str]] = {}  # the ids of predicted rows, by their features

    @property
    def predictor(self) -> Predictor:
        return self._learner.predictor

    def __getstate__(self) -> dict[str, Any]:
        """Copies go through the stored state, which every model promises to restore exactly."""
        learner = self._learner
        return vars(self) | {"_learner": (learner.header(), learner.state(), learner.export())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        header, arrays, entries = state["_learner"]
        # Whoever got here is already copying or unpickling, so a River model's pickle adds no risk.
        self._learner = Learner.restored(header, arrays, {UNSAVED: entries}, allow_pickle=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        model = model_of(self.predictor)
        if self._origin:
            header = msgspec.structs.replace(self._origin.header, predictor=model.header.predictor)
            # Its waiting rows are in the terms of the model as it was, which learning changes.
            model = ModelFile(header, model.arrays, {} if self._rows else self._origin.waiting)
        write_model(model.with_store(self._learner.entities), Path(path))

    def predict_one(self, row: Row, *, observe: bool) -> Predictions:
        features = Features.from_dicts([row])
        if not observe:
            return self.predict(features)
        rows = self._numbered(features)
        self._waiting.setdefault(_key(row), deque(maxlen=MAX_WAITING)).extend(rows.ids)
        if len(self._waiting) > 2 * MAX_WAITING:
            del self._waiting[next(iter(self._waiting))]
        return self._learner.apply(rows, NO_LABELS, np.zeros(1, np.uint8)).predictions

    def learn_one(self, row: Row, label: Label) -> None:
        """Of equal rows that were predicted, the label goes to the one that has waited longest."""
        if self._waiting and (ids := self._waiting.get(key := _key(row))):
            self._check_classes([label])
            join, time = self._learner.join, np.array([self._latest])
            labels, waiting = (
                Labels([ids.popleft()], time, [label], np.ones(1, np.bool_)),
                join.rows_waiting,
            )
            if not ids:
                del self._waiting[key]
            self._learner.apply(NO_ROWS, labels, np.full(1, LABEL, np.uint8))
            if join.rows_waiting < waiting:  # else the row had been dropped for room
                return
        self.predict_then_learn(Features.from_dicts([row]), [label], 0)

    def predict(self, rows: Features) -> Predictions:
        return self.predictor.predict(*self._timed(rows))

    def reasons(self, rows: Features, n: int) -> list[list[Reason]]:
        return self.predictor.reasons(*self._timed(rows), n)

    def predict_then_learn(
        self, features: Features, values: Sequence[Label | None], delay: int
    ) -> Predictions:
        """The label of row t is learnt after the prediction for row t + delay, or at the end."""
        self._check_classes(values)
        rows, size = self._numbered(features), len(features)
        after = np.minimum(np.arange(size) + min(delay, size), size - 1)
        unknown = np.array([value is None for value in values], np.bool_)
        labels = Labels(rows.ids, rows.times[after], list(values), ~unknown, unknown=unknown)
        order = merge(np.arange(size, dtype=np.float64), after.astype(np.float64))
        join = self._learner.join
        limits = join.limits  # which are not for rows whose labels come in the same call
        join.limits = msgspec.structs.replace(limits, max_waiting=2**62, max_waiting_values=2**62)
        try:
            return self._learner.apply(rows, labels, order).predictions
        finally:
            join.limits = limits

    def _numbered(self, features: Features) -> Rows:
        features, times = self._timed(features)
        first, self._rows = self._rows, self._rows + len(features)
        if times is None:
            times = self._began + np.arange(first, self._rows, dtype=np.float64) * _SECONDS_A_ROW
        else:  # rows may then wait as long as a worker's
            join = self._learner.join
            join.limits = msgspec.structs.replace(join.limits, max_age=None)
        self._latest = float(times[-1]) if len(times) else self._latest
        return Rows(list(map(str, range(first, self._rows))), times, features)

    def _timed(self, features: Features) -> tuple[Features, F64 | None]:
        """The rows without their times, and the times."""
        if self.time is None:
            return features, None
        own = [name == self.time and text is None for name, text, _ in features.columns]
        is_time = np.array(own, np.bool_)[features.column]
        if np.count_nonzero(is_time) < len(features):
            raise DataError(f"each row needs {self.time!r}, as a date or as seconds since 1970")
        return features.keep(~is_time), features.value[is_time]

    def _check_classes(self, labels: Sequence[Label | None]) -> None:
        """Refuses them all if any would be a class too many."""
        classes, most = self.predictor.schema.classes, _LIMITS.max_classes
        if not self.predictor.has_classes or len(classes) + len(labels) <= most:
            return
        if len({code_of(label) for label in {*classes, *labels} if label is not None}) > most:
            raise DataError(f"a model takes at most {most} classes")


def _key(row: Row) -> bytes:
    return blake2b(repr(sorted(row.items())).encode(), digest_size=16).digest()
