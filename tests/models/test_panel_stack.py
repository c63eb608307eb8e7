"""What the panel's sparse regression, boosted trees and stack promise, for classes and numbers."""

import threading
from itertools import pairwise

import numpy as np
import pytest

from latelearn.errors import SettingsError
from latelearn.formats.features import Features
from latelearn.join.steps import ARRIVE, LEARN, steps_of
from latelearn.models.contract import Standing
from latelearn.models.panel.combiners.stack import Stack
from latelearn.models.panel.members import boosted
from latelearn.models.panel.trees import fitting
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from tests.streams import assert_same_state

SECOND = ("sparse", "boosted")


def panel_of(members=SECOND, task="classification"):
    return Predictor(ModelSpec(name="panel", task=task, options={"members": members}))


class Stream:
    """A stream whose steps can be taken in any parts, by any predictor with the same schema."""

    def __init__(self, predictor, rows, targets, delay=0):
        features = rows if isinstance(rows, Features) else Features.from_dicts(rows)
        size = len(features)
        if predictor.has_classes:
            predictor.schema.classes[:] = range(int(max(targets)) + 1)
        self.table = predictor.table_of(predictor.features.encode(features, None, grow=True))
        order = np.argsort(np.r_[np.arange(size), np.arange(size) + delay + 0.5])
        kind, row = np.where(order < size, ARRIVE, LEARN), order % size
        target = np.where(order < size, -1, np.asarray(targets)[row])
        self.steps = steps_of(kind, row, target, has_classes=predictor.has_classes)

    def take(self, predictor, part=slice(None)):
        """Returns the probabilities of class 1, or the estimates."""
        predictor.model.run(self.steps.take(part), self.table, predictor.schema)
        return self.table.probabilities[:, 1] if predictor.has_classes else self.table.answer[:, 0]


def answers(rows, targets, delay=0, **panel):
    predictor = panel_of(**panel)
    return Stream(predictor, rows, targets, delay).take(predictor)


def estimates(rows, targets, delay=0):
    return answers(rows, targets, delay, task="regression")


def numbers(matrix):
    return Features.from_matrix([f"x{i}" for i in range(matrix.shape[1])], matrix)


def ids(**columns):
    return [
        {name: f"{name}{code}" for name, code in zip(columns, codes, strict=True)}
        for codes in zip(*columns.values(), strict=True)
    ]


def test_a_label_that_depends_on_which_of_1000_merchants_it_is_is_learnt(random):
    merchant = random.integers(1000, size=8000)
    labels = random.integers(2, size=1000)[merchant]
    given = answers(ids(merchant=merchant), labels, delay=50)
    assert ((given > 0.5) == labels)[-2000:].mean() > 0.97


def test_a_pair_of_ids_earns_weight_where_neither_says_anything_alone(random):
    user, item, noise = random.integers(25, size=(3, 8000))
    labels = random.integers(2, size=(25, 25))[user, item]
    given = answers(ids(user=user, item=item, noise=noise), labels, members=["sparse"])
    assert ((given > 0.5) == labels)[-2000:].mean() > 0.95


def test_words_are_learnt(random):
    labels = random.integers(2, size=1500)
    filler = ["".join(random.choice(list("abcdefgh"), 4)) for _ in range(400)]
    cues = [["hello", "lunch", "home"], ["winner", "prize", "claim"]]
    rows = [
        {"text": " ".join([*random.choice(filler, 8), random.choice(cues[label])])}
        for label in labels
    ]
    assert ((answers(rows, labels, delay=20) > 0.5) == labels)[-1000:].mean() > 0.97


def test_a_categorys_encoding_follows_a_passing_spell(random):
    airport, spell = random.integers(4, size=12_000), np.arange(12_000) // 600
    labels = (random.integers(4, size=20)[spell] == airport).astype(int)
    given = answers(ids(airport=airport), labels, members=["sparse"])
    assert ((given > 0.5) == labels)[np.arange(12_000) % 600 > 300][-2000:].mean() > 0.9


