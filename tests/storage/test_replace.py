"""Another model takes over a partition."""

import numpy as np
import pytest

from latelearn.errors import SettingsError
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of
from tests.kafka.driver import Driver, label, row
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of


def trained(name):
    """On the same kind of rows, with its features and classes met in another order."""
    rows, labels = messy_stream(900, seed=5)
    learner = learner_of(name)
    run(learner, scene_of(rows[::-1], labels[::-1]))
    return learner.predictor


def test_waiting_rows_are_learnt_by_the_new_model_and_scored_by_their_old_answers():
    (rows, labels), runs = messy_stream(900), []
    records = [row(str(i), i, **features) for i, features in enumerate(rows)]
    told = [label(str(i), i + 300, value) for i, value in enumerate(labels)]
    for is_replaced, is_restarted in (False, False), (True, False), (True, True):
        driver = Driver()
        driver.poll(records, told[:599])
        driver.checkpoint()
        if is_replaced:
            driver.learner.replace(trained("panel"))
        if is_restarted:
            driver.checkpoint()
            driver = Driver(driver.checkpoints)
        driver.poll([row("last", 1200, **rows[-1])], told[599:])
        runs.append(driver.learner)
    kept, replaced, restarted = (learner.report() for learner in runs)
    assert (replaced.model, replaced.labels, replaced.rows_waiting) == ("panel", 900, 1)
    assert replaced.overall.accuracy == kept.overall.accuracy
    assert replaced.overall.log_loss == pytest.approx(kept.overall.log_loss)
    assert replaced == restarted
    assert_same_state(runs[1].state(), runs[2].state())


def test_an_untrained_model_learns_from_the_rows_that_waited_for_the_old_one():
    rows, labels = messy_stream(900)
    driver = Driver(given=GivenSettings(spec={"name": "panel"}))
    driver.poll([row(str(i), i, **features) for i, features in enumerate(rows[:800])])
    driver.learner.replace(Predictor(ModelSpec(name="skipe-rnn")))
    driver.poll(
        [row(str(i), i, **rows[i]) for i in range(800, 830)]
    )  # from which it gets its scale
    later = [row(str(i), 1000 + i, **rows[i]) for i in range(830, 900)]
    answers = driver.poll(later, [label(str(i), 900, labels[i]) for i in range(800)])
    assert np.mean([a["prediction"] == t for a, t in zip(answers, labels[830:], strict=True)]) > 0.7


@pytest.mark.parametrize(("name", "other"), [("panel", "skipe-rnn"), ("skipe-rnn", "panel")])
def test_undoing_a_change_gives_the_model_back_what_it_had_noted_with_its_rows(name, other):
    (rows, labels), answers = messy_stream(1200), []
    records = [row(str(i), i, card=f"c{i % 200}", **features) for i, features in enumerate(rows)]
    told = [label(str(i), i + 300, value) for i, value in enumerate(labels)]
    for is_undone in (False, True):
        driver = Driver(given=GivenSettings(spec={"name": name}))
        driver.poll(records[:950], told[:649])
        if is_undone:
            version = model_of(driver.learner.predictor)
            driver.learner.replace(trained(other))
            driver.checkpoint()
            driver = Driver(driver.checkpoints)
            driver.learner.replace(version.predictor())
        answers.append(driver.poll(records[950:], told[649:899]))
    assert answers[0] == answers[1]


def test_rows_from_between_a_change_and_its_undoing_are_learnt_too():
    rows, labels = messy_stream(900)
    records, driver = [row(str(i), i, **features) for i, features in enumerate(rows)], Driver()
    driver.poll(records[:400])
    version = model_of(driver.learner.predictor)
    driver.learner.replace(trained("panel"))
    driver.poll(records[400:800])
    driver.learner.replace(version.predictor())
    answers = driver.poll(records[800:], [label(str(i), 799, labels[i]) for i in range(400, 800)])
    assert np.mean([a["prediction"] == t for a, t in zip(answers, labels[800:], strict=True)]) > 0.7


def test_two_learners_become_one_that_has_every_waiting_row_and_knows_every_repeat():
    (rows, labels), drivers = messy_stream(600), [Driver(), Driver()]
    records = [row(str(i), i, **features) for i, features in enumerate(rows)]
    told = [label(str(i), i + 100, value) for i, value in enumerate(labels)]
    drivers[0].poll(records[:500:2], told[:300:2] + told[301:390:2])  # some in the wrong partition
    drivers[1].poll(records[1:500:2], told[1:300:2] + told[300:390:2])
    drivers[0].learner.absorb(drivers[1].learner)
    drivers[0].checkpoint()
    merged = Driver(drivers[0].checkpoints)
    merged.poll([*records[:4], *records[500:], row("last", 700)], told[390:])
    report = merged.learner.report()
    assert (report.labels, report.rows_repeated, report.rows_waiting) == (600, 4, 1)
    assert (report.rows, report.labels_waiting) == (605, 0)


def test_true_and_1_stay_one_class_when_the_new_model_spells_it_the_other_way():
    old, new = learner_of(), learner_of()
    run(old, scene_of([{"x": 0}, {"x": 1}], [False, True]))
    run(new, scene_of([{"x": 1}, {"x": 0}], [1, 0]))
    old.replace(new.predictor)
    assert list(map(str, old.predictor.schema.classes)) == ["1", "0"]


def test_a_model_for_the_other_task_is_refused():
    learner = learner_of()
    with pytest.raises(SettingsError, match="for regression, and the stream for classification"):
        learner.replace(Predictor(ModelSpec(name="panel", task="regression")))
    assert learner.report().model == "skipe-rnn"
