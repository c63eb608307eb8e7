"""Kafka Connect's JSON envelope, and the types that Connect and Debezium mark by name."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from latelearn.errors import RecordError

_EPOCH = datetime.fromtimestamp(0, UTC)
_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium."


def is_envelope(value: Any) -> bool:
    """Whether it is `{"schema": ..., "payload": ...}`, as Connect's JSON converter writes."""
    if not isinstance(value, dict) or value.keys() != {"schema", "payload"}:
        return False
    return value["schema"] is None or (
        isinstance(value["schema"], dict) and "type" in value["schema"]
    )


def payload_of(envelope: dict[str, Any]) -> Any:
    """With the decimals, dates and times that the schema declares."""
    try:
        return _typed(envelope["payload"], envelope["schema"])
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise RecordError("wrong_shape", "the payload does not fit its Connect schema") from None


def _typed(value: Any, schema: Any) -> Any:
    if value is None or schema is None:
        return value
    if convert := _LOGICAL_TYPES.get(schema.get("name")):
        return convert(value, schema)
    match schema["type"]:
        case "struct":
            fields = {field["field"]: field for field in schema["fields"]}
            return {name: _typed(inner, fields.get(name)) for name, inner in value.items()}
        case "array":
            return [_typed(item, schema["items"]) for item in value]
        case "map":  # pairs, unless its keys are strings
            return {str(key): _typed(inner, schema["values"]) for key, inner in dict(value).items()}
    return value


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    """From a big-endian integer, as Java writes one."""
    if len(unscaled) > 100:
        raise OverflowError
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


def _decimal(value: Any, scale: Any) -> Any:
    is_base64 = isinstance(value, str)  # and not decimal.format=numeric
    return decimal_of(base64.b64decode(value, validate=True), int(scale)) if is_base64 else value


def _since_1970(unit: str, per_unit: int = 1) -> Callable[[Any, Any], datetime]:
    return lambda value, _: _EPOCH + timedelta(**{unit: value // per_unit})


_LOGICAL_TYPES: dict[str, Callable[[Any, Any], Any]] = {
    f"{_CONNECT}Decimal": lambda value, schema: _decimal(value, schema["parameters"]["scale"]),
    f"{_CONNECT}Date": _since_1970("days"),
    f"{_CONNECT}Timestamp": _since_1970("milliseconds"),
    f"{_DEBEZIUM}data.VariableScaleDecimal": lambda one, _: _decimal(one["value"], one["scale"]),
    f"{_DEBEZIUM}time.Date": _since_1970("days"),
    f"{_DEBEZIUM}time.Timestamp": _since_1970("milliseconds"),
    f"{_DEBEZIUM}time.MicroTimestamp": _since_1970("microseconds"),
    f"{_DEBEZIUM}time.NanoTimestamp": _since_1970("microseconds", 1000),
}
