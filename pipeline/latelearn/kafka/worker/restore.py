"""Decides where a model begins, and refuses when going on would lose something."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from latelearn.errors import SettingsError, StateError
from latelearn.kafka.checkpoints.writer import CheckpointWriter
from latelearn.kafka.inputs.offsets import (
    OffsetRange,
    StaleLeaderError,
    checked_offset,
    start_offsets,
)
from latelearn.kafka.settings import WorkerSettings, start_time
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Partition, UnavailableError
from latelearn.kafka.worker.context import Context
from latelearn.kafka.worker.trainer import Start
from latelearn.storage.checkpoint import Archive, Header, Loaded
from latelearn.storage.container import DamagedError
from latelearn.storage.given import GivenSettings
from latelearn.storage.versions import History
from latelearn.training.challenge import ChallengeHeader, failure
from latelearn.training.learner import Learner, LearnerHeader

_log = logging.getLogger(__name__)
_AFRESH = "start afresh with another --checkpoints-topic"


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What the cluster says of a model's partitions."""

    name: str  # what messages call the model
    number: int = 0
    models: int = 1
    topic_ids: dict[str, str]  # features, then labels
    ranges: dict[Partition, tuple[int, int]]
    start_offsets: Callable[[], dict[Partition, int]]
    sign_of_loss: Callable[[], str | None] = lambda: None  # that it once had a checkpoint
    may_be_stale: bool = False  # False once the brokers have said the same for a while

    @property
    def ends(self) -> dict[Partition, int]:
        return {where: end for where, (_, end) in self.ranges.items()}


def model_name(number: int, topics: Topics) -> str:
    return f"model {number} of {topics.stream}"


def inputs_of(
    context: Context, writer: CheckpointWriter, models: int, *, may_be_stale: bool
) -> Inputs:
    transport, topics, metadata, number = (
        context.transport,
        context.topics,
        writer.metadata,
        writer.number,
    )
    ids = {topic: metadata.ids[topic] for topic in (topics.features, topics.labels)}
    own = [(t, n) for t in ids for n in range(number, metadata.partitions[t], models)]
    ranges = transport.offset_ranges(own)

    def sign_of_loss() -> str | None:
        if writer.has_lost_records:
            return f"records were deleted from {topics.checkpoints}, which must be compacted"
        committed = transport.committed(topics.group, own).values()
        if any(one.note == topics.checkpoints for one in committed):
            return f"the offsets of the group {topics.group} show that it had one"
        return None

    return Inputs(
        name=model_name(number, topics),
        number=number,
        models=models,
        topic_ids=ids,
        ranges=ranges,
        start_offsets=lambda: start_offsets(
            transport, ranges, start_time(context.settings.start_from)
        ),
        sign_of_loss=sign_of_loss,
        may_be_stale=may_be_stale,
    )


def begin(
    inputs: Inputs,
    loaded: Loaded | None,
    given: GivenSettings,
    settings: WorkerSettings,
    in_memory: Start | None = None,
    learner: Learner | None = None,
) -> Start:
    """`in_memory` is what this worker held when it last lost the model. What is stored wins.

    `learner` is a standby's, which has `loaded` already.
    """
    name = inputs.name
    if loaded is None and in_memory:
        offsets = _offsets(inputs, in_memory.offsets, in_memory.topic_ids, settings)
        _log.error("the checkpoint of %s has been deleted: writing it again from memory", name)
        return replace(in_memory, offsets=offsets, topic_ids=inputs.topic_ids)
    if loaded is None:
        if sign := inputs.sign_of_loss():
            raise (StaleLeaderError if inputs.may_be_stale else StateError)(
                f"{name} has no checkpoint, but {sign}. If the model is lost, {_AFRESH}, "
                "and with --load if you have exported it"
            )
        return _afresh(inputs, given, inputs.start_offsets())
    header, fallbacks = loaded.header, loaded.header.fallbacks + bool(loaded.damage)
    offsets = header.by_partition(header.offsets, inputs.number)
    if _is_blank(header):  # there is nothing to lose, so the flags may differ
        if list(header.offsets) != list(inputs.topic_ids):
            offsets = inputs.start_offsets()
        start = _afresh(inputs, given, _offsets(inputs, offsets, header.topic_ids, settings))
        loaded.journal.must_restart = True
        return replace(start, journal=loaded.journal, fallbacks=fallbacks)
    _check_settings(inputs, header, given, settings)
    offsets = _offsets(inputs, offsets, header.topic_ids, settings)
    if given.load:
        _log.info("%s has a checkpoint, so --load is not used", name)
    watermarks = header.by_partition(header.watermarks, inputs.number)
    if in_memory:  # nothing that fails from here on is tried again
        in_memory.learner.close()
    learner = learner or Learner.restored(
        learner_header(header, given), loaded.state, loaded.changes, allow_pickle=given.allow_pickle
    )
    if header.learner.challenge.challenger and not learner.challenger:
        _log.error("%s has lost its challenger: %s", name, learner.report().challenge.ending)
    return Start(
        number=inputs.number,
        models=inputs.models,
        learner=learner,
        shape=given.overriding(header.learner.limits, header.shape)[1],
        offsets=offsets,
        watermarks={where: time for where, time in watermarks.items() if time is not None},
        topic_ids=inputs.topic_ids,
        journal=loaded.journal,
        history=header.history,
        dead_letters=header.dead_letters,
        fallbacks=fallbacks,
    )


