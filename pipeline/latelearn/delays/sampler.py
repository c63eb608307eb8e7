"""The upkeep of the sample: finished rows are kept in it, and waiting ones drawn from the join."""

import math

import numpy as np

from latelearn.delays import imputation as at
from latelearn.delays import sample
from latelearn.delays.census import Census, census_of
from latelearn.delays.sample import (
    CHANCE,
    FIELDS,
    HELD,
    NUMBER,
    START,
    TARGET,
    WATCHED,
    WEIGHT,
    Sample,
)
from latelearn.jit.arrays import F64, I32, I64, State, prefixed, section
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.store import Store
from latelearn.predicting.targets import renumber
from latelearn.predicting.weights import EXTRA_WEIGHT, weights_at

# How many are kept each time that the rows grow by a factor of e: labels, those of one class at
# the least, and waiting rows.
_LABELS, _LEAST_OF_A_CLASS, _WAITING = 1000.0, 10.0, 700.0
_PLAIN_SCALE = 0.1
_LABELS_TO_STALL = 10  # before so many have come, silence is no stall


class Sampler:
    """`marks` are those that the kernel keeps."""

    def __init__(self, rows: Store, payload: Payload, marks: F64) -> None:
        self._payload = payload
        self._rows, self._marks, self._parts = rows, marks, [sample.EMPTY]
        # By class, then for any other row: the age in rows up to which all are sampled.
        self.reaches: F64 = np.full(1, _LABELS)

    def add(self, lines: F64) -> None:
        """Each is a record and then its row, as the kernel gives them."""
        rows = lines[:, FIELDS].astype(np.int64)
        self._parts.append(self._with_features(lines[:, :FIELDS].copy(), rows))

    def thin(self, classes: int) -> None:
        """Share the sample out among the classes, and drop the rows that have grown too old."""
        finished, marks = self._finished(), self._marks
        records, other = finished.records, max(classes, 1)
        kinds = np.nan_to_num(records[:, TARGET] * bool(classes), nan=other).astype(np.int64)
        counts = np.bincount(kinds, 1 / records[:, CHANCE], other + 1)
        each = max(
            self._scale() * _LABELS / max(2, int(np.count_nonzero(counts))), _LEAST_OF_A_CLASS
        )
        self.reaches = each * np.maximum(self._rows_counted() / np.maximum(counts, 1), 1.0)
        ages = np.maximum(marks[at.ROWS] - records[:, NUMBER], marks[at.LEAST_AGE])
        records[:, CHANCE] = np.minimum(records[:, CHANCE], self.reaches[kinds] / ages)
        self._parts = [finished.take(sample.draws_of(records[:, NUMBER]) < records[:, CHANCE])]

    def draw(self) -> tuple[Sample, Census]:
        """As of the latest label, so that a stall in the labels is not taken for their absence."""
        marks, queue = self._marks, self._rows.queue
        numbers = at.numbers_in(self._rows, self._payload)
        rows = np.flatnonzero(numbers > marks[at.SAMPLED_FROM])
        ages = marks[at.ROWS] + 1 - numbers[rows]
        reach = self._scale() * _WAITING * ages.max(initial=1) / max(len(rows), 1)
        chances = (reach / ages).clip(max=1)
        is_drawn = sample.draws_of(numbers[rows]) < chances
        rows = rows[is_drawn]
        records = np.full((len(rows), FIELDS), np.nan)
        records[:, NUMBER], records[:, CHANCE] = numbers[rows], chances[is_drawn]
        records[:, START], records[:, WATCHED] = queue.time[rows], math.inf
        weights = weights_at(self._rows.payload.columns[EXTRA_WEIGHT], rows)
        records[:, WEIGHT] = weights.clip(sample.LEAST_WEIGHT)
        records[:, HELD] = queue.time[rows] - queue.dated[rows]
        whole = sample.joined([self._finished(), self._with_features(records, rows)])
        until = marks[at.LATEST_LABEL if marks[at.LABELS] >= _LABELS_TO_STALL else at.NOW]
        return whole, census_of(whole.records, until, self._rows_counted())

    def forget_rows(self, last: float) -> None:
        """Those up to this number."""
        finished = self._finished()
        self._parts = [finished.take(finished.records[:, NUMBER] > last)]
        self._marks[[at.SAMPLED_FROM, at.COUNTED_FROM]] = last

    def forget_features(self, indices: I32 | None = None) -> None:
        """These, or all."""
        self._parts = [self._finished().without_features(indices)]

    def renumber(self, renumbered: I64) -> None:
        renumber(self._finished().records[:, TARGET], renumbered)
        renumber(self._marks[at.RUN_CLASS : at.RUN_CLASS + 1], renumbered)

    def stop_watching(self) -> None:
        """The rows so far stay at their present ages, whatever the clock does from now on."""
        whole, census = self.draw()
        whole.records[:, WATCHED], whole.records[:, START] = census.ages, -math.inf
        self._parts = [whole]
        self._marks[[at.NOW, at.LATEST_LABEL]] = -math.inf
        self._marks[at.SAMPLED_FROM] = self._marks[at.ROWS]

    def state(self) -> State:
        return {"reaches": self.reaches} | prefixed("sample", self._finished()._asdict())

    def restore(self, state: State, indices: int) -> None:
        self.reaches = state["reaches"].astype(np.float64)
        self._parts = [sample.restored_sample(section("sample", state), indices)]

    def _scale(self) -> float:
        return _PLAIN_SCALE if self._marks[at.IS_PLAIN] else 1.0

    def _rows_counted(self) -> float:
        return float(self._marks[at.ROWS] - self._marks[at.COUNTED_FROM])

    def _finished(self) -> Sample:
        if len(self._parts) > 1:
            self._parts = [sample.joined(self._parts)]
        return self._parts[0]

    def _with_features(self, records: F64, rows: I64) -> Sample:
        start, entries = self._payload.groups["entries"]
        return sample.sample_of(records, start[rows], start[rows + 1], *entries.values())
