"""The OpenAPI description that /openapi.json gives."""

from importlib.metadata import version
from typing import Any

from latelearn.serving.settings import MAX_BODY_BYTES, MAX_REASONS, MAX_ROWS


def _schema(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _one_or_list(name: str) -> dict[str, Any]:
    return {
        "oneOf": [_schema(name), {"type": "array", "items": _schema(name), "maxItems": MAX_ROWS}]
    }


def _parameter(name: str, description: str, **schema: Any) -> dict[str, Any]:
    return {"name": name, "in": "query", "description": description, "schema": schema}


def _plain(summary: str, **responses: str) -> dict[str, Any]:
    by_code = {code[1:]: {"description": text} for code, text in responses.items()}
    return {"get": {"summary": summary, "responses": by_code}}


_NUMBER, _TEXT = {"type": "number"}, {"type": "string"}
_SCHEMAS = {
    "Row": {
        "description": "A record of the features topic, in the shape that the workers were given.",
        "type": "object",
        "examples": [{"id": "a17", "features": {"amount": 13.44, "merchant": "m17"}}],
    },
    "Prediction": {
        "type": "object",
        "required": ["id", "prediction", "model", "version"],
        "properties": {
            "id": _TEXT,
            "prediction": {
                "description": "A class or a number. It is null until a label has been learnt.",
                "type": ["string", "number", "boolean", "null"],
            },
            "probabilities": {"type": "object", "additionalProperties": _NUMBER},
            "interval": {
                "description": "For regression, in place of probabilities: a 90% interval.",
                "type": ["array", "null"],
                "items": _NUMBER,
            },
            "model": _TEXT,
            "version": {"type": "integer"},
            "reasons": {"type": "array", "items": _schema("Reason")},
        },
    },
    "Reason": {
        "type": "object",
        "required": ["feature", "value", "effect"],
        "properties": {"feature": _TEXT, "value": {}, "effect": _NUMBER},
    },
    "Error": {
        "type": "object",
        "required": ["error", "reason"],
        "properties": {
            "error": {"description": "The cause, for people."} | _TEXT,
            "reason": {"description": "The cause, for programs."} | _TEXT,
            "index": {"description": "Which record is bad, from 0.", "type": "integer"},
        },
    },
}
_ERRORS = {
    "400": "A record or a parameter is bad.",
    "401": "The token is missing or wrong.",
    "408": "The body did not arrive in time.",
    "413": f"Over {MAX_BODY_BYTES} bytes or {MAX_ROWS} records, or too much work for one request.",
    "500": "The model failed.",
    "503": "There is no model yet.",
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
    "requestBody": _json("The rows.", _one_or_list("Row")) | {"required": True},
    "responses": {"200": _json("One for each row, in order.", _one_or_list("Prediction"))}
    | {code: _json(meaning, _schema("Error")) for code, meaning in _ERRORS.items()},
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
