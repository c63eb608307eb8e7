"""Membership of the workers' consumer group, which only places the models.

Whoever is given partition n of the features topic owns model n, if there is such a model. This
consumer fetches nothing, since the checkpoint says where to read.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from latelearn.errors import SettingsError
from latelearn.kafka.clients.config import consumer_config
from latelearn.kafka.clients.errors import failure
from latelearn.kafka.connection import Connection
from latelearn.kafka.stream import Topics
from latelearn.kafka.transport import Member, Partition, RefusedError

_log = logging.getLogger(__name__)


class Group:
    def __init__(self, connection: Connection, topics: Topics, session_seconds: float) -> None:
        self._topics, self._session_seconds = topics, session_seconds
        session_ms = int(session_seconds * 1000)
        self._consumer = Consumer(
            consumer_config(connection, topics.group)
            | {
                # Members take turns in the order of their ids, so the models go to different
                # workers, and to the oldest: one that joins takes none from a worker that has one.
                "partition.assignment.strategy": "roundrobin,range",
                "client.id": f"latelearn-{time.time_ns()}",
                "session.timeout.ms": session_ms,
                "heartbeat.interval.ms": min(500, session_ms // 4),
                "max.poll.interval.ms": 300_000,
            }
        )
        self._member: Member | None = None
        self._consumer.subscribe([topics.features], on_assign=self._assign, on_revoke=self._revoke)

    def poll(self, member: Member) -> None:
        self._member = member
        if (event := self._consumer.poll(0)) is not None and (error := event.error()):
            self._judge(error)

    def commit(self, offsets: Mapping[Partition, int], note: str) -> None:
        ends = [TopicPartition(*where, offset, note) for where, offset in offsets.items()]
        with suppress(KafkaException):
            self._consumer.commit(offsets=ends, asynchronous=True)

    def close(self) -> None:
        self._member = None
        self._consumer.close()

    def _assign(self, consumer: Any, assigned: list[TopicPartition]) -> None:
        consumer.assign([])
        if self._member:
            self._member.assign({one.partition for one in assigned})

    def _revoke(self, *_: object) -> None:
        if self._member:
            self._member.revoke()

    def _judge(self, error: KafkaError) -> None:
        group = self._topics.group
        if error.code() == KafkaError.INVALID_SESSION_TIMEOUT:
            raise SettingsError(
                f"the broker refuses --session-timeout {self._session_seconds:g}: it must be "
                "between its group.min.session.timeout.ms (usually 6 s) and its maximum"
            )
        found = failure(error, f"cannot join the group {group}")
        if isinstance(found, RefusedError) or error.fatal():
            raise found
        _log.warning("%s: trying again", found)