def test_classes_that_come_in_runs_swing_and_keep_the_trees_in_play(random):
    labels = np.repeat(random.integers(4, size=60), 80)
    matrix = random.normal(size=(len(labels), 4)) + 2 * np.eye(4)[labels]

    def swing_and_trees_share(order):
        predictor = panel_of()
        Stream(predictor, numbers(matrix[order]), labels[order], 500).take(predictor)
        state = predictor.model.state()
        return state["stack.totals"][-1], state["stack.shares"][-1]

    swing, share = swing_and_trees_share(slice(None))
    assert swing > 30
    assert share > 0.8
    assert swing_and_trees_share(random.permutation(len(labels)))[0] < 3


def test_memory_is_bounded_however_many_ids_come(random):
    predictor = panel_of(["sparse"])
    stream = Stream(predictor, ids(a=range(5000), b=range(5000)), random.integers(2, size=5000))
    size, names = 1_000_000, stream.table.token[:2] >> np.uint64(43) << np.uint64(43)
    for _ in range(size // 5000):
        stream.table.token[:] = (random.integers(2**43, size=(5000, 2), dtype="u8") | names).ravel()
        stream.take(predictor)
    assert sum(array.nbytes for array in predictor.model.state().values()) < 20e6


def test_probabilities_are_calibrated_when_one_row_in_200_is_positive(random):
    x = random.normal(size=(60_000, 3))
    chance = 1 / (1 + np.exp(6.4 - 1.5 * x[:, 0]))
    labels = (random.random(len(x)) < chance).astype(int)
    predictor = Predictor(ModelSpec(name="panel"))
    given = Stream(predictor, numbers(x), labels, delay=500).take(predictor)[20_000:]
    chance = chance[20_000:]

    def loss(p):
        return -(chance * np.log(p) + (1 - chance) * np.log1p(-p)).mean()

    assert given.mean() == pytest.approx(chance.mean(), rel=0.15)
    assert loss(given) < 1.05 * loss(chance)


def mixed(random, size, task):
    x, shop = random.normal(size=(size, 2)), random.integers(9, size=size)
    rows = [{"a": a, "b": b, "shop": f"s{s}"} for (a, b), s in zip(x.tolist(), shop, strict=True)]
    value = x[:, 0] * x[:, 1] + shop % 2
    return rows, value if task == "regression" else (value > 0.5).astype(int)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_restored_at_any_point_of_a_fit_goes_on_exactly(random, task):
    data, whole, cut = mixed(random, 700, task), panel_of(task=task), panel_of(task=task)
    expected, stream = Stream(whole, *data, delay=9).take(whole), Stream(cut, *data, delay=9)
    for first, stop in pairwise([0, 5, 13, 21, *range(30, 1400, 61), 1400]):
        given = stream.take(cut, slice(first, stop))
        cut = Predictor.restored(cut.header(), cut.state())
    np.testing.assert_array_equal(given, expected)
    assert_same_state(cut.model.state(), whole.model.state())


def test_rows_are_answered_and_state_is_taken_while_a_fit_runs(random, monkeypatch):
    data, may_finish, finished = mixed(random, 400, "classification"), threading.Event(), []
    expected = answers(*data)

    def slow_fit(*arguments, fit=fitting.fit, **how):
        finished.append(may_finish.wait(60))
        return fit(*arguments, **how)

    monkeypatch.setattr(fitting, "fit", slow_fit)
    predictor = panel_of()
    stream = Stream(predictor, *data)
    stream.take(predictor, slice(280))  # the first fit begins with the 100th label
    predictor.state()
    assert not finished
    may_finish.set()
    np.testing.assert_array_equal(stream.take(predictor, slice(280, None)), expected)
    assert len(finished) > 1


@pytest.mark.parametrize(("weight", "growth"), [(1.0, 0.13), (0.26, 0.5), (0.01, 1.0)])
def test_fits_come_further_apart_as_the_trees_have_less_weight(monkeypatch, weight, growth):
    began, targets = [], np.arange(70_000) % 2

    def fit(self, batch, classes, examples):
        began.append(examples)
        return fitting.new_ensemble()

    monkeypatch.setattr(boosted.Boosted, "fit", fit)
    monkeypatch.setattr(Stack, "standing", lambda *_: Standing(0.0, weight))
    answers(numbers(targets[:, None] * 1.0), targets, members=["boosted"])
    assert began[-1] / began[-2] == pytest.approx(1 + growth, abs=0.01)


@pytest.mark.parametrize("member", ["linear", "network", *SECOND])
def test_corrections_take_back_what_the_wrong_labels_taught(random, member):
    x = random.normal(size=(3000, 2))
    labels, predictor = (x[:, 0] > 0).astype(int), panel_of([member])
    stream = Stream(predictor, numbers(x), labels)
    # Each positive is first called a negative, and corrected at once.
    is_corrected = stream.steps.label == 1
    steps = stream.steps.take(np.arange(len(is_corrected)).repeat(1 + is_corrected))
    wrong, right = np.flatnonzero(steps.label == 1).reshape(-1, 2).T
    steps.label[wrong] = steps.target[wrong] = steps.replaces[right] = 0
    stream.steps = steps
    assert stream.take(predictor)[2000:][x[2000:, 0] > 0.5].mean() > 0.9


def test_a_forgotten_index_has_no_effect_left(random):
    x = random.normal(size=(1500, 2))
    predictor = Predictor(ModelSpec(name="panel"))
    Stream(predictor, numbers(x), (x[:, 0] > 0).astype(int)).take(predictor)

    def effect():
        low, high = predictor.predict(numbers(np.array([[-2.0, 0], [2, 0]]))).probabilities[:, 1]
        return abs(high - low)

    assert effect() > 0.9
    predictor.model.forget(np.array([0], np.int32))
    assert effect() < 0.1


def test_the_count_of_parameters_is_that_of_the_stored_weights(random):
    predictor = panel_of(["sparse"])
    Stream(predictor, *mixed(random, 300, "classification")).take(predictor)

    def counted_and_stored(one):
        weights = one.model.state()["sparse.sums"]
        return one.model.internals(one.schema).parameters, len(weights)

    count, stored = counted_and_stored(predictor)
    assert count == stored > 10
    predictor.model.forget(np.array([0], np.int32))
    restored = Predictor.restored(predictor.header(), predictor.state())
    assert counted_and_stored(predictor) == counted_and_stored(restored) == (count - 1, count - 1)


def curve(random, size=2500):
    x = random.normal(size=(size, 3))
    return numbers(x), abs(x[:, 0]) * 3 + x[:, 1] + 0.1 * random.normal(size=size)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1.7e9, 1), (0, 1e-30), (-1e60, 1e55)])
