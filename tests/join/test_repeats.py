"""Records that are sent again change nothing, and a different label is a correction."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recorder import WITHDRAWN, Correction, apply, outcome, recording_learner

pytestmark = pytest.mark.usefixtures("recorder")
DAY = 86_400.0
WAYS_TO_WAIT = [
    {},
    {"kept_rows": 3},
    {"settle_after": 20.0},
    {"max_waiting": 20},
    {"label_on_expiry": "x", "max_age": 400.0},
]


def learnt(log):
    return [step[1:] for step in log if step[0] == "learn"]


def original(rng, size=300):
    """Labels are late or early, and some are corrected or withdrawn, even at the same time."""
    events = []
    for i in range(size):
        events.append((str(i), float(i), i))
        time = i + int(rng.integers(-3, 40))
        for value in rng.permutation(["x", "y", "z", WITHDRAWN])[: rng.integers(4)].tolist():
            events.append((str(i), float(time), value))
            time += int(rng.integers(3))
    return sorted(events, key=lambda event: (event[1], isinstance(event[2], str)))


@pytest.mark.parametrize("limits", WAYS_TO_WAIT, ids=str)
@settings(max_examples=10)
@given(seed=st.integers(0, 2**32))
def test_any_records_sent_again_at_any_distance_change_nothing(limits, seed):
    rng, runs = np.random.default_rng(seed), []
    events = original(rng)
    repeated = []
    for i, event in enumerate(events):
        repeated += [event, *(events[k] for k in rng.integers(i + 1, size=rng.integers(3)))]
    for sent in (events, repeated):
        runs.append(learner := recording_learner(**limits))
        apply(learner, sent, as_written=True)
    once, again = (learner.report() for learner in runs)
    steps = [step for step in runs[1].predictor.model.log if step[0] != "answer"]
    assert steps == runs[0].predictor.model.log
    assert (again.overall, again.labels, again.signals) == (once.overall, once.labels, once.signals)
    assert again.rows - again.rows_repeated == once.rows < again.rows


def test_a_row_and_its_label_are_known_long_after_the_row_is_no_longer_kept():
    events = [e for i in range(30_000) for e in ((str(i), i, i), (str(i), i, "xy"[i % 2]))]
    learner = recording_learner()
    apply(learner, events)
    apply(learner, [*events[:4], ("2", 30_000, "y")])
    report = learner.report()
    assert (report.labels, report.rows_repeated, report.labels_repeated) == (30_000, 2, 2)
    assert (report.corrections_unmatched, report.labels_waiting) == (1, 0)


def test_finished_ids_are_bounded_and_their_loss_is_told(caplog):
    events = [e for i in range(3000) for e in ((str(i), i, i), (str(i), i, "x"))]
    _, report = outcome(events, kept_rows=0, max_finished_ids=1000)
    assert 1600 < report.ids_forgotten <= 2000
    assert "would be learnt again" in caplog.text


def test_an_id_names_a_new_row_once_the_wait_has_passed_again():
    days = [(f"day {i}", i * DAY, -1) for i in range(1, 40)]
    log, _ = outcome([("a", 0, 1), ("a", 0, "x"), *days, ("a", 40 * DAY, 2), ("a", 40 * DAY, "y")])
    assert learnt(log) == [(1, "x"), (2, "y")]


def test_a_changed_row_is_answered_but_its_first_answer_is_the_one_learnt_and_scored():
    log, report = outcome([("b", 0, 5), ("a", 0, 1), ("b", 1, "x"), ("a", 2, 2), ("a", 3, "x")])
    assert log[-2:] == [("answer", 2), ("learn", 1, "x")]
    assert (report.rows_repeated, report.overall.accuracy) == (1, 0)


def test_a_row_sent_again_keeps_its_positive_label():
    events = [("a", 0, 1), ("a", 1, "fraud"), ("a", 2, 1), *((str(i), i, i) for i in range(3, 20))]
    _, report = outcome(events, label_on_expiry="ok", max_age=10)
    assert (report.labels, report.rows_expired_by_age) == (1, report.overall.scored - 1)


@pytest.mark.parametrize(
    ("later", "final"),
    [
        ([("a", 3, "y")], "y"),
        ([("a", 3, "y"), ("a", 4, "x")], "x"),
        ([("a", 3, "y"), ("a", 2, "x")], "y"),
        ([("a", 1.5, "y")], "x"),
        ([("a", 1.5, Correction("y"))], "y"),
    ],
)
def test_a_different_label_is_a_correction_unless_it_is_older(later, final):
    learner = recording_learner()
    for event in [("b", 0, 2), ("b", 0, "x"), ("a", 1, 1), ("a", 2, "x"), *later]:
        apply(learner, [event])
    report = learner.report()
    assert learnt(learner.predictor.model.log)[-1] == (1, final)
    assert (report.labels, report.overall.scored) == (2, 2)
    assert report.overall.accuracy == (final == "x") / 2


def test_a_withdrawn_label_leaves_the_scores_and_another_may_take_its_place():
    learner = recording_learner()
    apply(learner, [("b", 0, 2), ("b", 0, "x"), ("a", 1, 1), ("a", 2, "x"), ("a", 3, WITHDRAWN)])
    report = learner.report()
    assert (report.overall.scored, report.recent.scored, report.labels_withdrawn) == (1, 1, 1)
    apply(learner, [("a", 4, "y")])
    report = learner.report()
    assert (report.labels, report.overall.scored, report.overall.accuracy) == (2, 2, 0)


def test_where_only_positives_are_labelled_a_withdrawn_one_is_a_negative():
    rows = [(str(i), i, i) for i in range(3, 20)]
    events = [("a", 0, 1), ("a", 1, "fraud"), ("a", 2, WITHDRAWN), *rows]
    assert outcome(events, label_on_expiry="ok", max_age=10)[1].overall.majority_accuracy > 0.8


def test_a_label_that_is_withdrawn_while_it_is_held_is_never_learnt():
    rows = [(str(i), i, i) for i in range(3, 20)]
    log, report = outcome([("a", 0, 1), ("a", 1, "x"), ("a", 2, WITHDRAWN), *rows], settle_after=5)
    assert (learnt(log), report.labels_held) == ([], 0)
