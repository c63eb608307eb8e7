"""Keys, headers and warnings, on the simulated cluster."""

import json
from collections import Counter

import pytest

from latelearn.formats.schemas import avro
from latelearn.formats.schemas.own import PREDICTION
from latelearn.kafka.headers import served_answers
from latelearn.kafka.stream import Topics
from latelearn.kafka.worker.output import Formats
from tests.kafka.driver import Driver, row
from tests.kafka.simulation import TOPICS, Cluster, feed

ROW = {"id": "a", "features": {"x": 1}, "time": 10}


def answered(cluster, **settings):
    process = cluster.start(max_idle=0, **settings)
    cluster.rebalance()
    cluster.run(5)
    return process, cluster.logs[TOPICS.predictions][0].records


def sample(process, name, **labels):
    own = {"stream": "s", "model": "skipe-rnn", "partition": "0"}
    return process.metrics.registry.get_sample_value(f"latelearn_{name}", own | labels)


def test_records_with_no_key_do_not_stop_compacted_outputs():
    cluster = Cluster()
    cluster.policies |= {TOPICS.predictions: "compact", TOPICS.dead_letters: "compact"}
    cluster.append(TOPICS.features, 0, None, ROW)
    cluster.append(TOPICS.features, 0, None, b"bad")
    _, (prediction,) = answered(cluster)
    assert prediction.key == b"a"
    assert cluster.logs[TOPICS.dead_letters][0].records[0].key == b"s.features/0/1"


@pytest.mark.parametrize("exactly_once", [False, True])
def test_a_rows_headers_go_with_its_prediction_unless_they_would_not_fit(exactly_once):
    cluster, trace = Cluster(), [("traceparent", b"00-1"), ("reply-to", None)]
    for headers in trace, None, [("large", b"x" * 50_000)]:
        cluster.append(TOPICS.features, 0, "a", ROW, headers)
    process, predictions = answered(cluster, exactly_once=exactly_once)
    assert [prediction.headers for prediction in predictions] == [trace, None, None]
    assert sample(process, "headers_dropped_total") == 1


@pytest.mark.parametrize("label", [0, 1])
def test_the_answer_in_a_header_is_the_one_published_and_scored(label):
    cluster, odds = Cluster(), {"0": 0.25, "1": 0.75}
    feed(cluster, range(9))
    process, predictions = answered(cluster)
    before = process.worker.tasks[0].trainer.learner.report().overall
    answer = json.dumps({"id": "a", "prediction": 1, "probabilities": odds, "model": "m"}).encode()
    cluster.append(TOPICS.features, 0, "a", ROW, [("latelearn-answer", answer), ("k", b"v")])
    cluster.append(TOPICS.labels, 0, "a", {"label": label, "time": 11})
    cluster.run(5)
    after = process.worker.tasks[0].trainer.learner.report().overall
    assert (predictions[-1].value, predictions[-1].headers) == (answer, [("k", b"v")])
    assert after.accuracy * after.scored - before.accuracy * before.scored == pytest.approx(label)


@pytest.mark.parametrize(
    "bad",
    [
        None,
        b"\xff",
        b'{"id": "a", "prediction": 1, "probabilities": {"1": 7}, "model": ""}',
        b'{"id": "of another row", "prediction": 1, "model": ""}',
        b'{"id": "a", "prediction": 1%b, "model": ""}' % (b"0" * 400),
    ],
    ids=range(5),
)
def test_a_row_with_an_invalid_answer_is_answered_anew(bad):
    cluster = Cluster()
    cluster.append(TOPICS.features, 0, "a", ROW, [("latelearn-answer", bad)])
    process, _ = answered(cluster)
    assert cluster.predictions()[0]["model"] == "skipe-rnn"
    assert sample(process, "served_answers_total", outcome="invalid") == 1


@pytest.mark.parametrize(("stream", "outcome"), [(b"s", "used"), (b"other", "other_stream")])
def test_the_answer_of_another_stream_on_the_same_topic_is_not_repeated(stream, outcome):
    cluster, answer = Cluster(), b'{"id": "a", "prediction": 1, "model": "theirs"}'
    headers = [("latelearn-answer", answer), ("latelearn-stream", stream)]
    cluster.append(TOPICS.features, 0, "a", ROW, headers)
    process, (prediction,) = answered(cluster)
    assert (prediction.value == answer, prediction.headers) == (outcome == "used", None)
    assert sample(process, "served_answers_total", outcome=outcome) == 1


