"""Labels as they really come: held, corrected, for positives alone, or for more rows than fit."""

import pytest

from tests.recorder import Correction, apply, outcome, recording_learner
from tests.streams import run, scene_of

pytestmark = pytest.mark.usefixtures("recorder")


def stream(size, delay_of, label_of=lambda i: "x"):
    rows = [(str(i), float(i), i) for i in range(size)]
    labels = [(str(i), i + delay_of(i), label_of(i)) for i in range(size) if label_of(i)]
    return sorted([*rows, *(e for e in labels if e[1] < size)], key=lambda event: event[1])


def learnt(log):
    return [step[1:] for step in log if step[0] == "learn"]


def rows_before(log, step):
    return sum(earlier[0] == "predict" for earlier in log[: log.index(step)])


def test_a_label_is_learnt_no_sooner_than_its_row_settles_and_may_outlast_max_age():
    log, report = outcome(stream(100, lambda i: 2 + 21 * (i % 2)), settle_after=20, max_age=5)
    assert rows_before(log, ("learn", 50, "x")) == 71
    assert rows_before(log, ("learn", 51, "x")) == 75
    assert (report.labels_held, report.rows_expired_by_age) == (9, 0)
    assert report.overall.scored == report.labels


def test_a_rows_own_due_time_holds_its_label_alone():
    learner = recording_learner()
    apply(learner, stream(30, lambda i: 1), due={"5": 20})
    log = learner.predictor.model.log
    assert rows_before(log, ("learn", 5, "x")) == 21
    assert rows_before(log, ("learn", 6, "x")) == 8


def test_a_correction_replaces_the_label_in_the_scores_and_is_learnt():
    events = [("a", 0, 1), ("a", 1, "x"), ("b", 2, 2), ("b", 3, "y")]
    log, report = outcome([*events, ("b", 4, Correction("x")), ("b", 5, Correction("x"))])
    assert learnt(log) == [(1, "x"), (2, "y"), (2, "x")]
    assert (report.overall.scored, report.overall.accuracy) == (2, 0.5)
    assert (report.labels, report.labels_corrected, report.labels_repeated) == (2, 1, 1)


def test_a_label_that_is_corrected_while_it_is_held_is_never_learnt():
    events = sorted([*stream(30, lambda i: 1), ("3", 6.5, Correction("y"))], key=lambda e: e[1])
    assert [label for n, label in learnt(outcome(events, settle_after=10)[0]) if n == 3] == ["y"]


@pytest.mark.parametrize(("window", "corrected"), [(50, 1), (10, 0)])
def test_a_correction_counts_for_the_stated_time_and_later_is_warned_of(window, corrected, caplog):
    events = [*stream(40, lambda i: 1), ("3", 40, Correction("y"))]
    _, report = outcome(events, correction_window=window, kept_rows=5)
    assert (report.labels_corrected, report.corrections_unmatched) == (corrected, 1 - corrected)
    assert ("--correction-window" in caplog.text) == (not corrected)


def fraud_every(n):
    return lambda i: "fraud" if i % n == 0 else None


def test_where_only_positives_are_labelled_a_row_is_scored_once_when_its_window_closes():
    log, report = outcome(
        stream(500, lambda i: 30, fraud_every(10)), max_age=100, label_on_expiry="ok"
    )
    assert [n for n, label in learnt(log) if label == "fraud"] == list(range(0, 470, 10))
    assert (report.labels, report.overall.scored) == (47, 399)


def test_a_positive_that_comes_after_expiry_is_learnt_and_mends_the_scores(caplog):
    log, report = outcome(
        stream(500, lambda i: 30, fraud_every(10)), max_age=5, label_on_expiry="ok"
    )
    assert [n for n, label in learnt(log) if label == "fraud"] == list(range(0, 470, 10))
    assert (report.labels_after_expiry, report.overall.scored) == (47, 494)
    assert "raise --max-age" in caplog.text


@pytest.mark.parametrize("delay", [101, 200, 1000])
def test_when_more_rows_wait_than_fit_the_room_is_still_used(delay, caplog):
    _, report = outcome(stream(20_000, lambda i: delay), max_waiting=100)
    assert report.labels > 0.7 * (20_000 - delay) * 100 / delay
    assert "--max-waiting" in caplog.text


def test_the_rows_that_stay_are_a_fair_sample_of_quick_and_slow_labels():
    events = stream(30_000, lambda i: 20 + 780 * (i % 2), lambda i: "xy"[i % 2])
    labels = [label for _, label in learnt(outcome(events, max_waiting=100)[0])]
    assert labels.count("x") / len(labels) == pytest.approx(0.5, abs=0.05)


def test_all_rows_wait_again_once_they_fit():
    events = stream(4000, lambda i: 1000 if i < 2000 else 5)
    assert [n for n, _ in learnt(outcome(events, max_waiting=100)[0])][-500:] == [
        *range(3495, 3995)
    ]


def test_rows_that_go_for_room_are_given_no_label():
    events = stream(20_000, lambda i: 300, fraud_every(4))
    log, report = outcome(events, max_waiting=100, max_age=500, label_on_expiry="ok")
    labels = list(dict(learnt(log)).values())
    assert labels.count("fraud") / len(labels) == pytest.approx(0.25, abs=0.04)
    assert report.overall.majority_accuracy == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize(
    ("labels", "classes", "warning"),
    [
        ([0, 1, True], [0, 1], "1 and True are taken as one class"),
        (["spam", "ham", "Spam "], ["spam", "ham", "Spam "], "look like spellings of one another"),
        ([1, "1.0"], [1, "1.0"], "look like spellings of one another"),
        (list(range(150)), list(range(150)), "--task regression"),
    ],
)
def test_labels_that_may_not_be_the_classes_that_were_meant_are_warned_of(
    labels, classes, warning, caplog
):
    learner = recording_learner()
    run(learner, scene_of([{"n": i} for i in range(len(labels))], labels))
    assert learner.predictor.schema.classes == classes
    assert warning in caplog.text
