"""Decides where a partition begins, and refuses when going on would lose something."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec

from latelearn.errors import SettingsError, StateError
from latelearn.kafka.offsets import OffsetRange, StaleLeaderError, checked_offset
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.worker.trainer import Start
from latelearn.storage.checkpoint import Archive, Header, Loaded
from latelearn.storage.container import DamagedError
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import check_trusted
from latelearn.storage.versions import History
from latelearn.training.learner import Learner

_log = logging.getLogger(__name__)
_AFRESH = "start afresh with another --checkpoints-topic"


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What the cluster says of a partition, besides its checkpoint."""

    name: str  # what messages call it
    ranges: dict[str, OffsetRange]  # by topic: features, then labels
    start_offsets: Callable[[], dict[str, int]]
    sign_of_loss: Callable[[], str | None] = lambda: None  # that it once had a checkpoint
    partitions: int = 1
    may_be_stale: bool = False  # False once the brokers have said the same for a while

    @property
    def topic_ids(self) -> dict[str, str]:
        return {topic: found.topic_id for topic, found in self.ranges.items()}


def begin(
    inputs: Inputs,
    archive: Archive,
    given: GivenSettings,
    settings: WorkerSettings,
    in_memory: Start | None = None,
) -> tuple[Start, Loaded | None]:
    """`in_memory` is what this worker held when it last lost the partition. What is stored wins."""
    name = inputs.name
    loaded = _load(name, archive, settings, may_be_damaged=in_memory is not None)
    if loaded is None and in_memory:
        offsets = _offsets(inputs, in_memory.offsets, in_memory.topic_ids, settings)
        _log.error("the checkpoint of %s has been deleted: writing it again from memory", name)
        return replace(in_memory, offsets=offsets, topic_ids=inputs.topic_ids), None
    if loaded is None:
        if sign := inputs.sign_of_loss():
            raise (StaleLeaderError if inputs.may_be_stale else StateError)(
                f"{name} has no checkpoint, but {sign}. If the model is lost, {_AFRESH}, "
                "and with --load if you have exported it"
            )
        return _afresh(inputs, given, inputs.start_offsets()), None
    header, fallbacks = loaded.header, loaded.header.fallbacks + bool(loaded.damage)
    if _is_blank(header):  # there is nothing to lose, so the flags may differ
        offsets = header.offsets
        if list(offsets) != list(inputs.ranges):
            offsets = inputs.start_offsets()
        start = _afresh(inputs, given, _offsets(inputs, offsets, header.topic_ids, settings))
        loaded.journal.must_restart = True
        return replace(start, journal=loaded.journal, fallbacks=fallbacks), loaded
    _check_settings(inputs, header, given, settings)
    offsets = _offsets(inputs, header.offsets, header.topic_ids, settings)
    if given.load:
        _log.info("%s has a checkpoint, so --load is not used", name)
    limits, shape = given.overriding(header.learner.limits, header.shape)
    predictor = given.deciding(header.learner.predictor)
    stored = msgspec.structs.replace(header.learner, limits=limits, predictor=predictor)
    learner = Learner.restored(
        stored, loaded.state, loaded.changes, allow_pickle=given.allow_pickle
    )
    start = Start(
        learner=learner,
        shape=shape,
        offsets=offsets,
        topic_ids=inputs.topic_ids,
        journal=loaded.journal,
        history=header.history,
        dead_letters=header.dead_letters,
        fallbacks=fallbacks,
    )
    return start, loaded


def _afresh(inputs: Inputs, given: GivenSettings, offsets: dict[str, int]) -> Start:
    return Start(
        learner=given.new_learner(inputs.partitions),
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


def _load(
    name: str, archive: Archive, settings: WorkerSettings, *, may_be_damaged: bool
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
    check_trusted(spec, given.spec.get("name"))
    found = given.other_contradictions(header.learner.limits, header.shape)
    if found and not settings.change_settings:
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            "Leave them out to keep the stored settings, or add --change-settings"
        )
    if list(header.offsets) != list(inputs.ranges):
        raise SettingsError(
            f"the checkpoint of {name} was made from {' and '.join(header.offsets)}: "
            f"name those with --features-topic and --labels-topic, or {_AFRESH}"
        )


def _offsets(
    inputs: Inputs, stored: dict[str, int], ids: dict[str, str], settings: WorkerSettings
) -> dict[str, int]:
    return {
        topic: checked_offset(
            f"{inputs.name} is at offset {stored[topic]} of {topic}",
            stored[topic],
            ids.get(topic, ""),
            found,
            may_be_stale=inputs.may_be_stale,
            may_skip=settings.skip_lost_input,
        )
        for topic, found in inputs.ranges.items()
    }
