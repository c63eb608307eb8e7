"""The promises that every model keeps, run as model × check."""

from datetime import UTC, datetime
from itertools import product

import numpy as np
import pytest

from latelearn.features.roles import FREE
from latelearn.formats.batches import NO_ROWS
from latelearn.formats.features import Features
from latelearn.join.merge import LABEL
from latelearn.join.steps import ARRIVE, LEARN, steps_of
from latelearn.models.registry import MODELS
from latelearn.predicting.predictor import Predictor
from tests.features.helpers import accuracy_of
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of

SPECS = {
    f"{name}-{backend}": {"name": name, "backend": backend}
    for name, backends in MODELS.items()
    for backend in backends
} | {
    "aux-net-with-base": {"name": "aux-net", "base_features": ("a", "colour")},
    "panel-balanced": {"name": "panel", "balanced": True},
}


@pytest.fixture(params=SPECS)
def spec(request):
    return SPECS[request.param]


@pytest.fixture
def size(spec):
    return 120 if spec.get("backend") == "torch" else 1500


def learnt(spec, scene, **how):
    learner = learner_of(**spec)
    result, probabilities = run(learner, scene, **how)
    return result, probabilities, learner.state()


@pytest.mark.parametrize("batch", [None, 1, 37])
def test_same_seed_gives_the_same_result_however_batches_are_cut(spec, size, batch):
    scene = scene_of(*messy_stream(size // 3 if batch == 1 else size), delay=7)
    _, expected, expected_state = learnt(spec, scene)
    _, probabilities, state = learnt(spec, scene, batch=batch)
    np.testing.assert_array_equal(probabilities, expected)
    assert_same_state(state, expected_state)


def test_another_seed_gives_another_result(spec, size):
    scene = scene_of(*messy_stream(size // 2))
    assert not np.array_equal(learnt(spec, scene)[1], learnt(spec | {"seed": 1}, scene)[1])


def test_key_order_does_not_matter(spec, size):
    rows, labels = messy_stream(size // 2)
    turned = [dict(reversed(row.items())) if i % 2 else row for i, row in enumerate(rows)]
    np.testing.assert_array_equal(
        learnt(spec, scene_of(turned, labels))[1], learnt(spec, scene_of(rows, labels))[1]
    )


@pytest.mark.parametrize("chunk", [None, 20])
def test_it_learns_while_features_and_classes_come_and_go(spec, size, chunk):
    scene = scene_of(*messy_stream(max(size, 300)), delay=5)
    result, probabilities, _ = learnt(spec, scene, chunk=chunk)
    assert result.scores.accuracy > result.scores.majority_accuracy + 0.15
    np.testing.assert_allclose(probabilities[40:].sum(axis=1), 1, atol=1e-4)
    assert not probabilities[:6].any()
    assert probabilities.shape[1] == 3


def test_constant_tiny_huge_and_absent_values_never_give_nan(spec, size):
    rng = np.random.default_rng(0)
    extremes = [0.0, 5e-324, -1e-300, 1e-30, 1.0, 1e30, -1.7e308, 1.7e308, None]
    rows = [
        {"constant": 3.0, "tiny": 1e-200 * rng.normal(), "wild": extremes[rng.integers(9)]}
        if i % 10
        else {}
        for i in range(size)
    ]
    _, probabilities, _ = learnt(spec, scene_of(rows, rng.integers(2, size=size).tolist()))
    np.testing.assert_allclose(probabilities[1:].sum(axis=1), 1, atol=1e-4)
    assert (probabilities >= 0).all()


@pytest.mark.parametrize("delay", [0, 20])
def test_random_labels_score_at_chance(spec, size, delay):
    rows, _ = messy_stream(2 * size)
    labels = np.random.default_rng(1).integers(2, size=len(rows)).tolist()
    accuracy = learnt(spec, scene_of(rows, labels, delay))[0].scores.accuracy
    assert accuracy < 0.5 + 2 / np.sqrt(len(rows))  # four deviations


def test_a_restored_model_goes_on_exactly_as_the_original(spec, size):
    first, second = (scene_of(*messy_stream(size // 2, seed), delay=3) for seed in (0, 1))
    original = learner_of(**spec)
    run(original, first)
    predictors = [
        original.predictor,
        Predictor.restored(original.predictor.header(), original.predictor.state()),
    ]
    learners = [type(original)(predictor, original.join.limits) for predictor in predictors]
    np.testing.assert_array_equal(*(run(learner, second)[1] for learner in learners))
    assert_same_state(*(learner.state() for learner in learners))


def test_predicting_changes_nothing(spec, size):
    rows, labels = messy_stream(size // 2)
    learner = learner_of(**spec)
    run(learner, scene_of(rows, [*labels[:-1], None]))
    predictor, before = learner.predictor, learner.predictor.state()
    asked = Features.from_dicts([*rows[-3:], {"new": "name", "a": 1.0}])
    predictor.predict(asked)
    assert predictor.reasons(asked, None, 2) == predictor.reasons(asked, None, 2)
    assert_same_state(predictor.state(), before)


def business_stream(size, seed=0):
    """`messy_stream` with an id, a text, a list and a date, which tell nothing."""
    rows, labels = messy_stream(size, seed)
    extras = (
        {
            "card": f"c{i * 7 % 90}",
            "note": f"this is note number {i % 40}",
            "tags": ("x", "y", "z")[: 1 + i % 3],
            "when": datetime.fromtimestamp(20_000.0 * i, UTC),
        }
        for i in range(size)
    )
    return [row | extra for row, extra in zip(rows, extras, strict=True)], labels


def test_ids_texts_lists_and_dates_do_not_depend_on_batch_cuts(spec, size):
    spec, scene = spec | {"entity": ("card",)}, scene_of(*business_stream(size // 3), delay=7)
    whole, cut = learnt(spec, scene), learnt(spec, scene, batch=13)
    np.testing.assert_array_equal(cut[1], whole[1])
    assert_same_state(cut[2], whole[2])


def test_it_learns_rows_twice_in_any_order_and_rows_that_it_never_saw(spec, size):
    """Some lessons are wrong at first, as before a correction. Class 1 is taught before class 0."""
    rng, count = np.random.default_rng(0), size // 3
    labels = rng.integers(2, size=count)
    features = Features.from_dicts([{"a": rng.normal(4.0 * y), f"n{y}": 1.0} for y in labels])
    predictor = learner_of(**spec).predictor
    predictor.schema.classes += [0, 1]
    table = predictor.table_of(predictor.features.encode(features, None))
    seen, order = np.arange(count // 2, count), rng.permutation(count)
    for kind, rows, targets in (
        (LEARN, np.flatnonzero(labels)[:2], [1, 1]),
        (ARRIVE, seen, [-1] * len(seen)),
        (LEARN, seen[:3], 1 - labels[seen[:3]]),
        *[(LEARN, order, labels[order])] * 3,
    ):
        predictor.run(steps_of([kind] * len(rows), rows, targets), table)
    predictions = predictor.predict(features)
    np.testing.assert_allclose(predictions.probabilities.sum(axis=1), 1, atol=1e-4)
    assert (predictions.best == labels).mean() > 0.9


def test_indices_that_are_evicted_serve_other_features_through_a_restart(spec, size):
    """Junk takes every index, and rows that hold it still wait when it goes."""
    rng, size = np.random.default_rng(0), max(size, 400)
    labels = rng.integers(2, size=size).tolist()
    rows = [
        {"a": rng.normal()} | ({f"junk{i}": rng.normal()} if i < 50 else {"new": rng.normal(5 * y)})
        for i, y in enumerate(labels)
    ]
    learner = learner_of(**spec)
    learner.predictor.features._vocabulary._max_features = 24
    probabilities = run(learner, scene_of(rows, labels, delay=30))[1]
    original = learner.predictor
    assert [column.name for column in original.schema.columns[:2]] == ["a", "new"]
    assert original.schema.columns[2:] == [FREE] * 22
    assert accuracy_of(learner, probabilities, labels, size - 100) > 0.9
    copy = Predictor.restored(original.header(), original.state())
    scene = scene_of(*messy_stream(40))
    learners = [type(learner)(each, learner.join.limits) for each in (original, copy)]
    np.testing.assert_array_equal(*(run(each, scene)[1] for each in learners))
    assert_same_state(copy.state(), original.state())


@pytest.mark.parametrize(("first", "second"), list(product(MODELS, repeat=2)))
def test_any_model_learns_the_rows_that_waited_for_any_other(first, second):
    rows, labels = business_stream(700)
    learner = learner_of(first, entity=("card",))
    run(learner, scene_of(rows, labels[:100] + [None] * 600))
    other = learner_of(second, entity=("card",))
    run(other, scene_of(business_stream(80, seed=1)[0][::-1], ["dog"] + [None] * 79))
    learner.replace(other.predictor)
    late = scene_of(rows, [None] * 100 + labels[100:]).labels
    learner.apply(NO_ROWS, late, np.full(len(late), LABEL, np.uint8))
    assert (learner.report().labels, learner.report().rows_waiting) == (700, 0)
    guesses = learner.predictor.predict(Features.from_dicts(rows[-200:])).labels()
    assert (np.array(guesses) == labels[-200:]).mean() > 0.7
