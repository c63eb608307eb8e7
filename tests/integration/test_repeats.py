"""On real Kafka, records that come again, and history that a model has read, change nothing."""

import numpy as np
import pandas as pd
import pytest
from confluent_kafka.admin import NewTopic

from latelearn import backtest
from latelearn.kafka.checkpoints.reader import latest_checkpoint
from latelearn.kafka.settings import WorkerSettings
from latelearn.kafka.worker.app import run_worker
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import write_model
from tests.integration.harness import create, offset_ranges, read_json, write
from tests.integration.serving import ServeProcess
from tests.streams import assert_same_state

DAY = 86_400.0
ENTITY = {"entity": ("card",)}


def payments(size, seed=0):
    """Over 60 days. Some cards are riskier than others, and labels take up to 8 days."""
    rng = np.random.default_rng(seed)
    time = 1.7e9 + np.sort(rng.integers(60 * DAY, size=size))
    card, x = rng.integers(60, size=size), rng.normal(size=size).round(3)
    odds = np.exp(1.5 * x + rng.normal(size=60)[card] - 1.5)
    label = (rng.random(size) < odds / (1 + odds)).astype(int)
    frame = pd.DataFrame({"time": time, "card": [f"c{n}" for n in card], "x": x, "label": label})
    return frame.assign(
        id=[f"p{i}" for i in range(size)], label_time=time + rng.integers(8 * DAY, size=size)
    )


def rows_of(frame):
    return [
        (row.card, {"id": row.id, "time": row.time, "features": {"card": row.card, "x": row.x}})
        for row in frame.itertuples()
    ]


def labels_of(frame):
    return [
        (row.id, {"id": row.id, "time": row.label_time, "label": row.label})
        for row in frame.sort_values("label_time", kind="stable").itertuples()
    ]


def with_repeats(records, rng):
    """A record may be followed by itself, by any earlier one, or by a whole snapshot."""
    sent = []
    for i, record in enumerate(records):
        sent += [record] * (1 + (rng.random() < 0.1))
        sent += [records[k] for k in rng.integers(i + 1, size=rng.poisson(0.3))]
        sent += records[:i] if i == len(records) // 2 else []
    return sent


def new_stream(broker, topics, name):
    own = type(topics)(stream=f"{topics.stream}-{name}")
    create(broker, NewTopic(own.features, 3, 1), NewTopic(own.labels, 2, 1))
    return own


def work(broker, topics, **given):
    """Runs a worker until it has applied all that the topics hold. Returns its checkpoint."""
    ends = {
        topic: sum(end for _, end in offset_ranges(broker, topic).values())
        for topic in (topics.features, topics.labels)
    }

    def is_finished(worker):
        trainer = worker.tasks[0].trainer if worker.tasks else None
        return trainer and trainer.offsets() == ends and not trainer.learner.join.has_deferred

    run_worker(broker, topics, GivenSettings(**given), WorkerSettings(metrics_port=0), is_finished)
    return latest_checkpoint(broker, topics, 0, with_entities=True)


def assert_same_outcome(once, again):
    models = [each.model(with_entities=True) for each in (once, again)]
    assert_same_state(*(model.arrays for model in models))
    assert_same_state(*(model.entities for model in models))
    first, second = once.header.report, again.header.report
    for name in "overall", "recent", "labels", "signals":
        assert first[name] == second[name]
    assert first["overall"]["roc_auc"] > 0.7
    assert first["rows"] == second["rows"] - second["rows_repeated"] < second["rows"]
    assert first["labels_repeated"] == 0 < second["labels_repeated"]


def test_records_that_are_sent_again_to_any_partition_change_nothing(broker, topics):
    frame, rng, outcomes = payments(6000), np.random.default_rng(0), []
    for name, sent in ("once", list), ("again", lambda records: with_repeats(records, rng)):
        stream = new_stream(broker, topics, name)
        write(broker, stream.features, sent(rows_of(frame)))
        write(broker, stream.labels, sent(labels_of(frame)))
        outcomes.append(work(broker, stream, spec=ENTITY, limits={"max_age": 60 * DAY}))
    assert_same_outcome(*outcomes)


def test_requests_that_are_retried_change_nothing(broker, topics, tmp_path):
    """The worker waits until all are answered, so that both servers have the same model."""
    frame, rng, outcomes, answers = payments(3000), np.random.default_rng(0), [], []
    history, live, model = frame[:2000], frame[2000:], tmp_path / "model"
    known = history[history.label_time <= history.time.max()]
    backtest(
        history.drop(columns=["label", "label_time"]),
        known[["id", "label", "label_time"]],
        id="id",
        entity="card",
        save=model,
        progress=False,
    )
    for name, sent in ("once", list), ("again", lambda records: with_repeats(records, rng)):
        work(broker, stream := new_stream(broker, topics, name), load=model)
        with ServeProcess(broker, stream, tmp_path) as server:
            server.wait_until_ready()
            rows, first = [row for _, row in sent(rows_of(live))], {}
            while rows:
                size = int(rng.integers(1, 9))
                for answer in server.predict(rows[:size]):
                    assert first.setdefault(answer["id"], answer) == answer
                rows = rows[size:]
            server.stop()
        write(broker, stream.labels, sent(labels_of(live)))
        outcomes.append(work(broker, stream))
        answers.append(first)
    assert answers[0] == answers[1]
    assert_same_outcome(*outcomes)


@pytest.mark.parametrize(
    ("source", "limits"),
    [("backtest", {}), ("export", {"label_on_expiry": 0, "max_age": 10 * DAY})],
    ids=["backtest", "export"],
)
def test_a_warm_start_on_its_own_history_predicts_as_one_that_begins_after_it(
    broker, topics, tmp_path, source, limits
):
    frame, model = payments(9000), tmp_path / "model"
    labelled = frame[frame.label == 1] if limits else frame
    cut = frame.time[6000]
    history, new = frame[frame.time <= cut], frame[frame.time > cut]
    known, later = labelled[labelled.label_time <= cut], labelled[labelled.label_time > cut]

    def stream_of(name, rows, labels):
        stream = new_stream(broker, topics, name)
        write(broker, stream.features, rows_of(rows))
        write(broker, stream.labels, labels_of(labels))
        return stream

    if source == "export":
        saved = work(broker, stream_of("old", history, known), spec=ENTITY, limits=limits)
        write_model(saved.model(with_entities=True), model)
    else:
        table = history.assign(label=known.label.astype("Int64"), label_time=known.label_time)
        backtest(table.drop(columns="id"), entity="card", save=model, progress=False, **limits)

    def loss_and_scored(stream):
        report = work(broker, stream, load=model).header.report
        answers = {one["id"]: one["probabilities"] for one in read_json(broker, stream.predictions)}
        given = [answers[row.id][str(row.label)] for row in new.itertuples()]
        return -np.log(given).mean(), report["overall"]["scored"]

    loss, scored = loss_and_scored(stream_of("whole", frame, labelled))
    loss_after, scored_after = loss_and_scored(stream_of("after", new, later))
    assert loss == pytest.approx(loss_after, rel=0.01)
    assert scored == scored_after > 0