def test_numbers_of_any_scale_are_learnt_alike(random, origin, unit):
    rows, targets = curve(random)
    given = (estimates(rows, origin + unit * targets, delay=5) - origin) / unit
    assert np.isnan(given[:6]).all()
    assert np.isfinite(given[6:]).all()
    assert abs(given - targets)[-500:].mean() < 0.3  # their median errs by 1.6


@pytest.mark.parametrize("position", [0, 3, 9, 1200])
def test_one_wild_label_does_no_lasting_harm(random, position):
    rows, targets = curve(random)
    wild = np.where(np.arange(len(targets)) == position, 1e30, targets)
    errors = [abs(estimates(rows, each) - targets)[-500:].mean() for each in (targets, wild)]
    assert errors[1] < 1.2 * errors[0]


def test_a_target_that_is_long_constant_is_answered_exactly_and_then_learnt(random):
    rows, targets = curve(random)
    targets[:300] = 4.0
    given = estimates(rows, targets)
    assert (given[1:300] == 4).all()
    assert abs(given - targets)[-500:].mean() < 0.5


def test_a_member_that_only_classifies_is_refused_for_numbers():
    with pytest.raises(
        SettingsError, match="no member 'bayes'; choose from sparse, boosted, which"
    ):
        panel_of(["bayes"], "regression")
