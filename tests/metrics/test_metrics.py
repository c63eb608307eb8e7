import re
import time
from dataclasses import replace
from threading import Thread

import numpy as np
import pytest
from msgspec.structs import replace as changed
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from latelearn.metrics.delays import ClassDelay
from latelearn.metrics.prometheus.metrics import MAX_SERIES, Metrics
from latelearn.metrics.prometheus.route_metrics import RouteMetrics
from latelearn.metrics.signals.signals import SignalReport
from tests.deploy.tools import ROOT, run_tool
from tests.streams import learner_of

NAMED = {"class", "feature", "layer"}


@pytest.fixture
def metrics(status):
    metrics = Metrics("orders")
    metrics.update(3, status)
    return metrics


def samples(metrics):
    families = text_string_to_metric_families(generate_latest(metrics.registry).decode())
    return [s for family in families for s in family.samples if "partition" in s.labels]


def value(metrics, name, **labels):
    owner = {"stream": "orders", "model": "skipe-rnn", "partition": "3"}
    return metrics.registry.get_sample_value(f"latelearn_{name}", owner | labels)


def with_layers(status, weights):
    internals = changed(status.report.internals, layer_weights=weights)
    return replace(status, report=changed(status.report, internals=internals))


def test_a_partitions_status_is_served_under_the_public_names(metrics, status):
    assert value(metrics, "predictions_total") == value(metrics, "labels_total") == 600
    assert value(metrics, "accuracy") == status.report.overall.accuracy
    assert value(metrics, "hidden_units") == status.report.internals.hidden_units
    assert value(metrics, "consumer_lag", input="labels") == 9
    assert value(metrics, "dead_letters_total", reason="not_json") == 2
    assert value(metrics, "dead_letters_total", reason="no_id") == 0
    assert value(metrics, "label_delay_seconds_bucket", le="10.0") == 0
    assert value(metrics, "label_delay_seconds_bucket", le="60.0") == 600
    assert value(metrics, "label_delay_seconds_sum") == 600 * 20


def test_a_score_without_labels_and_a_part_the_model_lacks_have_no_series(metrics, status):
    metrics.update(3, replace(status, report=learner_of().report()))
    assert value(metrics, "predictions_total") == 0
    assert value(metrics, "accuracy") is value(metrics, "active_features") is None


def test_latencies_add_up_and_one_from_a_fast_clock_counts_as_zero(metrics):
    for batch in ([0.001, 0.01, -50.0], [], [0.3, 1e6]):
        metrics.observe_latency(3, np.array(batch))
    buckets = {"0.002": 2, "0.01": 3, "0.5": 4, "3600.0": 4, "+Inf": 5}
    assert {
        le: value(metrics, "prediction_latency_seconds_bucket", le=le) for le in buckets
    } == buckets
    assert value(metrics, "prediction_latency_seconds_sum") == pytest.approx(1e6 + 0.311, abs=1e-6)


def test_checkpoint_age_grows_without_updates(metrics, status, monkeypatch):
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 1000)
    metrics.update(3, status)
    assert value(metrics, "checkpoint_age_seconds") == pytest.approx(1000, abs=60)
    metrics.update(3, replace(status, checkpoint_time=now + 900))
    assert value(metrics, "checkpoint_age_seconds") == pytest.approx(100)


def test_a_partition_that_moves_takes_all_its_series_with_it(metrics, status):
    metrics.update(4, status)
    metrics.observe_latency(3, np.array([0.1]))
    metrics.remove(3)
    metrics.remove(99)
    assert {sample.labels["partition"] for sample in samples(metrics)} == {"4"}
    metrics.update(3, status)
    assert value(metrics, "prediction_latency_seconds_count") == 0


def test_only_the_heaviest_layers_have_series(metrics, status):
    metrics.update(3, with_layers(status, {f"aux {i}": i / 1e6 for i in range(2000)}))
    layers = {s.labels["layer"] for s in samples(metrics) if "layer" in s.labels}
    assert layers == {f"aux {i}" for i in range(2000 - MAX_SERIES, 2000)}


def test_a_features_name_stays_text_and_promtool_accepts_the_page(metrics, status):
    names = ['a"} 1\nlatelearn_fake{b="', "back\\slash", "größe"]
    metrics.update(3, with_layers(status, dict.fromkeys([*names, "\ud800"], 0.25)))
    layers = {s.labels["layer"] for s in samples(metrics) if "layer" in s.labels}
    assert layers == {names[0].replace("\n", "\\n"), *names[1:], "\\ud800"}
    run_tool("promtool", "check", "metrics", text=generate_latest(metrics.registry).decode())


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("fraud", "fraud"),
        ("@timestamp", "@timestamp"),
        ("order.total_2024", "order.total_2024"),
        ("to ann.lee@example.com", "to *"),
        ("https://example.com/ann", "*"),
        ("called.+44 20 7946 0958", "called.+*"),
        ("seen.192.0.2.17", "seen.*"),
        ("user.123e4567-e89b-12d3-a456-426614174000", "user.*"),
        ("\x1b[31mred\x9b", "\\x1b[31mred\\x9b"),
        ("why? " * 400, "why? " * 16),
    ],
    ids=range(10),
)
def test_no_label_shows_a_personal_value_or_an_escape(metrics, status, name, shown):
    signals = SignalReport(feature_drift={name: 2.0}, feature_alarms={name: 1})
    delays = [ClassDelay(name, 1.0, 2.0)]
    report = changed(status.report, positive=name, class_delays=delays, signals=signals)
    metrics.update(3, with_layers(replace(status, report=report), {name: 0.5}))
    found = [s.labels[k] for s in samples(metrics) for k in s.labels.keys() & NAMED]
    assert found == [shown] * 6


def test_names_that_are_shown_alike_share_one_series(metrics, status):
    by_name = {"a@example.com": 2, "b@example.com": 3}
    signals = SignalReport(feature_drift=by_name, feature_alarms=by_name)
    metrics.update(3, replace(status, report=changed(status.report, signals=signals)))
    assert [s.value for s in samples(metrics) if "feature" in s.labels] == [3, 5]


def test_a_scrape_sees_one_moment_while_partitions_come_and_go(metrics, status):
    def churn():
        while not done:
            for partition in range(8):
                metrics.update(partition, status)
            for partition in range(8):
                metrics.remove(partition)

    done, thread = False, Thread(target=churn)
    thread.start()
    try:
        for _ in range(10):
            page = samples(metrics)
            first = {s.labels["partition"] for s in page if s.name == "latelearn_scored_total"}
            assert first == {s.labels["partition"] for s in page}
    finally:
        done = True
        thread.join()


def test_the_manual_lists_every_metric_and_the_rules_and_panels_use_no_other(metrics):
    def named_in(path):
        return set(re.findall(r"latelearn_(\w+?)(?:_bucket|_count)?\b", (ROOT / path).read_text()))

    def names_of(families):
        return {
            family.name.removeprefix("latelearn_") + ("_total" if family.type == "counter" else "")
            for family in families
            if family.name.startswith("latelearn_")
        }

    served = names_of(metrics.collect()) | names_of(RouteMetrics("s").collect())
    assert {n for n in named_in("docs/monitoring.md") if not n.startswith("serve_")} == served
    for path in "deploy/prometheus/alerts.yml", "grafana/dashboards/latelearn.json":
        assert named_in(path) <= served | named_in("docs/serving.md")
