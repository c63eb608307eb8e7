"""A topic counts as silent only on the word of a leader that is up to date."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError

from latelearn.kafka.clients import fetcher
from latelearn.kafka.clients.monitor import StallDetector


def rounds(stalls, first, last):
    return [stalls.is_over(tenth / 10) for tenth in range(10 * first, 10 * last, 2)]


def test_leaders_that_answer_steadily_are_believed():
    assert all(rounds(StallDetector(0), 0, 60))


def test_leaders_are_doubted_for_a_while_after_each_stall():
    stalls = StallDetector(0)
    rounds(stalls, 0, 5)
    assert not any(rounds(stalls, 9, 15))
    assert not any(rounds(stalls, 19, 29))
    assert all(rounds(stalls, 29, 40))


@pytest.mark.parametrize(("end", "told_at"), [(100, 0.0), (120, 50.0)])
def test_an_end_that_comes_late_takes_no_credit_from_a_newer_one(monkeypatch, end, told_at):
    at_end = KafkaError(KafkaError._PARTITION_EOF)
    event = SimpleNamespace(error=lambda: at_end, partition=lambda: 0, offset=lambda: end)
    consumer = SimpleNamespace(incremental_assign=lambda _: None, consume=lambda *_: [event])
    monkeypatch.setattr(fetcher, "Consumer", lambda _: consumer)
    monkeypatch.setattr(fetcher, "Message", SimpleNamespace(error=lambda m: m.error()))
    rows = fetcher.Fetcher({}, "rows")
    rows.aim({0: 100})
    rows.confirm(0, 120, 50.0)
    rows.pull()
    assert rows.take()[0].told_at == told_at