def test_an_answer_that_names_no_stream_belongs_to_the_stream_whose_topic_it_is_on():
    headers = [[("latelearn-answer", b'{"id": "a", "prediction": 1, "model": "m"}')]]
    used = [
        bool(
            served_answers(
                headers, ["a"], Topics(stream="b", features_topic=topic), list, Counter()
            )
        )
        for topic in ("a.features", "b.features", "orders")
    ]
    assert used == [False, True, True]


def test_an_answer_that_does_not_fit_the_avro_schema_is_invalid():
    write, counts = avro.writer(PREDICTION, b""), Counter()
    answer = b'{"id": "a", "prediction": 1, "model": "m", "version": %b}'
    headers = [[("latelearn-answer", answer % version)] for version in (b'"one"', b"1")]
    used = served_answers(headers, "aa", TOPICS, lambda one: write(json.loads(*one)), counts)
    assert (list(used), counts["answers_invalid"]) == ([1], 1)


def test_headers_that_describe_a_rows_value_go_with_no_other():
    cluster = Cluster()
    kept = ["traceparent", "ce_traceparent", "tenant", "__key_schema_id", "__Key_TypeId__"]
    dropped = ["__TypeId__", "__KeyTypeId__", "__value_schema_id", "Content-Type", "contentType"]
    dropped += ["content-encoding", "apicurio.value.globalId", "ce_type", "ce_dataschema"]
    for value in ROW, b"bad":
        cluster.append(TOPICS.features, 0, "a", value, [(name, b"x") for name in dropped + kept])
    _, (prediction,) = answered(cluster)
    assert [name for name, _ in prediction.headers] == kept
    assert not dict(cluster.logs[TOPICS.dead_letters][0].records[0].headers).keys() & dropped


def test_a_prediction_that_is_too_large_keeps_its_likeliest_classes():
    cluster = Cluster()
    for i in range(200):
        cluster.append(TOPICS.features, 0, str(i), {"features": {"x": i % 3}, "time": i})
        cluster.append(TOPICS.labels, 0, str(i), {"label": f"class {i}".ljust(250, "."), "time": i})
    process, predictions = answered(cluster)
    assert len(predictions) == 200
    assert max(len(one.value) for one in predictions) < 40_000
    last = json.loads(predictions[-1].value)
    assert max(last["probabilities"].values()) == last["probabilities"][last["prediction"]]
    assert 50 < sample(process, "predictions_shortened_total") < 100


def test_a_row_whose_prediction_cannot_fit_is_a_dead_letter():
    driver = Driver(formats=Formats(most_bytes=200))
    answers = driver.poll([row("a" * 99, 1), row("b", 2)])
    assert [answer["id"] for answer in answers] == ["b"]
    assert [one.error.reason for _, one in driver.dead_letters] == ["too_large"]


def test_only_flagged_rows_have_reasons():
    cluster = Cluster()
    feed(cluster, range(300))
    answered(cluster, reasons=1)
    recent = cluster.predictions()[-50:]
    assert {(p["prediction"], "reasons" in p) for p in recent} == {(0, False), (1, True)}
    assert max(len(p.get("reasons", ())) for p in recent) == 1


def test_a_tombstone_is_counted_and_is_no_dead_letter():
    cluster = Cluster()
    cluster.append(TOPICS.features, 0, "a", None)
    process, predictions = answered(cluster)
    assert (predictions, cluster.logs[TOPICS.dead_letters][0].records) == ([], [])
    assert sample(process, "tombstones_total") == 1


@pytest.mark.parametrize(("good", "is_warned"), [(10, True), (90, False)])
def test_a_topic_that_is_mostly_refused_is_warned_of_with_the_reason(good, is_warned, caplog):
    cluster = Cluster()
    for i in range(100):
        cluster.append(TOPICS.features, 0, "a", ROW if i < good else {"amount": 3})
    answered(cluster)
    warning = "90 of the last 100 records of s.features were refused, most as wrong_shape (there is"
    assert (warning in caplog.text, "refused" in caplog.text) == (is_warned, is_warned)
