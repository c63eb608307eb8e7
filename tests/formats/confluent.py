"""Schemas as a shop might have them, and records written by Confluent's own serializers."""

import json

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
    wrappers_pb2,
)


def avro_record(name, **fields):
    listed = [
        {"name": field, "type": kind} | ({"default": None} if isinstance(kind, list) else {})
        for field, kind in fields.items()
    ]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}


CUSTOMER = avro_record(
    "Customer",
    tier={"type": "enum", "name": "Tier", "symbols": ["BASIC", "GOLD"]},
    born={"type": "int", "logicalType": "date"},
)
ORDER_FIELDS = {
    "placed": {"type": "long", "logicalType": "timestamp-millis"},
    "amount": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    "coupon": ["null", "string", "long"],
    "tags": {"type": "array", "items": "string"},
    "customer": ["null", "shop.Customer"],
}


def avro_serializer(url, topic, schema, part="value", references=()):
    client, referred = SchemaRegistryClient({"url": url}), []
    for other in references:
        subject = f"{topic}-{other['name']}"
        client.register_schema(subject, Schema(json.dumps(other), "AVRO"))
        referred.append(SchemaReference(f"shop.{other['name']}", subject, 1))
    serializer = AvroSerializer(client, Schema(json.dumps(schema), "AVRO", referred))
    return lambda value: serializer(value, SerializationContext(topic, part))


def protobuf_serializer(url, topic, kind):
    serializer = ProtobufSerializer(kind, SchemaRegistryClient({"url": url}))
    return lambda message: serializer(message, SerializationContext(topic, "value"))


_CUSTOMER_FILE = """
name: "customer.proto" package: "shop" syntax: "proto3"
enum_type { name: "Tier" value { name: "BASIC" number: 0 } value { name: "GOLD" number: 1 } }
message_type {
  name: "Customer"
  field { name: "tier" number: 1 label: LABEL_OPTIONAL type: TYPE_ENUM type_name: ".shop.Tier" }
}
"""
_ORDER_FILE = """
name: "order.proto" package: "shop" syntax: "proto3"
dependency: ["customer.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
message_type { name: "First" }
message_type {
  name: "Order"
  field { name: "id" number: 1 label: LABEL_OPTIONAL type: TYPE_INT64 }
  field { name: "placed" number: 2 label: LABEL_OPTIONAL type: TYPE_MESSAGE
          type_name: ".google.protobuf.Timestamp" }
  field { name: "items" number: 3 label: LABEL_OPTIONAL type: TYPE_INT32 }
  field { name: "tags" number: 4 label: LABEL_REPEATED type: TYPE_STRING }
  field { name: "customer" number: 5 label: LABEL_OPTIONAL type: TYPE_MESSAGE
          type_name: ".shop.Customer" }
  field { name: "card" number: 6 label: LABEL_OPTIONAL type: TYPE_STRING oneof_index: 0 }
  field { name: "voucher" number: 7 label: LABEL_OPTIONAL type: TYPE_DOUBLE oneof_index: 0 }
  field { name: "tip" number: 8 label: LABEL_OPTIONAL type: TYPE_MESSAGE
          type_name: ".google.protobuf.DoubleValue" }
  oneof_decl { name: "paid_by" }
}
"""


def protobuf_order():
    """The class that protoc would make."""
    pool = descriptor_pool.DescriptorPool()
    for module in (timestamp_pb2, wrappers_pb2):
        pool.AddSerializedFile(module.DESCRIPTOR.serialized_pb)
    for text in (_CUSTOMER_FILE, _ORDER_FILE):
        file = text_format.Parse(text, descriptor_pb2.FileDescriptorProto())
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))
