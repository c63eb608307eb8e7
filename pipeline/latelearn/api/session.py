"""Runs the worker's learner on rows that are handed over directly, with no ids."""

import logging
import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from latelearn.api.predicted import PredictedRows, decided
from latelearn.errors import DataError
from latelearn.formats.batches import NO_LABELS, NO_ROWS, Labels, Predictions, Rows
from latelearn.formats.features import Features
from latelearn.formats.hashes import code_of
from latelearn.formats.labels import Label
from latelearn.formats.values.stakes import bad_amounts
from latelearn.jit.arrays import F64, U8, U64
from latelearn.join.limits import FIRST_WAIT, Limits
from latelearn.join.merge import LABEL, merge
from latelearn.join.queues.queue import UNSAVED
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.reasons import Reason
from latelearn.storage.model_file import ModelFile, model_of, write_model
from latelearn.training.declines import Withheld
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up
from latelearn_producers.source import hashes_of

_log = logging.getLogger(__name__)
MAX_WAITING = 500_000  # rows that were counted as they were predicted, and have no label yet
_MOST_UNCOUNTED = 100  # predictions beyond the labels, before an entity's history is said to lag
_SECONDS_A_ROW = 1e-6  # as for a file without times
# Nothing can correct or repeat a row here, so nothing is kept of finished ones.
_LIMITS = Limits(
    max_age=FIRST_WAIT,
    max_waiting=MAX_WAITING,
    kept_rows=0,
    max_finished_ids=0,
    correction_window=0,
)
_compiled: set[tuple[str, str]] = set()  # models and tasks


class _Answered(NamedTuple):
    """The last batch, while the model has learnt nothing since."""

    hashes: U64
    predictions: Predictions
    spec: ModelSpec  # with the threshold that it was decided by


