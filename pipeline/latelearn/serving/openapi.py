"""The OpenAPI description that /openapi.json gives."""

from importlib.metadata import version
from typing import Annotated, Any

import msgspec

from latelearn.formats.predictions import Prediction
from latelearn.serving.settings import MAX_BODY_BYTES, MAX_REASONS, MAX_ROWS


class Row(msgspec.Struct):
    """A record of the features topic, in the shape that the workers were given."""


class Error(msgspec.Struct):
    """The cause for people, the cause for programs, and which record is bad, from 0."""

    error: str
    reason: str
    index: int | msgspec.UnsetType = msgspec.UNSET


_LIMIT = msgspec.Meta(max_length=MAX_ROWS)
(_ROWS, _PREDICTIONS, _ERROR), _SCHEMAS = msgspec.json.schema_components(
    [
        Row | Annotated[list[Row], _LIMIT],
        Prediction | Annotated[list[Prediction], _LIMIT],
        Error,
    ],
    ref_template="#/components/schemas/{name}",
)
_SCHEMAS["Row"]["examples"] = [{"id": "a17", "features": {"amount": 13.44, "merchant": "m17"}}]


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _parameter(name: str, description: str, **schema: Any) -> dict[str, Any]:
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _plain(summary: str, **responses: str) -> dict[str, Any]:
    by_code = {code[1:]: {"description": text} for code, text in responses.items()}
    return {"get": {"summary": summary, "responses": by_code}}


_ERRORS = {
    "400": "A record or a parameter is bad.",
    "401": "The token is missing or wrong.",
    "408": "The body did not arrive in time.",
    "413": f"Over {MAX_BODY_BYTES} bytes or {MAX_ROWS} records, or too much work for one request.",
    "500": "The model failed.",
    "503": "There is no model yet, or too many large bodies are in flight.",
}
_PREDICT = {
    "operationId": "predict",
    "summary": "Answer one row or a list of them, and record each for its label to find.",
    "security": [{}, {"token": []}],
    "parameters": [
        _parameter(
            "reasons",
            "Add this many of the features that moved the answer most.",
            type="integer",
            minimum=0,
            maximum=MAX_REASONS,
            default=0,
        ),
        _parameter("record", "False asks without recording.", type="boolean", default=True),
        _parameter("key", "The rows' Kafka key, if labels are not keyed by id.", type="string"),
    ],
    "requestBody": _json("The rows.", _ROWS) | {"required": True},
    "responses": {"200": _json("One for each row, in order.", _PREDICTIONS)}
    | {code: _json(meaning, _ERROR) for code, meaning in _ERRORS.items()},
}
DESCRIPTION = {
    "openapi": "3.1.0",
    "info": {"title": "latelearn serve", "version": version("latelearn")},
    "paths": {
        "/predict": {"post": _PREDICT},
        "/healthz": _plain("Liveness.", _200="It works.", _503="Restart it."),
        "/readyz": _plain("Readiness.", _200="It has the models.", _503="Why it has not."),
        "/metrics": _plain("Metrics.", _200="In Prometheus's text format."),
        "/openapi.json": _plain("This description.", _200="OpenAPI 3.1."),
    },
    "components": {
        "schemas": _SCHEMAS,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    },
}
