"""The signals, on made-up predictions whose truth is known, and behind a real model."""

from itertools import zip_longest

import numpy as np
import pytest

from latelearn.features.roles import FREE, Input
from latelearn.features.schema import Schema
from latelearn.formats.features import Features
from latelearn.jit.arrays import section
from latelearn.join.steps import ARRIVE, FINAL, LEARN, SCORE, steps_of
from latelearn.metrics.signals.input_drift import LISTED, MAX_WATCHED
from latelearn.metrics.signals.signals import SignalReport, Signals
from tests.metrics.scores.bench import table_of
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of

ROWS, CHANGE = 8000, 7000


class Bench:
    """Signals behind a model that always answers class 0, with a given confidence."""

    def __init__(self):
        self.signals, self.schema, self.rows = Signals(), Schema(classes=[0, 1]), 0
        self._indices = {}

    def feed(self, features=None, confidence=0.9, right=None, scored=True, roles=()):
        """With `right`, each row's label follows it at once."""
        if features is None:
            features = Features.from_dicts([{}] * np.broadcast(confidence, right).size)
        size = len(features)
        columns = self.schema.columns
        inputs = [
            Input(name, role or ("number" if text is None else "category"), text)
            for (name, text, _), role in zip_longest(features.columns, roles)
        ]
        columns += [column for column in inputs if column not in self._indices]
        self._indices = {column: index for index, column in enumerate(columns)}
        self.schema.is_category = np.array([c.role == "category" for c in columns], bool)
        indices = np.array([self._indices[column] for column in inputs], np.int32)
        table = table_of(np.zeros((size, 2)))._replace(
            start=features.start, indices=indices[features.column], value=features.value
        )
        table.probabilities[:, 0] = confidence
        table.answer[table.probabilities[:, 0] > 0] = 0
        kinds = [ARRIVE] if right is None else [ARRIVE, LEARN | FINAL | SCORE * scored]
        labels = np.zeros(size) if right is None else ~right
        row = np.arange(size).repeat(len(kinds))
        steps = steps_of(np.tile(kinds, size), row, labels[row])
        self.signals.run(steps, table, self.schema, self.rows + np.arange(size))
        self.rows += size
        return self.signals.report(self.schema)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def columns(**values):
    return Features.from_matrix(list(values), np.column_stack(list(values.values())).astype(float))


def moved(report):
    return {name: count for name, count in report.feature_alarms.items() if count}


def test_nothing_is_claimed_before_anything_is_seen():
    bench = Bench()
    assert bench.signals.report(bench.schema) == SignalReport()
    report = bench.feed(columns(a=np.arange(100)))
    assert (report.estimated_accuracy, report.input_drift, report.error_drift) == (None,) * 3


def test_with_every_label_in_the_estimate_is_the_true_accuracy(rng):
    right = rng.random(2500) < 0.7
    assert Bench().feed(right=right).estimated_accuracy == pytest.approx(right[-1000:].mean())


def test_the_estimate_corrects_overconfidence_and_follows_a_fall_without_labels(rng):
    bench, confidence = Bench(), rng.choice([0.75, 0.95], 5000)
    bench.feed(confidence=confidence, right=rng.random(5000) < confidence - 0.15)
    assert bench.feed(confidence=np.full(1000, 0.95)).estimated_accuracy == pytest.approx(
        0.8, abs=0.03
    )
    assert bench.feed(confidence=np.full(1000, 0.75)).estimated_accuracy == pytest.approx(
        0.6, abs=0.03
    )


@pytest.mark.parametrize("error_rate", [0.0, 0.002, 0.1, 0.5])
def test_a_steady_error_rate_raises_no_alarm(rng, error_rate):
    assert Bench().feed(right=rng.random(50_000) >= error_rate).error_alarms == 0


def test_errors_that_come_in_runs_seldom_raise_an_alarm(rng):
    assert Bench().feed(right=(rng.random(2500) > 0.2).repeat(20)).error_alarms <= 3


def test_a_rise_in_errors_raises_one_alarm_and_a_fall_none(rng):
    bench = Bench()
    bench.feed(right=rng.random(3000) > 0.1)
    assert bench.feed(right=rng.random(300) > 0.3).error_alarms == 1
    assert bench.feed(right=rng.random(5000) > 0.3).error_alarms == 1
    assert bench.feed(right=rng.random(5000) > 0.05).error_alarms == 1


def test_unscored_labels_raise_no_alarm(rng):
    bench = Bench()
    bench.feed(right=rng.random(3000) > 0.1)
    assert bench.feed(right=np.zeros(1000, bool), scored=False).error_alarms == 0


def test_misses_before_any_class_was_known_do_not_hide_a_later_rise(rng):
    bench = Bench()
    bench.feed(confidence=0.0, right=np.zeros(5000, bool))
    bench.feed(right=rng.random(2000) > 0.1)
    assert bench.feed(right=rng.random(500) > 0.3).error_alarms == 1


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e60])
@pytest.mark.parametrize(
    "change",
    [lambda x: x + 1, lambda x: 3 * x, lambda x: 0 * x, lambda x: np.nan * x, lambda x: x + 1e6],
    ids=["shifted", "spread", "stuck", "gone", "another unit"],
)
def test_the_feature_that_moved_is_named_and_no_other(rng, change, scale):
    a, b, c = rng.normal(size=(3, ROWS))
    b[CHANGE:] = change(b[CHANGE:])
    report = Bench().feed(columns(a=a, b=scale * (b + 50), c=c))
    assert moved(report) == {"b": 1}
    assert (report.drifted_features, report.input_alarms) == (1, 1)
    assert report.input_drift == report.feature_drift["b"] > 1


