"""The store beside a real join and real models, through checkpoints, files and changes of model."""

import json
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest

from latelearn import SkipERNN, backtest, load
from latelearn.formats.batches import NO_LABELS, Rows
from latelearn.formats.features import Features
from latelearn.join.merge import merge
from latelearn.kafka.settings import WorkerSettings
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import model_of, read_model, save_model
from latelearn.training.learner import Learner
from tests.entities.payments import frame_of
from tests.kafka.driver import NOW, Driver, label, row
from tests.streams import assert_same_state, learner_of, scene_of

CARDS = {"entity": ("card", "card+shop")}


def bursts(size, seed=0, start=NOW - 1e6):
    """Rows and labels as a topic has them. A card's third quick payment on is a fraud."""
    rng, rows, labels, time = np.random.default_rng(seed), [], [], start
    while len(rows) < size:
        card, time = int(rng.integers(300)), time + 200
        for n in range(6 if rng.random() < 0.03 else 1):
            id_, at = f"{seed}-{len(rows)}", time + 5 * n
            rows.append(row(id_, at, card=card, shop=f"s{rng.integers(9)}", amount=rng.random()))
            labels.append(label(id_, at + 1, int(n >= 2)))
    return rows, labels


def burst(card, time=NOW - 100):
    return [row(f"{card}-{n}", time + 5 * n, card=card, shop="s1", amount=0.5) for n in range(6)]


def driver_of(checkpoints=None, **settings):
    return Driver(checkpoints, GivenSettings(spec=CARDS), WorkerSettings(**settings))


def applied(learner, rows, labels):
    scene = scene_of(rows, labels, delay=3)
    return learner.apply(scene.rows, scene.labels, merge(scene.rows.times, scene.labels.times))


def asked(learner, **features):
    values = learner.predictor.features.entities.asked(Features.from_dicts([features]), None)
    return frame_of(values).iloc[0]


def test_a_burst_is_learnt_and_its_reason_names_the_window():
    driver = driver_of(reasons=2)
    driver.poll(*bursts(3000))
    first, *_, sixth = driver.poll(burst(7), after=5)
    assert first["probabilities"]["1"] < 0.1 < 0.8 < sixth["probabilities"]["1"]
    reasons = {reason["feature"]: reason for reason in sixth["reasons"]}
    assert reasons["card"]["effect"] > 0
    assert any(": 6 rows in 1" in reason["text"] for reason in reasons.values())


def test_a_worker_that_is_restarted_again_and_again_answers_as_one_that_is_not():
    (rows, labels), whole, restarted = bursts(1500), driver_of(), driver_of()
    for first in range(0, 1500, 100):
        part = rows[first : first + 100], labels[first : first + 100]
        assert restarted.poll(*part) == whole.poll(*part)
        assert restarted.poll(after=5) == whole.poll(after=5)
        restarted.checkpoint()
        now = restarted.now
        restarted = driver_of(restarted.checkpoints)
        restarted.now = now
    assert_same_state(restarted.learner.entities.export(), whole.learner.entities.export())


def test_a_checkpoint_costs_what_has_changed():
    driver = driver_of()
    driver.poll([row(f"r{n}", NOW - 1e5 + n, card=n, shop="s") for n in range(5000)])
    sizes = []
    for rows in ([], burst(7)):
        driver.poll(rows, after=5)
        records = driver.checkpoint()
        sizes.append(sum(len(value or "") for key, value in records.items() if b"entities" in key))
    assert 0 < sizes[1] < sizes[0] / 50


def test_a_repeat_or_a_withdrawn_label_leaves_no_trace():
    (rows, labels), plain, repeated = bursts(200), driver_of(), driver_of()
    plain.poll(rows, labels[1:])
    repeated.poll(rows, labels)
    withdrawal = labels[0] | {"label": None, "correction": True, "time": NOW - 10}
    repeated.poll(rows[:50], [*labels[1:50], withdrawal], after=5)
    for each in (plain, repeated):
        each.poll([row("last", NOW, card=-1)], after=5)
        each.poll(after=5)
    features = rows[0]["features"]
    found, expected = (asked(each.learner, **features).sort_index() for each in (repeated, plain))
    pd.testing.assert_series_equal(found, expected)


