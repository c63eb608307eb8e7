"""Decides where a partition begins, and refuses when going on would lose something."""

import logging
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import msgspec

from latelearn.errors import SettingsError, StateError
from latelearn.kafka.operation import Operation
from latelearn.kafka.partition import Start
from latelearn.kafka.transport import Place, UnavailableError
from latelearn.storage.checkpoint import Archive, Header, Loaded
from latelearn.storage.choices import Choices
from latelearn.storage.container import DamagedError
from latelearn.storage.model_file import check_trusted
from latelearn.storage.versions import History
from latelearn.training.learner import Learner

_log = logging.getLogger(__name__)
# Attempts that must agree. They last longer than a former leader takes to learn of its successor.
DOUBTS = 9
_AFRESH = "start afresh with another --checkpoints-topic"


class DoubtError(UnavailableError):
    """Something seems to be lost, but the broker that says so may be out of date."""


class Extent(NamedTuple):
    """Of one partition of an input."""

    first: int
    end: int
    topic_id: str = ""


class _Timed(Protocol):
    def offsets_at(self, places: Collection[Place], time: float) -> dict[Place, int]: ...


def start_offsets(
    cluster: _Timed, ranges: dict[Place, tuple[int, int]], time: float
) -> dict[Place, int]:
    """Where `--start-from` is in each of these."""
    found = cluster.offsets_at(ranges, time) if math.isfinite(time) else {}
    return {
        place: first if time == -math.inf else found.get(place, end)
        for place, (first, end) in ranges.items()
    }


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What the cluster says of a partition, besides its checkpoint."""

    name: str  # what messages call it
    inputs: dict[str, Extent]  # by topic: features, then labels
    start_offsets: Callable[[], dict[str, int]]
    sign_of_loss: Callable[[], str | None] = lambda: None  # that it once had a checkpoint
    partitions: int = 1
    may_be_stale: bool = False  # False once the brokers have said the same for a while

    @property
    def topic_ids(self) -> dict[str, str]:
        return {topic: extent.topic_id for topic, extent in self.inputs.items()}


def begin(
    situation: Situation,
    archive: Archive,
    choices: Choices,
    operation: Operation,
    in_memory: Start | None = None,
) -> tuple[Start, Loaded | None]:
    """`in_memory` is what this worker held when it last lost the partition. What is stored wins."""
    name = situation.name
    loaded = _load(name, archive, operation, may_be_damaged=in_memory is not None)
    if loaded is None and in_memory:
        offsets = _offsets(situation, in_memory.offsets, in_memory.topic_ids, operation)
        _log.error("the checkpoint of %s has been deleted: writing it again from memory", name)
        return replace(in_memory, offsets=offsets, topic_ids=situation.topic_ids), None
    if loaded is None:
        if sign := situation.sign_of_loss():
            raise (DoubtError if situation.may_be_stale else StateError)(
                f"{name} has no checkpoint, but {sign}. If the model is lost, {_AFRESH}, "
                "and with --load if you have exported it"
            )
        return _afresh(situation, choices, situation.start_offsets()), None
    header, fallbacks = loaded.header, loaded.header.fallbacks + bool(loaded.damage)
    if _is_blank(header):  # there is nothing to lose, so the flags may differ
        offsets = header.offsets
        if list(offsets) != list(situation.inputs):
            offsets = situation.start_offsets()
        start = _afresh(
            situation, choices, _offsets(situation, offsets, header.topic_ids, operation)
        )
        loaded.journal.must_restart = True
        return replace(start, journal=loaded.journal, fallbacks=fallbacks), loaded
    _check_settings(situation, header, choices, operation)
    offsets = _offsets(situation, header.offsets, header.topic_ids, operation)
    if choices.load:
        _log.info("%s has a checkpoint, so --load is not used", name)
    limits, shape = choices.overriding(header.learner.limits, header.shape)
    predictor = choices.deciding(header.learner.predictor)
    stored = msgspec.structs.replace(header.learner, limits=limits, predictor=predictor)
    learner = Learner.restored(
        stored, loaded.state, loaded.changes, allow_pickle=choices.allow_pickle
    )
    start = Start(
        learner=learner,
        shape=shape,
        offsets=offsets,
        topic_ids=situation.topic_ids,
        journal=loaded.journal,
        history=header.history,
        dead_letters=header.dead_letters,
        fallbacks=fallbacks,
    )
    return start, loaded


def _afresh(situation: Situation, choices: Choices, offsets: dict[str, int]) -> Start:
    return Start(
        learner=choices.new_learner(situation.partitions),
        shape=choices.new_shape(),
        offsets=offsets,
        topic_ids=situation.topic_ids,
        history=History(loaded_from=choices.load.name if choices.load else None),
    )


def _is_blank(header: Header) -> bool:
    """Whether this is the first checkpoint of a new model, which is written before any record."""
    history, report = header.history, header.report
    has_seen = report["rows"] or report["labels_waiting"] or any(header.dead_letters.values())
    return bool(history.versions) and not (has_seen or history.loaded_from or history.outcomes)


def _load(
    name: str, archive: Archive, operation: Operation, *, may_be_damaged: bool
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
        if operation.exactly_once:
            raise StateError(
                f"{problem}, and the one before would repeat predictions: "
                "to accept that, run once without --exactly-once"
            )
        _log.error("%s: falling back to generation %d", problem, loaded.header.generation)
    return loaded


def _check_settings(
    situation: Situation, header: Header, choices: Choices, operation: Operation
) -> None:
    name, spec = situation.name, header.learner.predictor.spec
    found = choices.model_contradictions(spec)
    if found and all(map(choices.model_contradictions, header.history.former_specs)):
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            "Leave them out to go on with the stored model, change it with "
            f"`latelearn model replace`, or {_AFRESH}"
        )
    check_trusted(spec, choices.spec.get("name"))
    found = choices.other_contradictions(header.learner.limits, header.shape)
    if found and not operation.change_settings:
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            "Leave them out to keep the stored settings, or add --change-settings"
        )
    if list(header.offsets) != list(situation.inputs):
        raise SettingsError(
            f"the checkpoint of {name} was made from {' and '.join(header.offsets)}: "
            f"name those with --features-topic and --labels-topic, or {_AFRESH}"
        )


def _offsets(
    situation: Situation, stored: dict[str, int], ids: dict[str, str], operation: Operation
) -> dict[str, int]:
    return {
        topic: checked_offset(
            f"{situation.name} is at offset {stored[topic]} of {topic}",
            stored[topic],
            ids.get(topic, ""),
            extent,
            may_be_stale=situation.may_be_stale,
            may_skip=operation.skip_lost_input,
        )
        for topic, extent in situation.inputs.items()
    }


def checked_offset(
    where: str, offset: int, topic_id: str, extent: Extent, *, may_be_stale: bool, may_skip: bool
) -> int:
    """The offset from which to go on, if the input is still the one that was being read."""
    first, end, current_id = extent
    if topic_id and current_id and topic_id != current_id:
        problem = f"{where}, but that topic has been deleted and created again"
    elif first <= offset <= end:
        return offset
    else:
        problem = f"{where}, but records were deleted and it now runs from {first} to {end}"
        if offset > end and may_be_stale:  # a former leader's end is too low; its first never high
            raise DoubtError(f"{where}, but a broker says that it ends at {end}")
    if not may_skip:
        raise StateError(f"{problem}: add --skip-lost-input to go on from what is left")
    _log.warning("%s: going on from %d", problem, first)
    return first