class Session:
    def __init__(self, predictor: Predictor, origin: ModelFile | None = None) -> None:
        """What `origin` says of the model's stream goes back into the next file."""
        if (kind := ((spec := predictor.model.spec).name, spec.task)) not in _compiled:
            warm_up(spec, with_checkpoints=False)
            _compiled.add(kind)
        store, limits = predictor.features.entities.store, origin and origin.header.limits
        limits = msgspec.structs.replace(_LIMITS, max_entities=(limits or _LIMITS).max_entities)
        self._learner, self._origin = Learner(predictor, limits), origin
        self.time: str | None = None  # the feature that holds a row's time
        self.needs_time = True  # in each row, once that feature is named
        # Rows with no times follow at once on the latest that the entities have had.
        is_timed = store is not None and not store.names.in_rows
        self._began = self._latest = store.latest_time if store and is_timed else 0.0
        self._rows = 0  # so far. A row's number is its id.
        self._waiting, self._uncounted = PredictedRows(), 0
        self._answered: _Answered | None = None
        self._lacks_times = is_timed and self._began > 0  # unless `time` is set

    @property
    def predictor(self) -> Predictor:
        return self._learner.predictor

    @property
    def has_entities(self) -> bool:
        return bool(self.predictor.model.spec.entity)

    def __getstate__(self) -> dict[str, Any]:
        """Copies go through the stored state, which every model promises to restore exactly."""
        learner = self._learner
        return vars(self) | {"_learner": (learner.header(), learner.state(), learner.export())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        header, arrays, entries = state["_learner"]
        # Whoever got here is already copying or unpickling, so a River model's pickle adds no risk.
        self._learner = Learner.restored(header, arrays, {UNSAVED: [entries]}, allow_pickle=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        model = model_of(self.predictor)
        if self._origin:
            header = msgspec.structs.replace(self._origin.header, predictor=model.header.predictor)
            # Its waiting rows are in the terms of the model as it was, which learning changes.
            model = ModelFile(header, model.arrays, {} if self._rows else self._origin.waiting)
        write_model(model.with_store(self._learner.entities), Path(path))

    def predict_one(self, row: Features, *, counts: bool | None) -> Predictions:
        """`counts` says whether it is a new row of the stream. None is for no, with a warning."""
        if counts:
            return self._count(row, hashes_of(row))
        self._uncounted += 1
        if self._uncounted > _MOST_UNCOUNTED and counts is None and self.has_entities:
            self._uncounted = -(2**62)
            _log.warning(
                "predict_one leaves its row out of the entities' histories until the label comes. "
                "For a stream, set learn_during_predict=True or call latelearn.backtest"
            )
        return self.predict(row)

    def predict_many(self, rows: Features, *, counts: bool | None) -> Predictions:
        """With entities, each row is a new one of the stream, unless it is the last batch again."""
        if counts is False or not (self.has_entities and len(rows)):
            return self.predict(rows)
        hashes = hashes_of(rows)
        if not (self._answered and np.array_equal(hashes, self._answered.hashes)):
            self._answered = _Answered(hashes, self._count(rows, hashes), self.predictor.model.spec)
        predictions = deepcopy(replace(self._answered.predictions, ids=[]))
        if self._answered.spec == self.predictor.model.spec:
            return predictions
        return decided(self.predictor, predictions, self.predictor.amounts_of(rows))

    def learn(self, rows: Features, values: Sequence[Label | None], weights: F64 | None) -> None:
        """A label goes to the row that was predicted with those features, or else to a new one."""
        self._uncounted = min(self._uncounted, max(0, self._uncounted - len(rows)))
        if not self._waiting:
            self._play(rows, values, weights, 0, is_history=True)
            return
        self._check_classes(values)
        self._timed(rows)  # so that a bad row fails before any is learnt
        found, labelled, new = dict[int, Label | None](), list[int](), list[int]()
        for row, (own, value) in enumerate(zip(hashes_of(rows).tolist(), values, strict=True)):
            if own not in self._waiting:
                new.append(row)
            elif value is not None:
                found[self._waiting.take(own)] = value
                labelled.append(row)
        if weights is not None:
            self._learner.weigh(list(map(str, found)), weights[labelled])
        self._send(found)
        if new:
            rest = [values[row] for row in new], None if weights is None else weights[new]
            self._play(rows.take(np.array(new)), *rest, 0, is_history=True)

    def predict(self, rows: Features) -> Predictions:
        """Nothing changes."""
        return self.predictor.predict(*self._timed(rows))

    def reasons(self, rows: Features, n: int) -> list[list[Reason]]:
        return self.predictor.reasons(*self._timed(rows), n)

    def predict_then_learn(
        self, features: Features, values: Sequence[Label | None], weights: F64 | None, delay: int
    ) -> Predictions:
        """The label of row t is learnt after the prediction for row t + delay, or at the end."""
        if not self.predictor.model.spec.declines:
            return self._play(features, values, weights, delay)
        first, answers = (
            self._rows,
            self._play(features, values, weights, delay, withheld=Withheld()),
        )
        assert answers.declined is not None
        declined = np.flatnonzero(answers.declined)
        self._await((first + declined).tolist(), features, hashes_of(features)[declined])
        return answers

    def _play(
        self,
        features: Features,
        values: Sequence[Label | None],
        weights: F64 | None,
        delay: int,
        **how: Any,
    ) -> Predictions:
        """`how` is for `Learner.apply`."""
        self._check_classes(values)
        rows, size = self._numbered(features, weights), len(features)
        after = np.minimum(np.arange(size) + min(delay, size), size - 1)
        unknown = np.array([value is None for value in values], np.bool_)
        labels = Labels(rows.ids, rows.times[after], list(values), ~unknown, unknown=unknown)
        order = merge(np.arange(size, dtype=np.float64), after.astype(np.float64))
        return self._apply(rows, labels, order, **how)

    def _count(self, features: Features, hashes: U64) -> Predictions:
        rows = self._numbered(features)
        predictions = self._apply(rows, NO_LABELS, np.zeros(len(rows), np.uint8))
        self._await(range(self._rows - len(rows), self._rows), features, hashes)
        return predictions

    def _await(self, numbers: Sequence[int], features: Features, hashes: U64) -> None:
        """These rows wait for their labels, and the oldest make room."""
        self._waiting.add(numbers, hashes.tolist())
        width = max(1, len(features.value) // max(1, len(features)))
        if len(self._waiting) > (most := min(MAX_WAITING, _LIMITS.max_waiting_values // width)):
            oldest = self._waiting.take_oldest(len(self._waiting) - most + most // 10)
            self._send(dict.fromkeys(oldest))

    def _send(self, values: dict[int, Label | None]) -> None:
        """Labels for rows that wait, by number. None says that a row will never have one."""
        unknown = np.array([value is None for value in values.values()], np.bool_)
        ids, times = list(map(str, values)), np.full(len(values), self._latest)
        labels = Labels(ids, times, list(values.values()), ~unknown, unknown=unknown)
        self._apply(NO_ROWS, labels, np.full(len(values), LABEL, np.uint8))

    def _apply(self, rows: Rows, labels: Labels, order: U8, **how: Any) -> Predictions:
        """No row is dropped for room here, since its label would then be lost."""
        self._answered, join = None, self._learner.join
        limits = join.limits
        join.limits = msgspec.structs.replace(limits, max_waiting=2**62, max_waiting_values=2**62)
        try:
            return self._learner.apply(rows, labels, order, **how).predictions
        finally:
            join.limits = limits

    def _numbered(self, features: Features, weights: F64 | None = None) -> Rows:
        features, times = self._timed(features)
        if self.has_entities and times is not None and (times[1:] < times[:-1]).any():
            raise DataError(f"sort the rows by {self.time!r}, or call latelearn.backtest")
        first, self._rows = self._rows, self._rows + len(features)
        if times is None:
            times = self._began + np.arange(first, self._rows, dtype=np.float64) * _SECONDS_A_ROW
            self._warn_of_no_times()
        else:  # rows may then wait as long as a worker's
            join = self._learner.join
            join.limits = msgspec.structs.replace(join.limits, max_age=None)
        self._latest = float(times[-1]) if len(times) else self._latest
        return Rows(list(map(str, range(first, self._rows))), times, features, weights=weights)

    def _warn_of_no_times(self) -> None:
        if self._lacks_times:
            self._lacks_times = False
            _log.warning("this model's windows go by the clock: name the rows' times in model.time")

    def _timed(self, features: Features) -> tuple[Features, F64 | None]:
        """The rows without their times, and the times. It refuses a bad time or amount."""
        if (name := self.predictor.model.spec.amount) and (errors := bad_amounts(features, name)):
            raise errors[min(errors)]
        if self.time is None:
            return features, None
        own = [name == self.time and text is None for name, text, _ in features.columns]
        is_time = np.array(own, np.bool_)[features.column]
        if not (self.needs_time or is_time.any()):
            return features, None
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
