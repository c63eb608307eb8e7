"""An ordinary Faust application, with an agent for each topic, on uvloop."""

import sys
import tempfile

import faust
import uvloop
from river_join import on_label, on_row


async def main(servers: str, features: str, labels: str, predictions: str) -> None:
    app = faust.App(
        predictions,
        broker=f"kafka://{servers}",
        key_serializer="raw",
        web_enabled=False,
        topic_disable_leader=True,
        topic_allow_declare=False,
        producer_linger=0.002,
        datadir=tempfile.gettempdir(),
    )
    answers = app.topic(predictions)

    @app.agent(app.topic(features))
    async def answer(rows):
        async for key, row in rows.items():
            await answers.send(key=key, value=on_row(row))

    @app.agent(app.topic(labels))
    async def learn(stream):
        async for label in stream:
            on_label(label)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
