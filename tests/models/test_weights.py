"""Every model honours a row's weight, and takes a label back as far as it can."""

import numpy as np
import pytest

from latelearn.formats.features import Features
from latelearn.join.steps import ARRIVE, LEARN, steps_of
from latelearn.models.panel.members import MEMBERS
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor

COMPILED = {name: {"name": name} for name in ("skipe-rnn", "aux-net", "odl", "panel")}
OWN = {name: {"name": f"tests.models.own_factories:{name}"} for name in ("network", "logistic")}
OWN["bayes"] = {"name": "tests.models.own_factories:bayes"}  # which takes no weight
ALONE = {
    name: {"name": "panel", "options": {"members": name}}
    for name, member in MEMBERS.items()
    if member.is_default
}


def stream(size, bias=0.0):
    """Rows, their labels, and the chance that each had of class 1."""
    random = np.random.default_rng(0)
    x = random.normal(size=(size, 3))
    chance = 1 / (1 + np.exp(-bias - x[:, 0] - 0.5 * x[:, 1]))
    return x, (random.random(size) < chance).astype(int), chance


def answers(spec, x, labelled):
    """`labelled` are (row, label, former, weight), each of which follows its row at once."""
    predictor = Predictor(ModelSpec(**spec))
    predictor.schema.classes += [0, 1] * predictor.has_classes
    features = Features.from_matrix(["a", "b", "c"], x) if isinstance(x, np.ndarray) else x
    table = predictor.table_of(predictor.features.encode(features, None))
    arrivals = np.c_[np.arange(len(x)), np.full((len(x), 2), np.nan), np.ones(len(x))]
    events = np.r_[arrivals, labelled]
    order = np.argsort(events[:, 0], kind="stable")
    row, target, former, weight = events[order].T.copy()
    steps = steps_of(
        np.where(order < len(x), ARRIVE, LEARN),
        row,
        np.nan_to_num(target, nan=-1),
        has_classes=predictor.has_classes,
    )
    predictor.run(steps._replace(target=target, replaces=former, weight=weight), table)
    return table.probabilities[:, 1] if predictor.has_classes else table.answer[:, 0]


def told(rows, labels, former=np.nan, weight=1.0):
    return np.column_stack(np.broadcast_arrays(rows, labels, former, weight)).astype(float)


@pytest.mark.parametrize("name", COMPILED)
def test_negatives_sampled_1_in_10_and_weighted_by_10_give_the_same_probabilities(name):
    x, labels, chance = stream(60_000, bias=-3.5)
    kept = np.flatnonzero(labels | (np.arange(len(x)) % 10 == 0))
    labelled = told(np.arange(len(kept)), labels[kept], weight=10 - 9 * labels[kept])
    given, later = answers(COMPILED[name], x[kept], labelled), kept > len(x) // 4
    weights = labelled[later, 3]
    assert given[later] @ weights == pytest.approx(chance[kept][later] @ weights, rel=0.1)


@pytest.mark.parametrize("name", ALONE)
@pytest.mark.parametrize("weight", [0.25, 4.0])
def test_each_member_counts_a_class_by_its_weight(name, weight):
    x, labels, _ = stream(3000)
    given = answers(
        ALONE[name], x[::-1].copy(), told(np.arange(3000), labels, weight=weight**labels)
    )
    # The discriminant trusts the classes' shares by half, and the forest's leaves are small.
    power = {"discriminant": 0.5, "forest": 0.7}.get(name, 1)
    expected = weight**power / (1 + weight**power)
    assert given[1000:].mean() == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("name", OWN)
def test_a_users_own_model_counts_a_class_by_its_weight(name):
    x, labels, _ = stream(1200)
    labelled = told(np.arange(1200), labels, weight=3.0**labels)
    assert answers(OWN[name], x[::-1].copy(), labelled)[800:].mean() == pytest.approx(
        0.75, abs=0.07
    )


@pytest.mark.parametrize("name", COMPILED)
def test_rare_heavy_rows_unsettle_nothing(name):
    x, labels, chance = stream(8000)
    weights = np.where(np.arange(8000) % 50, 1, 20)
    weights[3000] = 10**9
    given = answers(COMPILED[name], x, told(np.arange(8000), labels, weight=weights))
    assert abs(given - chance)[4000:].mean() < 0.1


@pytest.mark.parametrize("name", [*COMPILED, *ALONE])
@pytest.mark.parametrize("then", [np.nan, 0], ids=["withdrawn", "corrected"])
def test_false_labels_that_are_taken_back_leave_no_bias(name, then):
    x, labels, _ = stream(4000, bias=-1)
    rows, spec = np.arange(4000), (COMPILED | ALONE)[name]
    false = (rows % 3 == 0) & (rows > 10) & (np.isnan(then) | (labels == 0))
    labelled = np.r_[told(rows, np.where(false, 1, labels)), told(rows[false], then, former=1)]
    given, clean = answers(spec, x, labelled), answers(spec, x, told(rows, labels))
    assert given[1000:].mean() == pytest.approx(clean[1000:].mean(), abs=0.03)


def test_the_target_encoder_weighs_and_takes_back():
    def encoding(*labelled):
        predictor = Predictor(ModelSpec(name="odl", text=("note",)))
        predictor.schema.classes += [0, 1]
        rows = predictor.features.encode(Features.from_dicts([{"note": "word"}]), None)
        target, former, weight = np.array([*labelled, (-1, np.nan, 1)], float).T.copy()
        steps = steps_of([LEARN] * len(labelled) + [ARRIVE], [0] * len(target), np.fmax(target, -1))
        steps = steps._replace(target=target, replaces=former, weight=weight)
        predictor.features.run(steps, predictor.table_of(rows))
        return rows.value[-1]

    once, twice, before = (1, np.nan, 1), (1, np.nan, 2), [(0, np.nan, 1), (1, np.nan, 1)] * 10
    assert encoding(twice) == pytest.approx(encoding(once, once), rel=0.1)
    moved = encoding(*before, once) - encoding(*before)
    assert abs(encoding(*before, once, (np.nan, 1, 1)) - encoding(*before)) < 0.25 * abs(moved)


@pytest.mark.parametrize("name", ["skipe-rnn", "aux-net"])
def test_a_twin_weighs_and_takes_back_as_its_model_does(name):
    x, labels, _ = stream(60)
    rows = np.arange(60)
    labelled = np.r_[
        told(rows, labels, weight=0.5 + rows % 3),
        told(rows[9::7], 1 - labels[9::7], labels[9::7], 0.7),
        told(rows[10::7], np.nan, labels[10::7]),
    ]
    own, twin = (answers({"name": name, "backend": b}, x, labelled) for b in ("numba", "torch"))
    np.testing.assert_allclose(own, twin, atol=2e-3)
