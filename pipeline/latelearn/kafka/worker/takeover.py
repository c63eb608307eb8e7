"""Takes a model from its former owner, and restores it. This is slow, and runs in a thread."""

import logging

from latelearn.formats.events import RegistryAway
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.offsets import OffsetRange, start_offsets
from latelearn.kafka.settings import start_time
from latelearn.kafka.transport import UnavailableError
from latelearn.kafka.worker.checkpointer import Checkpointer, InMemoryState
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.restore import Inputs, begin
from latelearn.kafka.worker.task import Task
from latelearn.kafka.worker.trainer import Formats, Trainer
from latelearn.kafka.worker.versioning import warm_up_once

_log = logging.getLogger(__name__)


def take_over(
    number: int, context: Context, in_memory: InMemoryState | None, *, may_be_stale: bool
) -> Task:
    transport, topics, settings = context.transport, context.topics, context.settings
    began, metadata = transport.now(), transport.metadata()
    if number >= (count := metadata.partitions[topics.labels]):
        raise UnavailableError(f"{topics.labels} has only {count} partitions: add more to it")
    formats = _formats(context, metadata.largest_value(topics.predictions))
    writer = CheckpointWriter(transport, topics, metadata, number)
    inputs = _inputs(context, writer, may_be_stale)
    start, loaded = begin(
        inputs, writer.archive, context.given, settings, in_memory.start if in_memory else None
    )
    warm_up_once(start.learner.predictor.model.spec)
    trainer = Trainer(start, settings, formats)
    for topic, side in trainer.sides.items():
        side.least_end = inputs.ranges[topic].end
    if loaded:
        took = transport.now() - began
        _log.info(
            "restored %s, generation %d, in %.1f s", inputs.name, loaded.header.generation, took
        )
    return Task(
        inputs.name, context, trainer, Checkpointer(context, writer, trainer, loaded, in_memory)
    )


def _inputs(context: Context, writer: CheckpointWriter, may_be_stale: bool) -> Inputs:
    transport, topics, number = context.transport, context.topics, writer.number
    ranges = transport.offset_ranges([(t, number) for t in (topics.features, topics.labels)])

    def offsets() -> dict[str, int]:
        found = start_offsets(transport, ranges, start_time(context.settings.start_from))
        return {topic: offset for (topic, _), offset in found.items()}

    def sign_of_loss() -> str | None:
        if writer.has_lost_records:
            return f"records were deleted from {topics.checkpoints}, which must be compacted"
        committed = transport.committed(topics.group, [(topics.features, number)])
        if any(one.note == topics.checkpoints for one in committed.values()):
            return f"the offsets of the group {topics.group} show that it had one"
        return None

    return Inputs(
        name=f"partition {number} of {topics.stream}",
        ranges={t: OffsetRange(*found, writer.metadata.ids[t]) for (t, _), found in ranges.items()},
        start_offsets=offsets,
        sign_of_loss=sign_of_loss,
        partitions=writer.metadata.partitions[topics.features],
        may_be_stale=may_be_stale,
    )


def _formats(context: Context, most_bytes: int) -> Formats:
    if context.registry is None or context.settings.predictions_format == "json":
        return Formats(context.registry, most_bytes=most_bytes)
    try:
        rewrite = context.registry.prediction_writer(context.topics.predictions)
    except RegistryAway as error:
        raise UnavailableError(str(error)) from None
    return Formats(context.registry, rewrite, most_bytes)
