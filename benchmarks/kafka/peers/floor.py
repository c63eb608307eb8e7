"""The floor: decode both records and write a constant prediction, with no join and no model."""

import sys

import msgspec
from confluent_kafka import Consumer, Producer


class Row(msgspec.Struct, gc=False):
    id: str
    features: dict[str, float]
    time: float = 0.0


class Label(msgspec.Struct, gc=False):
    id: str
    label: int
    time: float = 0.0


class Departure(msgspec.Struct, gc=False):
    leg: dict[str, str]
    aircraft: dict[str, str]
    route: dict[str, str]
    plan: dict[str, float | None]
    weather: dict[str, float | None]


class Prediction(msgspec.Struct, gc=False):
    id: str
    prediction: int
    probabilities: dict[str, float]
    model: str


def main(servers: str, features: str, labels: str, predictions: str, shape: str = "") -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": predictions,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
    )
    producer = Producer(
        {
            "bootstrap.servers": servers,
            "enable.idempotence": True,
            "linger.ms": 2,
            "delivery.report.only.error": True,
            "queue.buffering.max.messages": 0,
        }
    )
    read_row, read_label = msgspec.json.Decoder(Row).decode, msgspec.json.Decoder(Label).decode
    if shape == "flights":
        read_row, read_label = msgspec.json.Decoder(Departure).decode, msgspec.json.decode
    encode, constant = msgspec.json.Encoder().encode, {"0": 0.5, "1": 0.5}
    consumer.subscribe([features, labels])
    while True:
        for message in consumer.consume(2000, 0) or consumer.consume(1, 1):
            if message.topic() == features:
                row = read_row(message.value())
                answer = Prediction(row.leg["id"] if shape else row.id, 0, constant, "floor")
                producer.produce(predictions, encode(answer), message.key(), message.partition())
            else:
                read_label(message.value())


if __name__ == "__main__":
    main(*sys.argv[1:])
