"""One partition: records in, records out. It does no I/O, so tests drive it with bytes alone."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from latelearn.core.errors import RecordError
from latelearn.kafka.inbox import Inbox, Side
from latelearn.learner import Learner
from latelearn.records.decoder import Decoder
from latelearn.records.events import Record, Rejected
from latelearn.records.predictions import encode_predictions
from latelearn.records.shape import RecordShape
from latelearn.state.checkpoint import Header, Journal, Snapshot


class Output(NamedTuple):
    rows: list[Record]
    predictions: list[bytes]  # one for each row
    dead_letters: list[tuple[str, Rejected]]  # with their source topic


@dataclass(kw_only=True)
class Start:
    """Where a partition begins: afresh, or from a checkpoint."""

    learner: Learner
    shape: RecordShape
    offsets: dict[str, int]  # by topic: features, then labels
    journal: Journal
    dead_letters: dict[str, int]
    fallbacks: int = 0


class Partition:
    def __init__(self, start: Start, max_idle: float) -> None:
        self.learner = start.learner
        self.inbox = Inbox(Decoder(start.shape), list(start.offsets.values()), max_idle)
        features, labels = start.offsets
        self.sides: dict[str, Side[Any]] = {features: self.inbox.rows, labels: self.inbox.labels}
        self.dead_letters = dict.fromkeys(RecordError.REASONS, 0) | start.dead_letters
        self.fallbacks = start.fallbacks
        self.learning_seconds = 0.0
        self._shape, self._journal = start.shape, start.journal

    def offsets(self) -> dict[str, int]:
        return {topic: side.applied for topic, side in self.sides.items()}

    def advance(self, now: float) -> Output:
        """Apply all that the inbox lets go."""
        rows, labels, order = self.inbox.take(now)
        predictions = []
        if len(order):
            began = time.perf_counter()
            applied = self.learner.apply(rows.batch, labels.batch, order)
            self.learning_seconds += time.perf_counter() - began
            if rows.records:
                model = self.learner.predictor.model.spec.name
                predictions = encode_predictions(applied.predictions, model)
            for i in applied.refused.tolist():
                why = f"there are {self.learner.join.limits.max_classes} classes already"
                labels.rejected.append(
                    Rejected(labels.records[i], RecordError("too_many_classes", why))
                )
        by_topic = zip(self.sides, (rows.rejected, labels.rejected), strict=True)
        dead_letters = [(topic, one) for topic, rejected in by_topic for one in rejected]
        for _, rejected in dead_letters:
            self.dead_letters[rejected.error.reason] += 1
        return Output(rows.records, predictions, dead_letters)

    def snapshot(self, now: float) -> Snapshot:
        """The next generation. If it is not then written, this partition must be dropped."""
        state, needed_by_last = self.learner.state(), self._journal.oldest
        change = self._journal.advance(self.learner.join)
        header = Header(
            generation=self._journal.generation,
            oldest=self._journal.oldest,
            time=now,
            offsets=self.offsets(),
            shape=self._shape,
            learner=self.learner.header(),
            dead_letters=dict(self.dead_letters),
            fallbacks=self.fallbacks,
            report=msgspec.to_builtins(self.learner.report()),
        )
        return Snapshot(header, state, change, needed_by_last)
