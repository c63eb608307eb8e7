"""A model file carries the settings for waiting, and the rows that still wait."""

import pytest

from latelearn.errors import SettingsError
from latelearn.join.limits import Limits
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import save_model
from tests.recorder import apply, recording_learner

pytestmark = pytest.mark.usefixtures("recorder")
OWN = {"name": "test:recorder"}


@pytest.fixture
def saved(tmp_path):
    def save(events, has_ids=True, has_times=True, **limits):
        learner = recording_learner(**limits)
        apply(learner, events)
        save_model(learner, tmp_path / "model", has_ids=has_ids, has_times=has_times)
        return tmp_path / "model"

    return save


def test_its_settings_for_waiting_hold_unless_a_flag_gives_another(saved):
    path = saved([], max_age=5.0, label_on_expiry="ok", settle_after=1.0)
    learner = GivenSettings(spec=OWN, load=path, limits={"max_age": 9.0}).new_learner()
    assert learner.join.limits == Limits(max_age=9.0, label_on_expiry="ok", settle_after=1.0)


def test_labels_find_its_rows_and_held_ones_settle_but_neither_is_scored(saved):
    path = saved([("a", 0, 1), ("b", 1, 2), ("a", 2, "x")], settle_after=3.0)
    learner = GivenSettings(spec=OWN, load=path).new_learner()
    apply(learner, [("b", 10, "y")])
    assert learner.predictor.model.log == [("learn", 1, "x"), ("learn", 2, "y")]
    assert (learner.report().labels, learner.report().overall.scored) == (2, 0)


@pytest.mark.parametrize(("has_ids", "has_times"), [(True, True), (False, True), (True, False)])
@pytest.mark.parametrize("limits", [{}, {"label_on_expiry": "y", "max_age": 30.0}], ids=str)
def test_the_history_that_it_has_read_is_not_learnt_or_scored_again(
    saved, has_ids, has_times, limits
):
    rows = [(str(i), float(i), i) for i in range(300)]
    events = sorted(rows + [(str(i), i + 10.5, "x") for i in range(290)], key=lambda e: e[1])
    history, new = events[:400], events[400:]
    path, runs = saved(history, has_ids, has_times, **limits, kept_rows=5), []
    for topics in (events, new):
        learner = GivenSettings(spec=OWN, load=path).new_learner()
        apply(learner, topics)
        runs.append(learner)
    with_history, without = (each.predictor.model.log for each in runs)
    assert [step for step in with_history if step[0] != "answer"] == without
    assert runs[0].report().overall == runs[1].report().overall
    assert runs[0].report().rows_repeated == 205


def test_a_row_that_it_has_read_still_learns_a_label_that_it_has_not(saved):
    path = saved([("1", 0, 1), ("2", 1, 2), ("1", 2, "x")], has_ids=False)
    learner = GivenSettings(spec=OWN, load=path).new_learner()
    apply(learner, [("a", 0, 1), ("b", 1, 2), ("a", 2, "x"), ("b", 3, "y")])
    assert learner.predictor.model.log == [("answer", 1), ("answer", 2), ("learn", 2, "y")]


@pytest.mark.parametrize("limits", [{}, {"max_age": 5.0}, {"label_on_expiry": "y"}], ids=str)
def test_row_numbers_from_one_file_make_no_repeats_in_another(saved, limits):
    path = saved([*((str(i), i, i) for i in range(10)), ("0", 9, "x")], False, False, **limits)
    learner = GivenSettings(spec=OWN, load=path).new_learner()
    apply(learner, [(str(i), 1e9 + i, i) for i in range(10)])
    assert learner.report().rows_repeated == 0


def test_a_threshold_may_change_but_the_model_may_not(saved):
    path = saved([])
    learner = GivenSettings(spec=OWN | {"threshold": 0.2}, load=path).new_learner()
    assert learner.predictor.model.spec.threshold == 0.2
    with pytest.raises(SettingsError, match="--balanced is True, but was False"):
        GivenSettings(spec=OWN | {"balanced": True}, load=path).new_learner()


def test_after_a_fully_labelled_history_negatives_wait_for_the_positives(saved):
    labels = [(str(i), i, "ok" if i % 20 else "fraud") for i in range(400)]
    path = saved([event for i, label in enumerate(labels) for event in ((str(i), i, i), label)])
    limits = {"label_on_expiry": "ok", "max_age": 1000.0}
    learner = GivenSettings(spec=OWN, load=path, limits=limits).new_learner()

    def lessons():
        return [step[2] for step in learner.predictor.model.log if step[0] == "learn"]

    apply(learner, [(str(i), i, i) for i in range(400, 500)])
    assert lessons() == []
    apply(learner, [("499", 500, "fraud"), *((str(i), i, i) for i in range(501, 600))])
    assert lessons().count("ok") == pytest.approx(20, abs=4)
