"""What librdkafka's errors mean."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from latelearn.errors import BrokerError
from latelearn.kafka.transport import FencedError, RefusedError, UnavailableError

_LASTING = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_RECORD,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.POLICY_VIOLATION,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE,
    KafkaError._INVALID_ARG,
}
_FENCED = {KafkaError._FENCED, KafkaError.PRODUCER_FENCED}


def describe(error: KafkaException) -> str:
    cause = error.args[0]
    return str(cause.str() if isinstance(cause, KafkaError) else cause)


def failure(cause: KafkaError, what: str) -> BrokerError:
    """`what` says what could not be done."""
    if cause.code() in _LASTING:
        return RefusedError(f"{what}: {cause.str()}")
    return (FencedError if cause.code() in _FENCED else UnavailableError)(f"{what}: {cause.str()}")


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(error.args[0], what) from None
