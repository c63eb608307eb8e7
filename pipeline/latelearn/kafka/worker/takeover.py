"""Takes a model from its former owner, and restores it. This is slow, and runs in a thread."""

import logging

from latelearn.errors import SettingsError
from latelearn.formats.events import RegistryAway
from latelearn.kafka.checkpoints.log import ModelCount
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.transport import Metadata, UnavailableError
from latelearn.kafka.worker.checkpointer import Checkpointer, InMemoryState
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.output import Formats
from latelearn.kafka.worker.resize import resize
from latelearn.kafka.worker.restore import begin, inputs_of, load, model_name
from latelearn.kafka.worker.standby import Standby
from latelearn.kafka.worker.task import Task
from latelearn.kafka.worker.trainer import Trainer
from latelearn.kafka.worker.versioning import warm_up_models
from latelearn.storage.checkpoint import Loaded
from latelearn.training.learner import Learner

_log = logging.getLogger(__name__)


class ModelCountError(UnavailableError):
    """The stream has another number of models than the worker thought, or is about to."""

    def __init__(self, models: int) -> None:
        super().__init__(f"the number of models is changing to {models}")
        self.models = models


def take_over(
    number: int,
    models: int | None,
    context: Context,
    in_memory: InMemoryState | None,
    standby: Standby | None,
    *,
    may_be_stale: bool,
) -> Task:
    """`models` is how many the worker believes the stream to have."""
    transport, settings = context.transport, context.settings
    began, metadata = transport.now(), transport.metadata()
    formats = _formats(context, metadata)
    writer, loaded, learner = _claim(number, context, metadata, standby, in_memory is not None)
    if not loaded and in_memory:
        models = in_memory.start.models
    else:
        models = _stored_count(context, writer, loaded, models)
    wanted = _wanted_count(context, writer, models)
    if number == 0 and wanted is not None:
        resize(context, writer, models, wanted, may_be_stale=may_be_stale)
        return take_over(number, wanted, context, None, None, may_be_stale=may_be_stale)
    inputs = inputs_of(context, writer, models, may_be_stale=may_be_stale)
    start = begin(inputs, loaded, context.given, settings, in_memory and in_memory.start, learner)
    warm_up_models(start.learner)
    trainer = Trainer(start, context.topics, settings, formats, inputs.ends, began)
    if loaded:
        how, took = "took over" if learner else "restored", transport.now() - began
        _log.info(
            "%s %s, generation %d, in %.1f s", how, inputs.name, loaded.header.generation, took
        )
    return Task(
        inputs.name, context, trainer, Checkpointer(context, writer, trainer, loaded, in_memory)
    )


def _claim(
    number: int, context: Context, metadata: Metadata, standby: Standby | None, is_in_memory: bool
) -> tuple[CheckpointWriter, Loaded | None, Learner | None]:
    transport, topics = context.transport, context.topics
    is_same_topic = standby and standby.topic.id == metadata.ids[topics.checkpoints]
    followed = standby.hand_over() if standby and is_same_topic else None
    writer = CheckpointWriter(transport, topics, metadata, number, followed)
    if (count := writer.model_count) and number and (count.is_changing or number >= count.models):
        raise ModelCountError(count.models)
    if standby and writer.log is followed:
        standby.update()
        if standby.learner:
            return writer, standby.loaded, standby.learner
        return _claim(number, context, metadata, None, is_in_memory)
    name = model_name(number, topics)
    return (
        writer,
        load(name, writer.log.archive, context.settings, may_be_damaged=is_in_memory),
        None,
    )


def _stored_count(
    context: Context, writer: CheckpointWriter, loaded: Loaded | None, believed: int | None
) -> int:
    if loaded and loaded.header.models:
        return loaded.header.models
    if writer.model_count and not writer.model_count.is_changing:
        return writer.model_count.models
    if not loaded and writer.number and believed:
        return believed
    if writer.is_new_stream:
        models = context.settings.models or 1
        _check_count(context, writer.metadata, models)
    else:  # in format 2 each partition had a model
        models = writer.metadata.partitions[context.topics.features]
    # Whichever model is stored first, and whatever partitions are added, all must agree on it.
    if models > 1 and not writer.model_count:
        writer.write_model_count(ModelCount(models))
    return models


def _wanted_count(context: Context, writer: CheckpointWriter, stored: int) -> int | None:
    """If the number of models is to change, or a change was left unfinished."""
    given, count = context.settings.models, writer.model_count
    unfinished = count.models if count and count.is_changing else None
    if given is None or given == (unfinished or stored):
        return unfinished
    if not context.settings.change_settings:
        raise SettingsError(
            f"--models is {given}, but {context.topics.stream} has {unfinished or stored}. "
            "Leave it out to go on with those, or add --change-settings"
        )
    _check_count(context, writer.metadata, given)
    return given


def _check_count(context: Context, metadata: Metadata, models: int) -> None:
    features, labels = context.topics.features, context.topics.labels
    counts = metadata.partitions[features], metadata.partitions[labels]
    if models > min(counts) or (counts[0] != counts[1] and any(n % models for n in counts)):
        raise SettingsError(
            f"{features} has {counts[0]} partitions and {labels} has {counts[1]}, so with --models "
            f"{models} rows would not meet their labels. Leave it out, or copy the topics with "
            f"`latelearn route --partitions {models}`"
        )


def _formats(context: Context, metadata: Metadata) -> Formats:
    most_bytes = metadata.largest_value(context.topics.predictions)
    if context.registry is None or context.settings.predictions_format == "json":
        return Formats(context.registry, most_bytes=most_bytes)
    try:
        rewrite = context.registry.prediction_writer(context.topics.predictions)
    except RegistryAway as error:
        raise UnavailableError(str(error)) from None
    return Formats(context.registry, rewrite, most_bytes)
