"""Changes the number of a stream's models. The owner of model 0 does it, before it starts.

It announces the change, after which no other model may start, and then fences those that run. One
transaction replaces all their checkpoints. If that fails, the next owner of model 0 does it again.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from latelearn.kafka.checkpoints.log import ModelCount
from latelearn.kafka.checkpoints.version_records import part_bytes
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.transport import Entry, UnavailableError
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.output import Formats
from latelearn.kafka.worker.restore import begin, inputs_of, load
from latelearn.kafka.worker.trainer import Start, Trainer
from latelearn.kafka.worker.versioning import Versioning
from latelearn.predicting.predictor import Predictor
from latelearn.storage.checkpoint import Journal
from latelearn.storage.versions import History
from latelearn.training.learner import Learner

_log = logging.getLogger(__name__)


def resize(
    context: Context, first: CheckpointWriter, stored: int, wanted: int, *, may_be_stale: bool
) -> None:
    """`first` is model 0's writer, and is of no more use afterwards."""
    if stored == wanted:  # a change that was begun is called off
        first.write_model_count(ModelCount(stored))
        return
    first.write_model_count(announced := ModelCount(wanted, is_changing=True))
    writers = [
        CheckpointWriter(context.transport, context.topics, first.metadata, number)
        for number in range(max(stored, wanted))
    ]
    if any(writer.model_count != announced for writer in writers):
        raise UnavailableError("another worker has written the number of models meanwhile")
    starts = [_stored_start(context, writer, stored, may_be_stale) for writer in writers[:stored]]
    merged = _merged(starts)
    source, rows_waiting = f"model {merged.number}", merged.learner.join.rows_waiting
    records: list[tuple[int, Iterator[Entry]]] = []
    for number, writer in enumerate(writers):
        if number < wanted:
            history = starts[number].history if number < stored else History()
            start = _share(context, merged, number, wanted, history.updated(loaded_from=source))
            entries = _rewritten(context, writer, start, source)
        else:
            entries = ((key, None) for key in sorted(writer.log.keys))
        records.append((writer.log.partition, entries))
    writers[0].write_model_count(ModelCount(wanted), records)
    _log.info(
        "%s has gone from %d models to %d: it goes on from %s, with all %d waiting rows",
        *(context.topics.stream, stored, wanted, source, rows_waiting),
    )


def _stored_start(
    context: Context, writer: CheckpointWriter, models: int, may_be_stale: bool
) -> Start:
    inputs = inputs_of(context, writer, models, may_be_stale=may_be_stale)
    loaded = load(inputs.name, writer.log.archive, context.settings)
    return begin(inputs, loaded, context.given, context.settings)


def _merged(starts: list[Start]) -> Start:
    """The model that has learnt most, with the waiting rows and the offsets of all."""
    best = max(
        starts, key=lambda start: (start.learner.report().labels, start.learner.report().rows)
    )
    for other in starts:
        if other is not best:
            best.learner.absorb(other.learner)
    return replace(
        best,
        offsets={where: at for start in starts for where, at in start.offsets.items()},
        watermarks={where: at for start in starts for where, at in start.watermarks.items()},
        journal=Journal(max(start.journal.generation for start in starts)),
        dead_letters=sum((Counter(start.dead_letters) for start in starts), Counter[str]()),
    )


def _share(context: Context, merged: Start, number: int, models: int, history: History) -> Start:
    """No row says which partition it came from, so each model waits for the labels of all."""
    learner = merged.learner
    if models > 1:
        header, allow_pickle = learner.header(), context.given.allow_pickle
        copy = Predictor.restored(
            header.predictor, learner.predictor.state(), allow_pickle=allow_pickle
        )
        copy.features.entities.store = learner.entities and learner.entities.copy()
        learner = Learner(copy, header.limits, header.labels)
        learner.import_waiting(merged.learner.export_waiting())
    return replace(
        merged,
        number=number,
        models=models,
        learner=learner,
        offsets={where: at for where, at in merged.offsets.items() if where[1] % models == number},
        journal=Journal(merged.journal.generation, merged.journal.generation + 1),
        history=history,
        dead_letters={} if number else merged.dead_letters,
    )


def _rewritten(
    context: Context, writer: CheckpointWriter, start: Start, source: str
) -> Iterator[Entry]:
    """The generation before goes too: a fall back to it would bring back the former offsets."""
    now, topics = context.transport.now(), context.topics
    trainer = Trainer(start, topics, context.settings, Formats())
    most_bytes = part_bytes(writer.metadata, topics.checkpoints)
    versioning = Versioning(writer.number, trainer, context.settings, most_bytes, now)
    versioning.note_resize(source, now)
    states = [(key, None) for key in sorted(writer.log.keys) if b"/state/" in key]
    return chain(states, versioning.unsaved, writer.records(trainer.snapshot(now)))
