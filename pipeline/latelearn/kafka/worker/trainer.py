"""One partition: records in, records out. It does no I/O, so tests drive it with bytes alone."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from latelearn.errors import RecordError
from latelearn.formats.batches import Predictions, Rows
from latelearn.formats.decoder import Decoder
from latelearn.formats.events import Rejected
from latelearn.formats.predictions import encode_predictions
from latelearn.formats.registry import Registry
from latelearn.formats.shape import RecordShape
from latelearn.kafka.headers import passed_on, served_answers, without_answer
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.worker.inbox import Inbox, InputBuffer, Taken
from latelearn.kafka.worker.output import Output
from latelearn.storage.checkpoint import Header, Journal, Snapshot
from latelearn.storage.versions import History
from latelearn.training.learner import Learner


@dataclass(kw_only=True)
class Start:
    """Where a partition begins: afresh, or from a checkpoint."""

    learner: Learner
    shape: RecordShape
    offsets: dict[str, int]  # by topic: features, then labels
    topic_ids: dict[str, str]
    journal: Journal = field(default_factory=Journal)
    history: History = field(default_factory=History)
    dead_letters: dict[str, int] = field(default_factory=dict)
    fallbacks: int = 0


class Formats(NamedTuple):
    """How records are read and written."""

    registry: Registry | None = None
    rewrite: Callable[[list[bytes]], list[bytes]] = list  # predictions, from JSON
    most_bytes: int = 1 << 19  # of a prediction with its headers


class Trainer:
    def __init__(self, start: Start, settings: WorkerSettings, formats: Formats) -> None:
        self.learner, self.history = start.learner, start.history
        regression = not start.learner.predictor.has_classes
        self.decoder = Decoder(start.shape, regression=regression, registry=formats.registry)
        self.inbox = Inbox(self.decoder, list(start.offsets.values()), settings.max_idle)
        features, labels = start.offsets
        self.sides: dict[str, InputBuffer[Any]] = {
            features: self.inbox.rows,
            labels: self.inbox.labels,
        }
        self.dead_letters = dict.fromkeys(RecordError.REASONS, 0) | start.dead_letters
        self.fallbacks = start.fallbacks
        self.counts = Counter[str]()  # of headers, since this worker took the partition
        self.steps = 0  # it rises whenever the learner may have changed
        self.learning_seconds = 0.0
        self.start, self._formats, self._reasons = start, formats, settings.reasons

    def offsets(self) -> dict[str, int]:
        return {topic: side.applied for topic, side in self.sides.items()}

    def advance(self, now: float) -> Output:
        """Apply all that the inbox lets go."""
        rows, labels, order, is_idle = taken = self.inbox.take(now)
        output = Output([], [], [], None, [])
        if len(order) or (is_idle and self.learner.join.has_deferred):
            output = self._apply(taken, now)
        for topic, bad in zip(self.sides, (rows.rejected, labels.rejected), strict=True):
            for rejected in bad:
                output.dead_letters.append((topic, rejected))
                self.dead_letters[rejected.error.reason] += 1
        return output

    def snapshot(self, now: float) -> Snapshot:
        """The next generation. If it is not then written, this partition must be dropped."""
        journal = self.start.journal
        state, needed_by_last = self.learner.state(), journal.oldest
        change = journal.advance(self.learner.join)
        header = Header(
            generation=journal.generation,
            oldest=journal.oldest,
            time=now,
            offsets=self.offsets(),
            shape=self.start.shape,
            learner=self.learner.header(),
            dead_letters=dict(self.dead_letters),
            fallbacks=self.fallbacks,
            report=msgspec.to_builtins(self.learner.report()),
            topic_ids=self.start.topic_ids,
            history=self.history,
        )
        return Snapshot(header, state, change, needed_by_last)

    def handed_on(self) -> Start:
        """For going on from memory when what was stored has gone. This one is of no more use."""
        self.start.journal.must_restart = True
        return replace(
            self.start, offsets=self.offsets(), history=self.history, dead_letters=self.dead_letters
        )

    def _apply(self, taken: Taken, now: float) -> Output:
        (rows, records, _), labels, order, is_idle = taken
        headers = list(map(attrgetter("headers"), records))
        room = self._formats.most_bytes
        served = served_answers(headers, room, self.counts) if any(headers) else {}
        answers = {i: answer for i, (answer, _) in served.items()}
        began = time.perf_counter()
        applied = self.learner.apply(
            rows, labels.batch, order, served=answers, now=now, is_idle=is_idle
        )
        self.learning_seconds += time.perf_counter() - began
        self.steps += 1
        for i in applied.refused.tolist():
            why = f"there are {self.learner.join.limits.max_classes} classes already"
            labels.rejected.append(
                Rejected(labels.records[i], RecordError("too_many_classes", why))
            )
        if not records:
            return Output([], [], [], None, [])
        values = self._encode(rows, applied.predictions)
        for i, (_, value) in served.items():
            values[i] = value
        values = self._formats.rewrite(values)
        keys = list(map(attrgetter("key"), records))
        if None in keys:  # a compacted topic would refuse it
            keys = [id_ if key is None else key for key, id_ in zip(keys, rows.ids, strict=True)]
        if not any(headers):
            return Output(records, keys, values, None, [])
        copies = [
            passed_on(without_answer(own), room - len(value), self.counts)
            for own, value in zip(headers, values, strict=True)
        ]
        return Output(records, keys, values, copies, [])

    def _encode(self, rows: Rows, predictions: Predictions) -> list[bytes]:
        predictor, reasons = self.learner.predictor, None
        if self._reasons and (positive := predictor.decisions.positive()) >= 0:
            flagged = np.flatnonzero(predictions.best == positive)
            found = predictor.reasons(
                rows.features.take(flagged), rows.times[flagged], self._reasons
            )
            reasons = list(
                map(dict(zip(flagged.tolist(), found, strict=True)).get, range(len(rows)))
            )
        name, version = predictor.model.spec.name, self.history.current
        return encode_predictions(predictions, name, version, reasons)
