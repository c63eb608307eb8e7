"""One model on the join's rows: its predictor, and its own correction for the labels' delays."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from latelearn.delays.correction import Correction
from latelearn.entities.values import EntityValues
from latelearn.features.table import Table
from latelearn.formats.batches import Rows
from latelearn.formats.features import Column
from latelearn.jit.arrays import I32, State, prefixed, section
from latelearn.join.join import Joined
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.store import Store
from latelearn.join.state import Plan
from latelearn.join.steps import Steps
from latelearn.predicting.predictor import Predictor
from latelearn.training import handover, waiting_rows
from latelearn.training.waiting_rows import AMOUNT

_NO_INDICES = np.zeros(0, np.int32)


class RunningModel:
    """`payload` holds the join's `rows` as this model has encoded and answered them."""

    def __init__(self, predictor: Predictor, rows: Store, payload: Payload) -> None:
        self.predictor, self.payload, self._rows = predictor, payload, rows
        self.correction = Correction(rows, payload, predictor)
        self._most_indices = 0

    def expect(self, columns: Sequence[Column]) -> None:
        """Before a batch of rows with these columns."""
        self._most_indices = self.predictor.features.most_indices(columns)

    def rows_before_pause(self) -> int:
        """How many rows it may take before `evict_if_due` and `fit_if_due` must be called."""
        before_eviction = self.predictor.features.rows_before_eviction(self._most_indices)
        return min(before_eviction, self.correction.rows_before_fit())

    def encode(self, rows: Rows, joined: Joined, values: EntityValues | None) -> None:
        """Write the rows into the payload."""
        self._write_features(rows, joined, values)
        if self.predictor.model.spec.amount:
            self.payload.widen(AMOUNT, 1)
            self.payload.columns[AMOUNT][joined.places, 0] = self.predictor.amounts_of(
                rows.features
            )

    def _write_features(self, rows: Rows, joined: Joined, values: EntityValues | None) -> None:
        """Repeats leave no trace in the features stage."""
        stage, payload, new = self.predictor.features, self.payload, joined.new
        if new.stop - new.start == len(rows):
            waiting_rows.write(payload, new.start, stage.encode(rows.features, rows.times, values))
            return
        for first, is_new in (new.start, True), (new.stop, False):
            chosen = np.flatnonzero((joined.places < new.stop) == is_new)
            features, times = rows.features.take(chosen), rows.times[chosen]
            encoded = stage.encode(
                features, times, values and values.take(chosen), grow=is_new, counts=is_new
            )
            waiting_rows.write(payload, first, encoded)

    def train(self, plan: Plan, steps: Steps, decided: float) -> tuple[Table, I32]:
        """Answer the encoded rows and learn the labels. The table holds the answers.

        `decided` and the second result are as for `Correction.run`.
        """
        table = waiting_rows.table_in(self.payload, self.predictor, plan.row)
        amounts = waiting_rows.amounts_in(self.payload)
        return table, self.correction.run(plan, steps, table, self.predictor, amounts, decided)

    def evict_if_due(self) -> I32:
        """Free unused feature indices, here and in the rows that wait, and return them."""
        if self.predictor.features.rows_before_eviction():
            return _NO_INDICES
        if len(gone := self.predictor.evict()):
            self._rows.mark_changed(waiting_rows.drop_features(self.payload, self._rows.size, gone))
            self.correction.forget(gone)
        return gone

    def fit_if_due(self, expiry_class: int, wait: float) -> None:
        if not self.correction.rows_before_fit():
            self.correction.fit_if_due(self.predictor, expiry_class, wait)

    def hand_over(
        self, predictor: Predictor, *, is_former: bool = False, keeps_former: bool = False
    ) -> None:
        """Put another predictor in this one's place, and rewrite the rows for it."""
        old, size = self.predictor, self._rows.size
        renumbered = handover.add_classes(old, predictor)
        handover.translate(
            self.payload, size, old, predictor, is_former=is_former, keeps_former=keeps_former
        )
        handover.renumber_answers(self.payload, size, renumbered, predictor)
        self.correction.switch(renumbered)
        self.predictor = predictor

    def on(self, payload: Payload) -> Self:
        """The same predictor, with a copy of the correction, on a copy of the rows."""
        model = type(self)(self.predictor, self._rows, payload)
        model.correction.restore(self.correction.state(), self.predictor)
        return model

    def state(self) -> State:
        own = prefixed("predictor", self.predictor.state())
        return own | prefixed("correction", self.correction.state())

    @classmethod
    def restored(cls, predictor: Predictor, rows: Store, payload: Payload, state: State) -> Self:
        """After the predictor, which says what the rows are like, and after the rows."""
        model = cls(predictor, rows, payload)
        model.correction.restore(section("correction", state), predictor)
        return model
