"""The Avro schemas of the records that we write. Each holds what its JSON record does."""

from typing import Any

_LABEL = ["boolean", "long", "double", "string"]
_FEATURE = ["boolean", "double", "string", {"type": "array", "items": "string"}]


def _record(name: str, *fields: tuple[Any, ...]) -> dict[str, Any]:
    """Each field is a name, a type and perhaps a default."""
    listed = [dict(zip(("name", "type", "default"), field, strict=False)) for field in fields]
    return {"type": "record", "name": name, "namespace": "latelearn", "fields": listed}


ROW = _record(
    "Row",
    ("id", "string"),
    ("features", {"type": "map", "values": _FEATURE}),
    ("time", "double"),
    ("due", ["null", "double"], None),
    ("weight", ["null", "double"], None),
    ("baseline", ["null", "double", "string"], None),
)
LABEL = _record(
    "Label",
    ("id", "string"),
    ("label", [*_LABEL, "null"]),
    ("time", "double"),
    ("score", "boolean", True),
    ("correction", "boolean", False),
    ("unknown", "boolean", False),
)
_REASON = _record(
    "Reason", ("feature", "string"), ("value", ["null", *_FEATURE]), ("effect", "double")
)
PREDICTION = _record(
    "Prediction",
    ("id", "string"),
    ("prediction", ["null", *_LABEL]),
    ("probabilities", ["null", {"type": "map", "values": "double"}], None),
    ("interval", ["null", {"type": "array", "items": "double"}], None),
    ("model", "string"),
    ("version", ["null", "long"], None),
    ("reasons", ["null", {"type": "array", "items": _REASON}], None),
    ("explored", "boolean", False),
)
