"""A burst of payments through real servers, which no checkpoint tells of."""

import json
import time

from latelearn import load
from latelearn.kafka.topics import ensure_topics
from tests.entities.test_in_the_learner import burst, bursts
from tests.integration.harness import WorkerProcess, latelearn, read_json, write
from tests.integration.serving import ServeProcess


def now(card):
    """With no times, as callers send them."""
    return [{"id": each["id"], "features": each["features"]} for each in burst(card)]


def test_the_sixth_payment_of_a_burst_gets_the_topics_probability(broker, topics, tmp_path):
    rows, labels = bursts(4000, start=time.time() - 1e6)
    lines = (
        json.dumps(row["features"] | {"time": row["time"], "label": label["label"]})
        for row, label in zip(rows, labels, strict=True)
    )
    (history := tmp_path / "history.jsonl").write_text("\n".join(lines))
    model = tmp_path / "model"
    latelearn("evaluate", history, "--time=time", "--model=panel", "--entity=card", "--save", model)
    ensure_topics(broker, topics, 3)
    with (
        WorkerProcess(
            broker, topics, tmp_path, "--load", model, "--checkpoint-interval", 600
        ) as worker,
        ServeProcess(broker, topics, tmp_path) as first,
        ServeProcess(broker, topics, tmp_path) as second,
    ):
        for server in (servers := (first, second)):
            server.wait_until_ready()
        sixth = {"one server": [first.predict(each) for each in now(1)][-1]}
        for n, each in enumerate(now(2)):
            sixth["two servers"] = servers[n % 2].predict(each)
            time.sleep(1)
        write(broker, topics.features, [(each["id"], each) for each in now(3)])
        write(broker, topics.features, [(each["id"], each) for each in now(4)[:5]])
        time.sleep(1)
        sixth["a producer and a server"] = second.predict(now(4)[5])
        worker.wait_for_total("latelearn_predictions_total", 24)
        outcomes = {
            s.labels["outcome"]: s.value for s in worker.samples("latelearn_served_answers_total")
        }
        assert (outcomes["used"], outcomes["other_values"]) == (13, 0)
        worker.stop()
        exported = tmp_path / "exported"
        latelearn("model", "export", exported, connection=broker, topics=topics)
    by_topic = max(
        a["probabilities"]["1"] for a in read_json(broker, topics.predictions) if a["id"][0] == "3"
    )
    print(by_topic, {way: answer["probabilities"]["1"] for way, answer in sixth.items()})
    assert by_topic > 0.5
    for way, answer in sixth.items():
        assert answer["probabilities"]["1"] >= 0.7 * by_topic, way
    assert load(exported).predict_proba_one(now(4)[0]["features"])[1] > 0.5
