"""Runs a model on rows that are handed over directly, with no ids and no times.

A row whose label comes with it needs no join. One that is predicted first goes through the
worker's own learner, under an id that is made from its features.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from latelearn.errors import DataError
from latelearn.formats.batches import NO_LABELS, NO_ROWS, Labels, Predictions, Rows
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F64, U8, section
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.join.steps import ARRIVE, FINAL, LEARN, SCORE, steps_of
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.targets import targets_of
from latelearn.storage.model_file import model_of, write_model
from latelearn.training.learner import Learner

MAX_WAITING = 100_000  # rows that were observed as they were predicted, and have no label yet
_SECONDS_A_ROW = 1e-6  # as for a file without times
# Nothing can correct a label here, so no finished row is kept.
_LIMITS = Limits(max_waiting=MAX_WAITING, remembered_ids=0, correction_window=0)
Row = Mapping[str, Any]


class Session:
    def __init__(self, predictor: Predictor, limits: Limits | None = None) -> None:
        """`limits` are those of the file that it came from, and only go back into the next."""
        self._learner, self._limits = Learner(predictor, _LIMITS), limits
        task, classes = predictor.model.spec.task, predictor.schema.classes
        self._targets = targets_of(task, classes, _LIMITS.max_classes)
        self._time = 0.0
        # Equal rows are numbered in turn: how many have been predicted, and how many learnt.
        self._predicted, self._learnt = Counter[str](), Counter[str]()

    @property
    def predictor(self) -> Predictor:
        return self._learner.predictor

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the stored state, which every model promises to restore exactly."""
        learner = self._learner
        stored = learner.header(), learner.state(), learner.join.export_waiting()
        return _revived, (*stored, self._limits, self._time, self._predicted, self._learnt)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(model_of(self.predictor, self._limits), Path(path))

    def predict_one(self, row: Row, *, observe: bool) -> Predictions:
        features = Features.from_dicts([row])
        if not observe:
            return self.predictor.predict(features)
        self._predicted[key := _key(row)] += 1
        if len(self._predicted) > 2 * MAX_WAITING:
            self._forget(next(iter(self._predicted)))
        rows = Rows([f"{key}{self._predicted[key]}"], self._times(1), features)
        return self._apply(rows, NO_LABELS, np.zeros(1, np.uint8))

    def learn_one(self, row: Row, label: Label) -> None:
        """Of equal rows that were predicted, the label goes to the one that has waited longest."""
        value = self._values([label])
        if self._predicted and (key := _key(row)) in self._predicted:
            self._learnt[key] += 1
            id_ = f"{key}{self._learnt[key]}"
            if self._learnt[key] == self._predicted[key]:
                self._forget(key)
            if self._learner.join.has_row(id_):
                self._apply(NO_ROWS, _labels([id_], [label]), np.ones(1, np.uint8))
                return
        predictor, target = self.predictor, self._targets.targets(value, np.ones(1, np.bool_))[0]
        encoded = predictor.features.encode(Features.from_dicts([row]), self._times(1))
        kinds = [ARRIVE, LEARN | FINAL | SCORE]
        steps = steps_of(kinds, [0, 0], [-1, target], has_classes=predictor.has_classes)
        predictor.run(steps, predictor.table_of(encoded))
        self._learner.evict_if_due()

    def predict(self, rows: Features) -> Predictions:
        return self.predictor.predict(rows)

    def predict_then_learn(
        self, rows: Features, labels: Sequence[Label | None], delay: int
    ) -> Predictions:
        """The label of row t is learnt after the prediction for row t + delay, or at the end."""
        size, values = len(rows), [label for label in labels if label is not None]
        self._values(values)
        labelled = np.flatnonzero([label is not None for label in labels])
        order = merge(
            np.arange(size, dtype=np.float64), labelled.astype(np.float64) + min(delay, size)
        )
        # A learner of its own, which has room for them all and leaves none of them waiting.
        roomy = {"max_waiting": size + 1, "max_waiting_values": 2**62}
        learner = Learner(self.predictor, msgspec.structs.replace(_LIMITS, **roomy))
        ids = list(map(str, range(size)))
        due = _labels([ids[i] for i in labelled.tolist()], values)
        return learner.apply(Rows(ids, self._times(size), rows), due, order).predictions

    def _apply(self, rows: Rows, labels: Labels, order: U8) -> Predictions:
        return self._learner.apply(rows, labels, order).predictions

    def _times(self, rows: int) -> F64:
        first, self._time = self._time, self._time + rows
        return np.arange(first, self._time) * _SECONDS_A_ROW

    def _values(self, labels: Sequence[Label]) -> F64:
        """Refuses them all if any would be a class too many."""
        values = self._targets.values(labels)
        if self._targets.admit(values) < len(values) or np.isnan(values).any():
            raise DataError(f"a model takes at most {_LIMITS.max_classes} classes")
        return values

    def _forget(self, key: str) -> None:
        del self._predicted[key], self._learnt[key]


def _labels(ids: list[str], values: list[Label]) -> Labels:
    return Labels(ids, np.zeros(len(ids)), values, np.ones(len(ids), np.bool_))


def _key(row: Row) -> str:
    return blake2b(repr(sorted(row.items())).encode(), digest_size=16).hexdigest()


def _revived(
    header: Any, state: Any, waiting: Any, limits: Any, time: float, *counts: Any
) -> Session:
    # Whoever got here is already copying or unpickling, so a River model's pickle adds no risk.
    arrays = section("predictor", state)
    session = Session(Predictor.restored(header.predictor, arrays, allow_pickle=True), limits)
    session._learner.join.import_waiting(waiting)
    session._time = time
    session._predicted, session._learnt = (each.copy() for each in counts)
    return session
