"""Runs a model on rows that are handed over directly, with no ids and so no join."""

from collections import OrderedDict
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from latelearn.core.arrays import F32, I32
from latelearn.core.errors import DataError
from latelearn.core.features import Features
from latelearn.core.labels import Label
from latelearn.join.classes import LabelCodes
from latelearn.join.limits import Limits
from latelearn.models.contract import ARRIVE, LEARN, PREDICT, Steps, Table
from latelearn.predictor import Predictor

MAX_WAITING = 100_000  # rows that were observed as they were predicted, and have no label yet
_MAX_CLASSES = Limits().max_classes
_ORDINARY = 1e30  # values up to this size need no clipping
_Memos = OrderedDict[bytes, list[bytes]]


class Session:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self._codes = LabelCodes(predictor.schema.classes, _MAX_CLASSES)
        self._slots: dict[tuple[str, str | None], int] = {}
        # For rows that were observed as they were predicted: what the model noted, by their hash.
        self._memos: _Memos = OrderedDict()
        self._waiting = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies go through the stored state, which every model promises to restore exactly."""
        return _revived, (self.predictor.header(), self.predictor.model.state(), self._memos)

    def predict_one(self, row: dict[str, float | str], *, observe: bool) -> list[float]:
        entries = sorted(row.items())
        table = self._table_of_one(entries, grow=observe)
        self._run([ARRIVE if observe else PREDICT], [0], [-1], table)
        if observe:
            self._remember(_key(entries), table.memo.tobytes())
        probabilities: list[float] = table.probabilities[0, : len(self._codes.labels)].tolist()
        return probabilities

    def learn_one(self, row: dict[str, float | str], label: Label) -> None:
        entries, code = sorted(row.items()), self._encode([label])[0]
        table = self._table_of_one(entries, grow=True)
        if self._waiting and (key := _key(entries)) in self._memos:
            table.memo[0] = np.frombuffer(self._recall(key), np.float32)
            self._run([LEARN], [0], [code], table)
        else:
            self._run([ARRIVE, LEARN], [0, 0], [-1, code], table)

    def predict(self, rows: Features) -> F32:
        table, size = self._table(self.predictor.vocabulary.encode(rows, grow=False)), len(rows)
        self._run(np.full(size, PREDICT), np.arange(size), np.full(size, -1), table)
        return table.probabilities[:, : len(self._codes.labels)]

    def predict_then_learn(self, rows: Features, labels: Sequence[Label | None], delay: int) -> F32:
        """The label of row t is learnt after the prediction for row t + delay, or at the end."""
        size = len(rows)
        labelled = np.flatnonzero([label is not None for label in labels])
        codes = self._encode([label for label in labels if label is not None])
        table = self._table(self.predictor.vocabulary.encode(rows))
        due = np.concatenate((np.arange(size), labelled + min(delay, size)))
        order = np.argsort(due, kind="stable")
        row = np.concatenate((np.arange(size), labelled))[order]
        label = np.concatenate((np.full(size, -1), codes))[order]
        self._run(np.where(order < size, ARRIVE, LEARN), row, label, table)
        return table.probabilities[:, : len(self._codes.labels)]

    def _remember(self, key: bytes, memo: bytes) -> None:
        self._memos.setdefault(key, []).append(memo)
        self._waiting += 1
        if self._waiting > MAX_WAITING:
            self._recall(next(iter(self._memos)))

    def _recall(self, key: bytes) -> bytes:
        """Of equal rows, the one that has waited longest."""
        self._waiting -= 1
        memos = self._memos[key] if len(self._memos[key]) > 1 else self._memos.pop(key)
        return memos.pop(0)

    def _encode(self, labels: Sequence[Label]) -> I32:
        """Class numbers. Past the limit it refuses, and keeps none of the new classes."""
        classes = self.predictor.schema.classes
        codes = self._codes.encode(labels)
        if len(codes) and codes.min() < 0:
            self._codes = LabelCodes(classes, _MAX_CLASSES)
            raise DataError(f"a model takes at most {_MAX_CLASSES} classes")
        classes += self._codes.labels[len(classes) :]
        return codes

    def _table_of_one(self, entries: list[tuple[str, float | str]], *, grow: bool) -> Table:
        """A short cut for the usual row, all of whose features have slots."""
        columns, known = self.predictor.schema.columns, self._slots
        known.update((columns[slot], slot) for slot in range(len(known), len(columns)))
        slots = [known.get((name, v if isinstance(v, str) else None)) for name, v in entries]
        values = [1.0 if isinstance(value, str) else value for _, value in entries]
        if None in slots or max(map(abs, values), default=0) > _ORDINARY:
            features = Features.from_dicts([dict(entries)])
            return self._table(self.predictor.vocabulary.encode(features, grow=grow))
        start = np.array([0, len(slots)], np.int64)
        return self._table(Features(columns, start, np.array(slots, np.int32), np.array(values)))

    def _table(self, rows: Features) -> Table:
        memo = np.zeros((len(rows), self.predictor.model.memo_width), np.float32)
        probabilities = np.zeros((len(rows), max(2, len(self._codes.labels))), np.float32)
        return Table(rows.start, rows.column, rows.value, memo, probabilities)

    def _run(self, kind: Any, row: Any, label: Any, table: Table) -> None:
        steps = Steps(np.array(kind, np.uint8), np.array(row, np.int64), np.array(label, np.int32))
        self.predictor.model.run(steps, table, self.predictor.schema)


def _key(entries: list[tuple[str, float | str]]) -> bytes:
    return blake2b(repr(entries).encode(), digest_size=16).digest()


def _revived(header: Any, state: Any, memos: _Memos) -> Session:
    # Whoever got here is already copying or unpickling, so a River model's pickle adds no risk.
    session = Session(Predictor.restored(header, state, allow_pickle=True))
    session._memos, session._waiting = memos, sum(map(len, memos.values()))
    return session
