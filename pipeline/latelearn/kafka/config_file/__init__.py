"""`--kafka-config`: a provider's properties file, read into settings that every client can share.

No message here shows a value from the file, since any of them may be a secret.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from latelearn.errors import SettingsError
from latelearn.kafka.config_file import java
from latelearn.kafka.config_file.syntax import read_properties

# librdkafka has two names for these. With one, it is plain which setting wins.
_ALIASES = {
    "metadata.broker.list": "bootstrap.servers",
    "sasl.mechanisms": "sasl.mechanism",
    "request.required.acks": "acks",
    "auto.commit.enable": "enable.auto.commit",
    "compression.codec": "compression.type",
    "queue.buffering.max.ms": "linger.ms",
    "message.send.max.retries": "retries",
    "max.in.flight": "max.in.flight.requests.per.connection",
    "fetch.message.max.bytes": "max.partition.fetch.bytes",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
} | java.RENAMED
_TRUE, _FALSE = ("true", "t", "1"), ("false", "f", "0")
# What the guarantees rest on: the values that agree with them, and what any other would do.
_FIXED: dict[str, tuple[tuple[str, ...], str]] = {
    "acks": (("all", "-1"), "a checkpoint could be lost with a broker"),
    "enable.idempotence": (_TRUE, "records could be repeated or reordered"),
    "transactional.id": ((), "each partition needs its own, to shut out a former worker"),
    "partitioner": (("murmur2_random",), "rows would not meet their labels"),
    "isolation.level": (("read_committed",), "aborted records would be learnt"),
    "enable.auto.commit": (_FALSE, "offsets would run ahead of the checkpoint"),
    "auto.offset.reset": (("earliest", "smallest", "beginning"), "records could be skipped"),
    "group.id": ((), "--stream names the group, and others in it would take partitions"),
    "group.instance.id": ((), "workers that share it would shut each other out"),
    "group.protocol": (("classic",), "a row and its label could go to different workers"),
    "partition.assignment.strategy": ((), "a row and its label could go to different workers"),
    "allow.auto.create.topics": (_FALSE, "a deleted topic could come back empty, unnoticed"),
    "topic.blacklist": ((), "a topic with a checkpoint could seem not to exist"),
}
# Harmless in a provider's file, but set for each client from flags or from the topics' limits.
_SET_BY_US = {
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
    "transaction.timeout.ms",
    "delivery.timeout.ms",
    "message.timeout.ms",
    "batch.size",
    "enable.partition.eof",
    "enable.auto.offset.store",
    "delivery.report.only.error",
}
_LEAST_MESSAGE_BYTES = 1000  # librdkafka's
_REGISTRY = re.compile(r"schema\.registry\.(.+)|((?:basic|bearer)\.auth\..+)")


@dataclass(frozen=True, repr=False)
class ConfigFile:
    client: dict[str, str] = field(default_factory=dict)  # by librdkafka's names
    registry: dict[str, str] = field(default_factory=dict)  # without their prefix
    unused: tuple[str, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls._sorted(read_properties(path))
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None

    @classmethod
    def _sorted(cls, lines: list[tuple[str, str]]) -> Self:
        properties, client, registry, unused = dict[str, str](), {}, {}, []
        for name, value in lines:
            known_as = _ALIASES.get(name, name)
            _check(name, known_as, value)
            if properties.get(known_as, value) != value:
                unused.append(f"{name} (all but the last)")
            properties[known_as] = value
        for name, value in java.translated(properties).items():
            if name in _SET_BY_US or java.has_no_counterpart(name):
                unused.append(name)
            elif match := _REGISTRY.fullmatch(name):
                registry[match[1] or match[2]] = value
            elif value and name not in _FIXED:
                client[name] = value
        return cls(client, registry, tuple(unused))


def _check(name: str, known_as: str, value: str) -> None:
    if known_as in _FIXED:
        agreeing, harm = _FIXED[known_as]
        if value.lower() not in agreeing:
            must = f"must be {agreeing[0]} or left out" if agreeing else "must be left out"
            raise SettingsError(f"{name} {must}: {harm}")
    is_size = value.isdecimal() and int(value) >= _LEAST_MESSAGE_BYTES
    if known_as == "message.max.bytes" and value and not is_size:
        raise SettingsError(f"{name} must be a number of bytes, from {_LEAST_MESSAGE_BYTES} up")