def learner_header(header: Header, given: GivenSettings) -> LearnerHeader:
    """The stored one, with what the flags change."""
    limits, _ = given.overriding(header.learner.limits, header.shape)
    predictor, challenge = given.deciding(header.learner.predictor), header.learner.challenge
    if own := challenge.challenger:
        try:
            given.check_trusted(own.predictor.spec)
            own = msgspec.structs.replace(own, predictor=given.deciding(own.predictor))
            challenge = msgspec.structs.replace(challenge, challenger=own)
        except SettingsError as error:
            challenge = ChallengeHeader(None, challenge.failures + 1, failure(own.origin, error))
    changed = {"limits": limits, "predictor": predictor, "challenge": challenge}
    return msgspec.structs.replace(header.learner, **changed)


def _afresh(inputs: Inputs, given: GivenSettings, offsets: dict[Partition, int]) -> Start:
    return Start(
        number=inputs.number,
        models=inputs.models,
        learner=given.new_learner(),
        shape=given.new_shape(),
        offsets=offsets,
        topic_ids=inputs.topic_ids,
        history=History(loaded_from=given.load.name if given.load else None),
    )


def _is_blank(header: Header) -> bool:
    """Whether this is the first checkpoint of a new model, which is written before any record."""
    history, report = header.history, header.report
    has_seen = report["rows"] or report["labels_waiting"] or any(header.dead_letters.values())
    return bool(history.versions) and not (has_seen or history.loaded_from or history.outcomes)


def load(
    name: str, archive: Archive, settings: WorkerSettings, *, may_be_damaged: bool = False
) -> Loaded | None:
    try:
        loaded = archive.load()
    except DamagedError as error:
        if may_be_damaged:
            return None
        raise StateError(
            f"the checkpoint of {name} is damaged ({error}): {_AFRESH}, "
            "and with --load if you have exported the model"
        ) from None
    except StateError as error:
        raise StateError(f"the checkpoint of {name} cannot be read: {error}") from None
    if loaded and loaded.damage:
        problem = f"the newest checkpoint of {name} is damaged ({loaded.damage})"
        if settings.exactly_once:
            raise StateError(
                f"{problem}, and the one before would repeat predictions: "
                "to accept that, run once without --exactly-once"
            )
        _log.error("%s: falling back to generation %d", problem, loaded.header.generation)
    return loaded


def _check_settings(
    inputs: Inputs, header: Header, given: GivenSettings, settings: WorkerSettings
) -> None:
    name, spec = inputs.name, header.learner.predictor.spec
    found = given.model_contradictions(spec)
    if found and all(map(given.model_contradictions, header.history.former_specs)):
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            "Leave them out to go on with the stored model, change it with "
            f"`latelearn model replace`, or {_AFRESH}"
        )
    given.check_trusted(spec)
    found = given.other_contradictions(header.learner.limits, header.shape)
    if found and not settings.change_settings:
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            "Leave them out to keep the stored settings, or add --change-settings"
        )
    if list(header.offsets) != list(inputs.topic_ids):
        raise SettingsError(
            f"the checkpoint of {name} was made from {' and '.join(header.offsets)}: "
            f"name those with --features-topic and --labels-topic, or {_AFRESH}"
        )


def _offsets(
    inputs: Inputs, stored: dict[Partition, int], ids: dict[str, str], settings: WorkerSettings
) -> dict[Partition, int]:
    """A partition that has been added since is read whole."""
    offsets = {
        (topic, number): checked_offset(
            inputs.name,
            (topic, number),
            stored.get((topic, number), 0),
            ids.get(topic, ""),
            OffsetRange(*found, inputs.topic_ids[topic]),
            may_be_stale=inputs.may_be_stale,
            may_skip=settings.skip_lost_input,
        )
        for (topic, number), found in inputs.ranges.items()
    }
    for topic, number in stored.keys() - offsets.keys():
        # Only a topic that is created again can shrink. Else the broker's answer is out of date.
        is_same_topic = ids.get(topic) and ids[topic] == inputs.topic_ids[topic]
        if is_same_topic or not settings.skip_lost_input:
            raise UnavailableError(f"{topic} no longer seems to have a partition {number}")
    return offsets
