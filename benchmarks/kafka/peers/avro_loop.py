"""Runs Confluent's Avro deserializer on each record, and nothing else. Prints the CPU it took."""

import sys
import time

from confluent_kafka import Consumer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext


def main(servers: str, features: str, labels: str, group: str, registry: str, rows: str) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
    )
    read = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    contexts = {topic: SerializationContext(topic, "value") for topic in (features, labels)}
    consumer.subscribe([features, labels])
    consumer.poll()
    left, began = 2 * int(rows) - 1, time.process_time()
    while left:
        for message in consumer.consume(2000, 0) or consumer.consume(1, 1):
            read(message.value(), contexts[message.topic()])
            left -= 1
    print(time.process_time() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
