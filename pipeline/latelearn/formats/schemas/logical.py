"""The decimals, dates and times that Avro, Kafka Connect and Debezium write as plain values.

A timestamp or a date becomes a datetime. A time of day or a duration becomes seconds.
"""

import base64
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

Conversion = Callable[[Any, Mapping[str, Any]], Any]  # of a value, with its type's parameters

_EPOCH = datetime.fromtimestamp(0, UTC)
_FOR_EVER = 9.22e18  # near the largest long, which stands for it in any unit
_LONGEST_DECIMAL = 100  # bytes
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."


def decimal_of(unscaled: Any, scale: Any) -> Any:
    """From a big-endian integer, as Java writes one, which JSON holds in base64."""
    if isinstance(unscaled, str):
        unscaled = base64.b64decode(unscaled, validate=True)
    if not isinstance(unscaled, bytes):  # with decimal.format=numeric
        return unscaled
    if len(unscaled) > _LONGEST_DECIMAL:
        raise OverflowError("a decimal is too long")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-int(scale)}")


def moment_of(microseconds: int) -> datetime:
    """One beyond the calendar is its first or last day, as databases write "always" and "never"."""
    try:
        return _EPOCH + timedelta(0, 0, microseconds)
    except OverflowError:
        return (datetime.max if microseconds > 0 else datetime.min).replace(tzinfo=UTC)


def _since_1970(nanoseconds: int) -> Conversion:
    def convert(value: int, _: object) -> datetime:
        return moment_of(value if abs(value) > _FOR_EVER else value * nanoseconds // 1000)

    return convert


def _seconds(per_second: int) -> Conversion:
    return lambda value, _: value / per_second


def _named(conversion: Conversion, *names: str) -> dict[str, Conversion]:
    return dict.fromkeys(names, conversion)


# By Avro's `logicalType`, or the name of a Connect schema.
CONVERSIONS: dict[str, Conversion] = {
    **_named(lambda v, own: decimal_of(v, own.get("scale", 0)), "decimal", f"{_CONNECT}Decimal"),
    f"{_DEBEZIUM}data.VariableScaleDecimal": lambda v, _: decimal_of(v["value"], v["scale"]),
    **_named(_since_1970(86_400 * 10**9), "date", f"{_CONNECT}Date", f"{_DEBEZIUM}time.Date"),
    **_named(_since_1970(10**6), "timestamp-millis", "local-timestamp-millis"),
    **_named(_since_1970(10**6), f"{_CONNECT}Timestamp", f"{_DEBEZIUM}time.Timestamp"),
    **_named(_since_1970(10**3), "timestamp-micros", "local-timestamp-micros"),
    **_named(_since_1970(1), "timestamp-nanos", "local-timestamp-nanos"),
    f"{_DEBEZIUM}time.MicroTimestamp": _since_1970(10**3),
    f"{_DEBEZIUM}time.NanoTimestamp": _since_1970(1),
    **_named(_seconds(10**3), "time-millis", f"{_CONNECT}Time", f"{_DEBEZIUM}time.Time"),
    **_named(_seconds(10**6), "time-micros", f"{_DEBEZIUM}time.MicroTime"),
    **_named(_seconds(10**9), f"{_DEBEZIUM}time.NanoTime", f"{_DEBEZIUM}time.NanoDuration"),
    f"{_DEBEZIUM}time.MicroDuration": _seconds(10**6),
    "uuid": lambda value, _: UUID(bytes=value),  # of 16 bytes; a string needs no conversion
}
