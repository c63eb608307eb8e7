"""Asks a stream's workers to change their models, and waits until they have."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import Literal, NamedTuple

import msgspec

from latelearn.errors import SettingsError, StateError
from latelearn.kafka.checkpoints.reader import CheckpointReader, require_checkpoints
from latelearn.kafka.checkpoints.version_records import (
    ChangeRequest,
    Kind,
    part_bytes,
    request_entries,
    split,
    version_keys,
)
from latelearn.kafka.clients.admin import persistently
from latelearn.kafka.clients.config import producer_config
from latelearn.kafka.clients.sender import Sender
from latelearn.kafka.connection import Connection
from latelearn.kafka.settings import parse_time
from latelearn.kafka.stream import Topics
from latelearn.kafka.topics import metadata_of
from latelearn.kafka.transport import UnavailableError
from latelearn.metrics.challenge import ChallengeReport, Comparison
from latelearn.metrics.scores.paired import pooled
from latelearn.storage.checkpoint import Loaded
from latelearn.storage.model_file import ModelFile, parse_model
from latelearn.storage.versions import History, Version


class Result(NamedTuple):
    """For one model. With neither field, no worker has taken the request yet."""

    version: int | None = None
    refusal: str | None = None


def latest_checkpoints(connection: Connection, topics: Topics) -> dict[int, Loaded]:
    with _reading(connection, topics) as reader:
        return dict(sorted(reader.latest.items()))


def histories(connection: Connection, topics: Topics) -> dict[int, History]:
    latest = latest_checkpoints(connection, topics)
    return {number: loaded.header.history for number, loaded in latest.items()}


def roll_back(
    connection: Connection, topics: Topics, to: str | None, wait: float
) -> dict[int, Result]:
    chosen = choose(histories(connection, topics), to)
    keys = {n: version_keys(n, version.number, version.parts) for n, version in chosen.items()}
    parts: dict[bytes, bytes | None] = {key: None for own in keys.values() for key in own}

    def keep(key: bytes, value: bytes | None) -> None:
        if key in parts:
            parts[key] = value

    def model(number: int) -> tuple[bytes, str]:
        data, name = b"".join(parts[key] or b"" for key in keys[number]), chosen[number].number
        try:
            parse_model(data)
        except StateError as error:
            raise StateError(f"version {name} of model {number} is lost: {error}") from None
        return data, f"version {name}"

    with closing(CheckpointReader(connection, topics, on_other=keep)) as reader:
        reader.catch_up()
        return _change(connection, topics, reader, "rollback", {n: model(n) for n in chosen}, wait)


def send_model(
    connection: Connection,
    topics: Topics,
    kind: Literal["replace", "challenge"],
    model: ModelFile,
    source: str,
    wait: float,
) -> dict[int, Result]:
    data = model._replace(waiting={}).to_bytes()  # the stream keeps its own waiting rows
    with _reading(connection, topics) as reader:
        models = dict.fromkeys(reader.latest, (data, source))
        return _change(connection, topics, reader, kind, models, wait)


def conclude(
    connection: Connection, topics: Topics, kind: Literal["promote", "end"], wait: float
) -> dict[int, Result]:
    """Only the challenger that is there now is promoted, and only if every model has it."""
    with _reading(connection, topics) as reader:
        id_, source = "any", ""
        if kind == "promote":
            found = comparison_in(reader.latest)
            id_, source = found.id, found.source
        models = dict.fromkeys(reader.latest, (b"", source))
        return _change(connection, topics, reader, kind, models, wait, id_)


def comparison_in(checkpoints: Mapping[int, Loaded]) -> Comparison:
    """Over all the stream's models."""
    found = []
    for number, loaded in sorted(checkpoints.items()):
        report = msgspec.convert(loaded.header.report.get("challenge", {}), ChallengeReport)
        if report.comparison is None:
            hint = report.ending or "`latelearn model challenge FILE` starts one"
            raise StateError(f"model {number} has no challenger: {hint}")
        found.append(report.comparison)
    if len({each.id for each in found}) > 1:
        raise StateError("not all models have taken the latest challenger: do their workers run?")
    return msgspec.structs.replace(found[0], scores=pooled([each.scores for each in found]))


def choose(histories: Mapping[int, History], to: str | None) -> dict[int, Version]:
    """The version of each model that `--to` means. Without it, that before the latest change."""
    if to is None:
        found = {n: history.before_last_change() for n, history in histories.items()}
        if None in found.values():
            raise SettingsError("there is no change to undo: give --to a version or a time")
    elif to.isdecimal():
        if not any(v.number == int(to) for history in histories.values() for v in history.versions):
            raise SettingsError(f"there is no version {to}: `latelearn model versions` lists them")
        found = {n: history.at_number(int(to)) for n, history in histories.items()}
    elif (moment := parse_time(to)) is not None:
        found = {n: history.at_time(moment) for n, history in histories.items()}
    else:
        raise SettingsError(
            f"--to must be a version or a time such as 2026-03-01T12:00Z, not {to!r}"
        )
    if lacking := [number for number, version in found.items() if version is None]:
        raise SettingsError(
            f"model {min(lacking)} has no version as old as {to}: "
            "`latelearn model versions` lists them"
        )
    return {number: version for number, version in found.items() if version}


@contextmanager
def _reading(connection: Connection, topics: Topics) -> Iterator[CheckpointReader]:
    """It has caught up."""
    require_checkpoints(connection, topics)
    with closing(CheckpointReader(connection, topics)) as reader:
        if not reader.catch_up():
            raise StateError(f"{topics.checkpoints} has no checkpoint: start a worker first")
        yield reader


def _change(
    connection: Connection,
    topics: Topics,
    reader: CheckpointReader,
    kind: Kind,
    models: Mapping[int, tuple[bytes, str]],
    wait: float,
    challenge: str | None = None,
) -> dict[int, Result]:
    topic, id_ = topics.checkpoints, uuid.uuid4().hex
    metadata = persistently(lambda: metadata_of(connection, [topic]))
    newest = max(loaded.header.history.current for loaded in reader.latest.values())
    number = max(int(time.time()), newest + 1)
    sender = Sender(producer_config(connection) | metadata.batch_config)
    entries = {
        model: request_entries(
            model,
            ChangeRequest(id=id_, kind=kind, source=source, number=number, challenge=challenge),
            split(data, part_bytes(metadata, topic)),
        )
        for model, (data, source) in models.items()
    }
    # No model acts before its last record, so those go together, when all else has arrived.
    for part in slice(-1), slice(-1, None):
        for model, own in entries.items():
            for key, value in own[part]:
                sender.send(topic, [key], [value], reader.partitions[model])
        sender.flush()
    return _results(reader, id_, sorted(models), wait)


def _results(
    reader: CheckpointReader, id_: str, numbers: list[int], wait: float
) -> dict[int, Result]:
    results, deadline = dict.fromkeys(numbers, Result()), time.monotonic() + wait
    while Result() in results.values() and time.monotonic() < deadline:
        with suppress(UnavailableError):
            for number, loaded in reader.poll(0.1).items():
                for outcome in loaded.header.history.outcomes:
                    if outcome.request == id_:
                        results[number] = Result(outcome.version, outcome.refusal)
    return results