def test_the_histories_outlive_a_model_that_has_no_entities():
    rows = [{"card": f"c{n % 3}"} for n in range(90)]
    learner = learner_of(entity=("card",), windows=("all",))
    applied(learner, rows, [0, 1] * 45)
    version = model_of(learner.predictor)
    learner.replace(learner_of("odl").predictor)
    later = Rows(list("abc"), 100 + np.arange(3.0), Features.from_dicts(rows[:3]))
    learner.apply(later, NO_LABELS, np.zeros(3, np.uint8))
    learner = Learner.restored(
        learner.header(), learner.state(), {1: [*learner.save_changes(1, 1)]}
    )
    learner.replace(version.predictor())
    assert asked(learner, card="c0")[["card: count", "card: label count"]].tolist() == [32, 30]


def test_a_new_models_file_adds_only_the_entities_that_the_stream_lacks(tmp_path):
    rows, spec = [{"card": "c", "shop": "s"}] * 20, {"windows": ("all",)}
    learner, other = (
        learner_of(entity=("card",), **spec),
        learner_of(entity=("card", "shop"), **spec),
    )
    applied(learner, rows[:5], [0] * 5)
    applied(other, rows, [0] * 20)
    save_model(other, tmp_path / "model")
    learner.replace(read_model(tmp_path / "model").predictor())
    assert asked(learner, **rows[0])[["card: count", "shop: count"]].tolist() == [6, 21]


def test_two_models_become_one_with_both_histories():
    learner, other = (learner_of(entity=("card",), windows=("all",)) for _ in range(2))
    applied(learner, [{"card": "c"}] * 5, [0] * 5)
    applied(other, [{"card": "c"}] * 9, [1] * 9)
    learner.absorb(other)
    assert asked(learner, card="c")[["card: count", "card: label count"]].tolist() == [15, 14]


@pytest.mark.parametrize("card", [17, 17.0, "17"])
def test_an_id_or_an_amount_counts_however_it_is_written(card):
    driver = Driver(
        given=GivenSettings(spec={"entity": ("card",), "number": ("fee",), "windows": ("all",)})
    )
    driver.poll(
        [row("a", NOW, card=17, fee="3 EUR"), json.dumps(row("b", NOW, card=card, fee=4)).encode()]
    )
    found = asked(driver.learner, card="17", fee=1.0)
    assert found[["card: count", "card: sum of fee"]].tolist() == [3, 8]


def test_many_classes_each_have_their_rate():
    labels = ["a", "b", "c"] * 100
    values = applied(
        learner_of(entity=("card",)), [{"card": x} for x in labels], labels
    ).entity_values
    last = frame_of(values).iloc[-1]
    assert last["card: rate of c"] > 0.9 > 0.1 > last["card: rate of a"]


@pytest.mark.parametrize("time", ["time", None])
def test_python_gives_the_answers_of_a_backtest_and_keeps_the_histories(time, tmp_path):
    rows, labels = bursts(1500)
    frame = pd.DataFrame([each["features"] | {"time": each["time"]} for each in rows])
    frame, y = frame.drop(columns=[] if time else ["time"]), [each["label"] for each in labels]
    result = backtest(frame.assign(label=y), entity="card", time=time, delay=20, progress=False)
    model = SkipERNN(entity="card", time=time)
    predictions = model.predict_then_learn(frame, y, delay=20)
    assert model.windows == result.model.windows == ([] if time else ["rows"])
    assert predictions[21:].tolist() == result.predictions["prediction"][21:].tolist()
    assert any("card#count in" in name for name in result.examples.columns)
    model.save(tmp_path / "model")
    last = frame.iloc[-1].to_dict()
    for other in (load(tmp_path / "model"), deepcopy(model)):
        other.time = time
        assert other.predict_proba_one(last) == model.predict_proba_one(last)
