"""Kafka Connect's JSON envelope."""

from typing import Any

from latelearn.errors import RecordError
from latelearn.formats.schemas.logical import CONVERSIONS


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
    if "." in (kind := schema.get("name") or "") and kind in CONVERSIONS:  # the rest are Avro's
        return CONVERSIONS[kind](value, schema.get("parameters") or {})
    match schema["type"]:
        case "struct":
            fields = {field["field"]: field for field in schema["fields"]}
            return {name: _typed(inner, fields.get(name)) for name, inner in value.items()}
        case "array":
            return [_typed(item, schema["items"]) for item in value]
        case "map":  # pairs, unless its keys are strings
            return {str(key): _typed(inner, schema["values"]) for key, inner in dict(value).items()}
    return value
