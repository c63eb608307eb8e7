"""Every kind of model learns from ids, words and entities, in bounded memory."""

import numpy as np
import pytest

from latelearn.features import target_encoder
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from tests.features.helpers import accuracy_of
from tests.streams import assert_same_state, learner_of, run, scene_of

models = pytest.mark.parametrize("name", ["skipe-rnn", "aux-net", "odl", "panel"])


def merchants(size, count=1000, classes=2):
    rng = np.random.default_rng(0)
    truth, which = rng.integers(classes, size=count), rng.integers(count, size=size)
    return [{"merchant": f"m{m}", "x": rng.normal()} for m in which], truth[which].tolist()


def messages(size):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), 6)) for _ in range(300)]
    labels = rng.integers(2, size=size)
    texts = ([*rng.choice(words[20:], 8), words[10 * y + rng.integers(10)]] for y in labels)
    return [{"note": " ".join(rng.permutation(text))} for text in texts], labels.tolist()


def machines(size):
    """Each has its own normal temperature, and fails when it runs hot for itself."""
    rng = np.random.default_rng(0)
    level, which = rng.normal(70, 10, 500), rng.integers(500, size=size)
    fails = rng.random(size) < 0.05
    heat = level[which] + rng.normal(size=size) + 4 * fails
    rows = [{"machine": float(m), "heat": h} for m, h in zip(which, heat, strict=True)]
    return rows, fails.tolist()


def roc_auc(scores, labels):
    ranks, labels = np.argsort(np.argsort(scores)), np.array(labels)
    return (ranks[labels].mean() - (labels.sum() - 1) / 2) / (~labels).sum()


@models
@pytest.mark.parametrize(("stream", "size"), [(merchants, 10_000), (messages, 3000)])
def test_a_label_that_depends_on_an_id_or_a_word_is_learnt(name, stream, size):
    (rows, labels), learner = stream(size), learner_of(name)
    probabilities = run(learner, scene_of(rows, labels, delay=100))[1]
    assert accuracy_of(learner, probabilities, labels, size * 2 // 3) > 0.95


def test_ids_tell_many_classes_apart():
    (rows, labels), learner = merchants(8000, 300, classes=20), learner_of("odl")
    assert accuracy_of(learner, run(learner, scene_of(rows, labels))[1], labels, 6000) > 0.9


def test_a_rows_own_label_never_reaches_it_through_its_id():
    labels, learner = np.random.default_rng(0).integers(2, size=3000).tolist(), learner_of()
    run(learner, scene_of([{"id": f"r{i}"} for i in range(3000)], labels, delay=5))
    index = [c.role for c in learner.predictor.schema.columns].index("labels")
    sample = learner.predictor.model.state()
    assert (sample["scaler.seen"][index] > 2000, sample["scaler.squares"][index]) == (True, 0)


@models
def test_an_entitys_own_level_shows_a_failure(name):
    (rows, labels), learner = machines(12_000), learner_of(name, entity=("machine",))
    probabilities = run(learner, scene_of(rows, labels, delay=100))[1]
    failure = probabilities[6000:, learner.predictor.schema.classes.index(True)]
    assert roc_auc(failure, labels[6000:]) > 0.95


def test_an_entitys_recent_labels_follow_it_as_it_changes():
    rng = np.random.default_rng(0)
    which = rng.integers(20, size=6000)
    labels = [int((i + 37 * m) // 500 % 2) for i, m in enumerate(which)]
    learner = learner_of("odl", entity=("card",))
    probabilities = run(learner, scene_of([{"card": f"c{m}"} for m in which], labels))[1]
    assert accuracy_of(learner, probabilities, labels, 3000) > 0.85


@pytest.fixture
def small_tables(monkeypatch):
    monkeypatch.setattr(target_encoder, "MAX_WEIGHTS", 1024)


def crowded(size):
    """Regular merchants among ids that never come again."""
    rows, labels = merchants(size, 150)
    return [r | {"merchant": f"once{i}"} if i % 2 else r for i, r in enumerate(rows)], labels


def test_full_tables_stay_their_size_and_keep_the_ids_that_recur(small_tables):
    (rows, labels), learner = crowded(12_000), learner_of()
    probabilities = run(learner, scene_of(rows, labels))[1]
    assert accuracy_of(learner, probabilities[::2], labels[::2], 4000) > 0.97
    state = learner.predictor.state()
    assert len(state["features.target_encoder.key"]) <= 1024
    assert learner.predictor.features.histories_dropped > 5000


def test_full_tables_do_not_depend_on_batch_cuts_or_on_a_restart(small_tables):
    rows, labels = crowded(3000)
    scenes = scene_of(rows[:1700], labels[:1700]), scene_of(rows[1700:], labels[1700:])
    whole, cut = (learner_of().predictor for _ in range(2))
    for scene in scenes:
        expected = run(Learner(whole, Limits()), scene)[1]
        np.testing.assert_array_equal(run(Learner(cut, Limits()), scene, batch=37)[1], expected)
        cut = Predictor.restored(cut.header(), cut.state())
        cut.predict(Features.from_dicts([*rows[::50], {"new": "name"}]))
        assert_same_state(cut.state(), whole.state())
