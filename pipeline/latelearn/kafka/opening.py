"""Decides where a partition begins, and refuses when going on would lose something."""

import logging
from collections.abc import Callable

import msgspec

from latelearn.core.errors import SettingsError, StateError
from latelearn.kafka.operation import Operation
from latelearn.kafka.partition import Start
from latelearn.kafka.stream import Topics
from latelearn.learner import Learner
from latelearn.state.checkpoint import Archive, Header, Journal, Loaded
from latelearn.state.choices import Choices
from latelearn.state.container import DamagedError

_log = logging.getLogger(__name__)
_AFRESH = "start afresh with another --checkpoints-topic"

OffsetRange = Callable[[str], tuple[int, int]]  # a topic's first offset and its end


def begin(
    name: str,
    archive: Archive,
    offset_range: OffsetRange,
    topics: Topics,
    choices: Choices,
    operation: Operation,
) -> tuple[Start, Loaded | None]:
    """`name` is what messages call the partition."""
    ranges = {topic: offset_range(topic) for topic in (topics.features, topics.labels)}
    if (loaded := _load(name, archive, operation)) is None:
        offsets = {topic: first for topic, (first, _) in ranges.items()}
        learner, shape = choices.new_learner(), choices.new_shape()
        return Start(
            learner=learner, shape=shape, offsets=offsets, journal=Journal(), dead_letters={}
        ), None
    header = loaded.header
    _check_settings(name, header, choices, operation)
    offsets = _offsets(name, header, ranges, operation)
    if choices.load:
        _log.info("%s has a checkpoint, so --load is not used", name)
    limits, shape = choices.overriding(header.learner.limits, header.shape)
    stored = msgspec.structs.replace(header.learner, limits=limits)
    learner = Learner.restored(
        stored, loaded.state, loaded.changes, allow_pickle=choices.allow_pickle
    )
    start = Start(
        learner=learner,
        shape=shape,
        offsets=offsets,
        journal=loaded.journal,
        dead_letters=header.dead_letters,
        fallbacks=header.fallbacks + bool(loaded.damage),
    )
    return start, loaded


def _load(name: str, archive: Archive, operation: Operation) -> Loaded | None:
    try:
        loaded = archive.load()
    except DamagedError as error:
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


def _check_settings(name: str, header: Header, choices: Choices, operation: Operation) -> None:
    if found := choices.model_contradictions(header.learner.predictor.spec):
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            f"Leave them out to go on with the stored model, or {_AFRESH}"
        )
    found = choices.other_contradictions(header.learner.limits, header.shape)
    if found and not operation.change_settings:
        raise SettingsError(
            f"the flags contradict the checkpoint of {name}: {'; '.join(found)}. "
            "Leave them out to keep the stored settings, or add --change-settings"
        )


def _offsets(
    name: str, header: Header, ranges: dict[str, tuple[int, int]], operation: Operation
) -> dict[str, int]:
    if list(header.offsets) != list(ranges):
        raise SettingsError(
            f"the checkpoint of {name} was made from {' and '.join(header.offsets)}: "
            f"name those with --features-topic and --labels-topic, or {_AFRESH}"
        )
    offsets = dict(header.offsets)
    for topic, (first, end) in ranges.items():
        if not first <= offsets[topic] <= end:
            problem = (
                f"{name} is at offset {offsets[topic]} of {topic}, "
                f"but records were deleted and it now runs from {first} to {end}"
            )
            if not operation.skip_lost_input:
                raise StateError(f"{problem}: add --skip-lost-input to keep the model and go on")
            _log.warning("%s: going on from %d", problem, first)
            offsets[topic] = first
    return offsets
