"""The alarm on a bad batch of labels, behind a model that gives every row a chance of 1%."""

import numpy as np
import pytest

from latelearn.features.schema import Schema
from latelearn.join.steps import ARRIVE, LEARN, steps_of
from latelearn.metrics.signals.signals import Signals
from tests.metrics.scores.bench import table_of


class Bench:
    def __init__(self, expires):
        self.signals, self.schema, self.rows = Signals(), Schema(classes=[0, 1]), 0
        self._expires, self._random = expires, np.random.default_rng(0)

    def rows_come(self, size, *, chance=0.01, with_labels=True):
        labels = (self._random.random(size) < 0.01) * 1
        kinds = np.c_[np.full(size, ARRIVE), np.where(labels | (not self._expires), LEARN, 0)]
        self.rows += size
        return self._run(kinds[:, : 1 + with_labels], labels, self.rows - size, chance)

    def labels_come(self, size, label=1, *, chance=0.01, first=0):
        return self._run(np.full((size, 1), LEARN), np.full(size, label), first, chance)

    def _run(self, kinds, labels, first, chance):
        table = table_of(np.tile([1 - chance, chance], (len(labels), 1)))
        table.answer[:] = 0
        rows = np.arange(len(labels)).repeat(kinds.shape[1])
        steps, serials = steps_of(kinds.ravel(), rows, labels[rows]), first + np.arange(len(labels))
        self.signals.run(steps, table, self.schema, serials, expires=self._expires)
        return self.signals.report(self.schema)


@pytest.fixture(params=[True, False], ids=["positives alone", "both classes"])
def bench(request):
    return Bench(request.param)


def test_a_batch_of_false_positives_raises_one_alarm_that_dates_from_just_before_it(bench):
    sound = bench.rows_come(100_000)
    assert (sound.label_alarms, sound.suspect_after) == (0, None)
    bench.labels_come(200)
    report = bench.rows_come(20_000)
    assert report.label_alarms == 1
    assert 0.98 * sound.labels_seen < report.suspect_after <= sound.labels_seen


def test_a_daily_batch_is_usual_after_the_first_and_a_far_larger_one_is_not():
    bench = Bench(expires=True)
    for _ in range(30):
        bench.rows_come(10_000, with_labels=False)
        report = bench.labels_come(100)
    assert report.label_alarms == 1
    bench.rows_come(10_000, with_labels=False)
    assert bench.labels_come(400).label_alarms == 2


def test_after_a_rollback_the_spoilt_answers_raise_no_alarm_but_the_next_batch_does(bench):
    bench.rows_come(20_000)
    bench.labels_come(200)
    bench.rows_come(3000, chance=0.3, with_labels=False)
    bench.signals.switch()
    report = bench.labels_come(3000, 0, chance=0.3, first=20_000)
    assert (report.label_alarms, report.suspect_after) == (1, None)
    bench.rows_come(1000)
    assert bench.labels_come(200).label_alarms == 2
