"""A Quix Streams application. It runs in an environment of its own, which has no latelearn."""

import sys

from quixstreams import Application
from river_join import on_arrival, on_departure, on_label, on_row


def main(servers: str, features: str, labels: str, predictions: str, shape: str = "") -> None:
    answer, learn = (on_departure, on_arrival) if shape == "flights" else (on_row, on_label)
    app = Application(
        broker_address=servers,
        consumer_group=predictions,
        auto_offset_reset="earliest",
        auto_create_topics=False,
        loglevel="WARNING",
    )
    app.dataframe(app.topic(features)).apply(answer).to_topic(app.topic(predictions))
    app.dataframe(app.topic(labels)).update(learn)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
