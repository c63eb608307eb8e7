"""`evaluate --stream` on real Kafka."""

import json

import numpy as np
import pandas as pd
import pytest
from confluent_kafka.admin import NewTopic

from latelearn import LatelearnError, backtest
from latelearn.formats.decoder import Decoder
from latelearn.formats.shape import RecordShape
from latelearn.kafka.clients.admin import connect
from latelearn.kafka.inputs.backlog import read_backlog
from latelearn.storage.model_file import read_model
from tests.backtesting.orders import DAY, orders, two_tables
from tests.integration.harness import (
    WorkerProcess,
    create,
    json_of,
    latelearn,
    read_json,
    write,
)
from tests.streams import assert_same_state


def send(broker, topics, frame, labels):
    """Rows are keyed by their shop and labels by their id, so they go to different partitions."""
    rows = [
        (row.shop, {"id": row.id, "time": row.time, "features": {"x": row.x, "shop": row.shop}})
        for row in frame.itertuples()
    ]
    write(broker, topics.features, rows)
    write(broker, topics.labels, [(label["id"], label) for label in labels])


def labels_of(frame, **more):
    events = frame.sort_values("label_time", kind="stable").itertuples()
    return [{"id": e.id, "time": e.label_time, "label": e.label} | more for e in events]


@pytest.fixture
def stream(broker, topics):
    create(broker, NewTopic(topics.features, 3, 1), NewTopic(topics.labels, 2, 1))
    return {"stream": topics.stream, "bootstrap_servers": broker.bootstrap_servers}


def test_it_gives_a_workers_predictions_and_leaves_no_trace(broker, topics, stream, tmp_path):
    frame = orders(15_000)
    corrected = frame[:300].assign(label=1 - frame.label, label_time=frame.label_time + DAY)
    withdrawn = frame[250:400].assign(label=None, label_time=frame.label_time + 2 * DAY)
    labels = labels_of(
        pd.concat([frame[:-100], corrected, withdrawn, frame[:1].assign(id="nobody")])
    )
    labels = [label | {"correction": label["label"] is None} for label in labels]
    send(broker, topics, pd.concat([frame, frame[-7:]]), labels)
    write(broker, topics.features, [("bad", b"{")])
    flags = "--entity", "shop", "--json", "--predictions", tmp_path / "out"
    printed = json_of(latelearn("evaluate", *flags, connection=broker, topics=topics))
    admin = connect(broker)
    assert not set(topics.all[2:]) & admin.list_topics(timeout=10).topics.keys()
    assert topics.group not in [g.group_id for g in admin.list_consumer_groups().result().valid]

    with WorkerProcess(broker, topics, tmp_path, *flags[:2]) as worker:
        worker.wait_for_total("latelearn_predictions_total", 15_007)
        worker.stop()
    records = list(map(json.loads, (tmp_path / "out").read_text().splitlines()))
    published = read_json(broker, topics.predictions)
    assert sorted(records, key=lambda r: r["id"]) == sorted(published, key=lambda r: r["id"])

    truths = pd.concat([corrected[:250], frame[400:-100]]).set_index("id").label
    answers = {record["id"]: record["prediction"] for record in reversed(records)}
    right = [answers[id_] == label for id_, label in truths.items()]
    assert (printed["scored"], printed["accuracy"]) == (len(right), pytest.approx(np.mean(right)))
    names = "records_refused", "labels_without_row", "rows_repeated", "rows_without_label"
    assert [printed[name] for name in names] == [1, 1, 7, 250]


def test_skipping_a_bad_batch_gives_the_model_of_the_good_labels(broker, topics, stream, tmp_path):
    frame = orders().assign(time=lambda f: f.time + f.index / 8)  # no two rows have one time
    is_bad = frame.label_time.between(start := frame.time[700], start + DAY)
    send(broker, topics, frame, labels_of(frame.assign(label=frame.label.mask(is_bad, 1))))
    result = backtest(**stream, skip_labels=(start, start + DAY), save=tmp_path / "mended")
    rows, labels = two_tables(frame.drop(columns="old"))
    clean = backtest(rows, labels[~is_bad.loc[labels.index]], save=tmp_path / "clean")
    assert result.scores["labels_skipped"] == is_bad.sum() > 50
    pd.testing.assert_frame_equal(result.examples, clean.examples)
    pd.testing.assert_frame_equal(result.predictions, clean.predictions)
    assert_same_state(*(read_model(tmp_path / name).arrays for name in ("mended", "clean")))


def test_what_is_written_meanwhile_is_not_read(broker, topics, stream):
    frame = orders(600)
    send(broker, topics, frame[:400], [])
    reading = read_backlog(broker, topics, Decoder(RecordShape()))
    parts = [next(reading)]
    send(broker, topics, frame[400:], labels_of(frame))
    assert sum(len(part.order) for part in [*parts, *reading]) == 400


def test_a_stream_that_is_empty_or_not_there_is_named(topics, stream):
    with pytest.raises(LatelearnError, match=f"{topics.features} has no rows"):
        backtest(**stream)
    with pytest.raises(LatelearnError, match=r"there is no topic nothing\.features"):
        backtest(**stream | {"stream": "nothing"})
    with pytest.raises(LatelearnError, match="--delay is not for a --stream"):
        backtest(**stream, delay=5)


def test_two_tables_that_are_replayed_give_their_backtest_again(broker, topics, tmp_path):
    frame = orders(600).drop(columns="old")
    withdrawn = frame[:50].assign(label=None, label_time=frame.label_time + DAY)
    rows, labels = two_tables(frame)[0], two_tables(pd.concat([frame, withdrawn]))[1]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    labels.to_csv(tmp_path / "labels.csv", index=False)
    latelearn(
        "replay",
        "rows.csv",
        "--labels",
        "labels.csv",
        connection=broker,
        topics=topics,
        cwd=tmp_path,
    )
    replayed = backtest(stream=topics.stream, bootstrap_servers=broker.bootstrap_servers)
    assert (replayed.scores["labels_withdrawn"], replayed.scores["scored"]) == (50, 550)
    pd.testing.assert_frame_equal(replayed.predictions, backtest(rows, labels).predictions)
