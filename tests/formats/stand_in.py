"""A registry's client that knows some schemas, for what needs no server or has none here."""

import json

from confluent_kafka.schema_registry import Schema, SchemaRegistryError

from latelearn.formats.registry import Registry

PREFIX = (1).to_bytes(5)


def registry_of(schemas):
    """`schemas` is the one with id 1, or a dict of those by subject, as contexts would have it."""

    def get_schema(id_, subject_name=None):
        schema = schemas if isinstance(schemas, Schema) else schemas.get(subject_name)
        if id_ != 1 or schema is None:
            raise SchemaRegistryError(404, 40403, "Schema not found")
        return schema

    registry = Registry({"url": "http://127.0.0.1"})
    registry._client.get_schema = get_schema
    return registry


def avro(schema):
    return Schema(json.dumps(schema), "AVRO")


def protobuf(text):
    return Schema(f'syntax = "proto3"; {text}', "PROTOBUF")