def test_awkward_but_steady_features_are_never_named(rng):
    size = 40_000
    report = Bench().feed(
        columns(
            constant=np.full(size, 0.1),
            zero=np.zeros(size),
            rare_flag=rng.random(size) < 0.002,
            skewed=rng.lognormal(0, 2, size),
            heavy_tailed=rng.standard_cauchy(size),
            far_from_zero=1.7e9 + rng.normal(size=size),
            seldom_there=np.where(rng.random(size) < 0.02, rng.normal(size=size), np.nan),
            cycle=np.arange(size) % 48,
        )
    )
    assert moved(report) == {}


def test_none_of_many_rare_flags_is_named(rng):
    flags = rng.random((20_000, 200)) < np.geomspace(1e-4, 0.05, 200)
    features = Features.from_matrix([str(i) for i in range(200)], flags.astype(float))
    assert Bench().feed(features).input_alarms == 0


@pytest.mark.parametrize("at", [*range(0, 2400, 150), 5000])
def test_one_wild_value_is_no_move_and_hides_no_later_one(rng, at):
    a = rng.normal(size=ROWS)
    a[at], a[CHANGE:] = 1e100, a[CHANGE:] + 1
    bench = Bench()
    assert moved(bench.feed(columns(a=a[:CHANGE]))) == {}
    assert moved(bench.feed(columns(a=a[CHANGE:]))) == {"a": 1}


def test_a_constant_that_changes_has_moved_and_in_time_is_usual_again():
    bench = Bench()
    bench.feed(columns(a=np.full(5000, 2.0)))
    assert bench.feed(columns(a=np.full(1000, 3.0))).drifted_features == 1
    report = bench.feed(columns(a=np.full(50_000, 3.0)))
    assert (report.drifted_features, moved(report)) == (0, {"a": 1})


def test_a_new_name_is_listed_and_a_category_that_takes_over_goes_by_its_feature(rng):
    rows = [{"colour": colour} for colour in rng.choice(["red", "blue"], CHANGE).tolist()]
    rows += [{"colour": "red", "new": 1.5}] * 1000
    assert moved(Bench().feed(Features.from_dicts(rows))).keys() == {"colour", "new"}


def test_among_many_features_the_list_stays_short_and_holds_the_mover(rng):
    x = rng.normal(size=(ROWS, 60))
    x[CHANGE:, 40] += 2
    report = Bench().feed(Features.from_matrix([f"x{i:02}" for i in range(60)], x))
    assert len(report.feature_drift) == LISTED
    assert moved(report) == {"x40": 1}


def test_an_index_that_is_let_go_has_no_past(rng):
    bench = Bench()
    bench.feed(columns(a=rng.normal(size=CHANGE), junk=rng.normal(1000, size=CHANGE)))
    assert moved(bench.feed(columns(a=rng.normal(size=1000)))) == {"junk": 1}
    bench.schema.columns[1] = FREE
    bench.signals.forget(np.array([1], np.int32))
    report = bench.feed(columns(a=rng.normal(size=1000)))
    assert (list(report.feature_drift), report.drifted_features) == (["a"], 0)
    bench.schema.columns[1] = Input("fresh")
    bench._indices = {column: index for index, column in enumerate(bench.schema.columns)}
    report = bench.feed(columns(a=rng.normal(size=30_000), fresh=rng.normal(size=30_000)))
    assert (moved(report), report.drifted_features, report.input_alarms) == ({"fresh": 1}, 0, 2)
    bench.signals.switch()
    assert bench.signals.report(bench.schema).input_alarms == 2


def test_what_is_derived_from_a_feature_is_not_watched():
    rising = columns(a=np.arange(ROWS) > CHANGE, b=np.arange(ROWS) > CHANGE)
    report = Bench().feed(rising, roles=("number", "count"))
    assert (report.feature_alarms, report.input_alarms) == ({"a": 1}, 1)


def test_state_stops_growing_with_the_names():
    def size(names):
        bench = Bench()
        bench.feed(Features.from_dicts([{f"word{i}": 1.0} for i in range(names)]))
        return sum(array.nbytes for array in bench.signals.state().values())

    assert size(MAX_WATCHED) == size(3 * MAX_WATCHED) < 1_000_000


def test_restored_signals_go_on_as_if_unbroken(rng):
    unbroken, broken = Bench(), Bench()
    for shift in (0, 0, 2):
        features, right = (
            columns(a=rng.normal(shift, size=2777)),
            rng.random(2777) > 0.1 + shift / 5,
        )
        state, broken.signals = broken.signals.state(), Signals()
        broken.signals.restore(state)
        report = unbroken.feed(features, right=right)
        assert broken.feed(features, right=right) == report
    assert report.input_alarms == report.error_alarms == 1
    assert_same_state(unbroken.signals.state(), broken.signals.state())


def test_behind_a_model_batch_boundaries_change_nothing():
    scene = scene_of(*messy_stream(8000), delay=300)
    learners = {batch: learner_of() for batch in (None, 7, 1000)}
    reports = [run(learner, scene, batch)[0].report for batch, learner in learners.items()]
    assert {"gone", "late"} <= moved(reports[0].signals).keys()
    assert reports[0].signals.estimated_accuracy == pytest.approx(reports[0].recent.accuracy)
    for learner in learners.values():
        assert_same_state(
            section("signals", learner.state()), section("signals", learners[None].state())
        )
