"""A second model beside the champion."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from latelearn.errors import SettingsError
from latelearn.formats.batches import Answer, Labels, Rows
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.checkpoint import Journal
from latelearn.storage.model_file import model_of, parse_model, read_model, save_model
from latelearn.training.challenger import Origin
from latelearn.training.learner import Learner
from tests.streams import assert_same_state, learner_of

ORIGIN, SIZE, BEGINS = Origin("1", "new.model"), 4000, 1200
CARD, SHOP = {"entity": ("card",)}, {"entity": ("shop",), "windows": ("90s",)}
NUMBERS = {"task": "regression", "name": "panel"}
# The champion's settings, the challenger's, and whether the challenger needs a store of its own.
PAIRS = {
    "other kind": ({}, {"name": "panel"}, False),
    "same entities": (CARD, CARD | {"seed": 1}, False),
    "other entities": (CARD, SHOP, True),
    "only the challenger has entities": ({}, CARD, True),
    "only the champion has entities": (CARD, {}, False),
    "regression": (NUMBERS, NUMBERS | {"objective": "median"}, False),
}


class Stream:
    """One class is rare, and is known sooner. A tenth of the rows come twice."""

    def __init__(self, seed=0, task="classification", names=("ok", "bad")):
        rng = np.random.default_rng(seed)
        x, card = rng.normal(size=SIZE), rng.integers(60, size=SIZE)
        risk = x + (card < 9) + rng.logistic(size=SIZE) / 2
        self.is_bad = risk > 1.3
        self.labels = risk if task == "regression" else np.array(names)[1 * self.is_bad]
        self.label_times = np.arange(SIZE) + rng.exponential(np.where(self.is_bad, 10, 150))
        self.rows = [
            {"x": x[i], "price": np.exp(x[i - 1]), "card": f"c{card[i]}", "shop": f"s{i % 7}"}
            | {f"brief{i // 100}": 1.0}
            for i in range(SIZE)
        ]

    def feed(self, learner, first, stop, step=500, **how):
        """Returns the answers, as bytes."""
        answers = []
        for begin, end in pairwise([*range(first, stop, step), stop]):
            times = np.arange(begin, end, dtype=float)
            times = np.sort(np.r_[times, times[times % 10 == 9] + 0.5])
            numbers = times.astype(int)
            due = np.flatnonzero((begin <= self.label_times) & (self.label_times < end))
            due = due[np.argsort(self.label_times[due])]
            rows = Rows(ids(numbers), times, Features.from_dicts([self.rows[i] for i in numbers]))
            told = self.label_times[due], self.labels[due].tolist(), np.ones(len(due), bool)
            order = merge(times, told[0])
            found = learner.apply(rows, Labels(ids(due), *told), order, **how).predictions
            is_number = found.estimates is not None
            answers.append(found.estimates[:, 0] if is_number else found.probabilities.max(axis=1))
        return np.concatenate(answers).tobytes()


def ids(numbers):
    return list(map(str, numbers))


@cache
def trained_file(settings):
    """On another stream, in which the rare class comes first."""
    spec = ModelSpec(**dict(settings))
    stream, learner = Stream(1, spec.task), Learner(Predictor(spec), Limits())
    stream.feed(learner, 0, 3000)
    return model_of(learner.predictor).with_store(learner.entities).to_bytes()


def trained(settings):
    return parse_model(trained_file(tuple(settings.items()))).predictor()


def begun(settings):
    learner = Learner(Predictor(ModelSpec(**settings)), Limits())
    stream = Stream(0, learner.predictor.model.spec.task)
    stream.feed(learner, 0, BEGINS)
    return learner, stream


def scores_of(learner):
    return learner.report().challenge.comparison.scores


def restarted(learner):
    return Learner.restored(learner.header(), learner.state(), {1: [learner.export()]})


@pytest.mark.parametrize("pair", PAIRS)
def test_the_champion_is_bit_for_bit_what_it_is_alone(pair):
    champion, challenger, has_own_store = PAIRS[pair]
    (alone, stream), (learner, _) = begun(champion), begun(champion)
    learner.challenge(trained(challenger), ORIGIN)
    assert bool(learner.challenger.own_store) == has_own_store
    assert stream.feed(learner, BEGINS, SIZE) == stream.feed(alone, BEGINS, SIZE)
    assert scores_of(learner).scored > 1500
    learner.end_challenge("has done")
    assert_same_state(learner.state(), alone.state())
    assert_same_state(learner.export(), alone.export())


@pytest.mark.parametrize("pair", ["other kind", "other entities", "only the champion has entities"])
def test_once_promoted_it_answers_as_if_it_had_replaced_the_champion_at_the_start(pair):
    champion, challenger, _ = PAIRS[pair]
    (replaced, stream), (learner, _), (alone, _) = (begun(champion) for _ in range(3))
    replaced.replace(trained(challenger))
    learner.challenge(trained(challenger), ORIGIN)
    for each in replaced, learner, alone:
        stream.feed(each, BEGINS, 3000)
    learner.promote()
    learner = restarted(learner)
    assert stream.feed(learner, 3000, SIZE) == stream.feed(replaced, 3000, SIZE)
    assert learner.report().challenge.ending == "new.model was promoted"


@pytest.mark.parametrize("pair", ["other kind", "same entities"])
def test_a_rollback_gives_the_champion_back_all_that_it_had(pair):
    champion, challenger, _ = PAIRS[pair]
    (alone, stream), (learner, _) = begun(champion), begun(champion)
    learner.challenge(trained(challenger), ORIGIN)
    for each in alone, learner:
        stream.feed(each, BEGINS, 2000)
    version = model_of(learner.predictor)
    learner.promote()
    expected = alone.export()
    for each in learner, alone:
        each.replace(version.predictor())
    assert_same_state(learner.predictor.state(), alone.predictor.state())
    own = learner.export()
    if pair == "other kind":
        assert own["rows.context"].tobytes() == expected["rows.context"].tobytes()
    assert own["rows.values"].tobytes() == expected["rows.values"].tobytes()


@pytest.mark.parametrize("pair", ["same entities", "other entities"])
def test_neither_batches_nor_restarts_nor_a_takeover_change_a_challenge(pair):
    champion, challenger, _ = PAIRS[pair]
    (whole, stream), (active, _) = begun(champion), begun(champion)
    journal, changes = Journal(), {}

    def checkpoint(standby):
        state, change = active.state(), list(journal.advance(active).pieces)
        changes[journal.generation] = change
        if standby:
            standby.follow(active.header(), state, {journal.generation: change}, journal.oldest)
            return standby
        kept = {g: own for g, own in changes.items() if g >= journal.oldest}
        return Learner.restored(active.header(), state, kept)

    standby = checkpoint(None)
    active.challenge(trained(champion), Origin("0", "first.model"))
    checkpoint(standby)
    for each in whole, active:
        each.challenge(trained(challenger), ORIGIN)
    for first in range(BEGINS, 3200, 500):
        stream.feed(active, first, first + 500, step=170)
        checkpoint(standby)
    from_topic = checkpoint(None)
    stream.feed(whole, BEGINS, SIZE, step=SIZE)
    for each in standby, from_topic:
        stream.feed(each, 3200, SIZE)
        assert_same_state(each.state(), whole.state())
        assert each.report().challenge.comparison == whole.report().challenge.comparison


def test_a_copy_of_the_champion_has_its_scores_whatever_serve_has_answered():
    stream, learner = Stream(), learner_of()
    learner.challenge(Predictor(ModelSpec()), ORIGIN)
    wrong = Answer(prediction="bad", probabilities={"bad": 1.0})
    stream.feed(learner, 0, SIZE, served=dict.fromkeys(range(0, 500, 2), wrong))
    scores = scores_of(learner)
    assert scores.champion == scores.challenger
    assert scores.champion["accuracy"] > 0.8 > learner.report().overall.accuracy
    assert (scores.difference().value, scores.better()) == (0, None)


def test_the_classes_may_differ_in_their_order_and_their_number():
    learner, stream = begun({})
    learner.challenge(Predictor(ModelSpec(classes=("other", "bad"))), ORIGIN)
    stream.labels[3000::20] = "new"
    stream.feed(learner, BEGINS, SIZE)
    assert learner.predictor.classes[2:] == ["new"]
    assert learner.challenger.model.predictor.classes == ["other", "bad", "ok", "new"]
    scores = scores_of(learner)
    assert scores.challenger["accuracy"] == pytest.approx(scores.champion["accuracy"], abs=0.04)


def test_a_class_that_comes_sooner_does_not_favour_the_model_that_expects_more_of_it():
    learner, stream = begun({})
    stream.feed(learner, BEGINS, 3000)
    learner.challenge(Predictor(ModelSpec(balanced=True)), ORIGIN)
    stream.feed(learner, 3000, 3150)
    early = scores_of(learner)
    assert early.scored < 20 < early.unsettled
    stream.feed(learner, 3150, SIZE)
    scores = scores_of(learner)
    positives = scores.rare / scores.scored
    assert positives == pytest.approx(stream.is_bad[3000 : 3000 + scores.scored].mean(), abs=0.02)


def test_rows_that_its_file_was_trained_on_are_not_compared():
    learner, stream = begun({})
    learner.challenge(trained({}), Origin("1", "new.model", read_until=1999.5))
    stream.feed(learner, BEGINS, 2000)
    scores = scores_of(learner)
    assert (scores.scored, scores.unsettled, scores.already_read) == (0, 0, 800)


@pytest.mark.parametrize(
    ("method", "settings"), [("run", CARD), ("state", SHOP), ("restore", CARD)]
)
def test_its_exception_ends_the_challenge_and_nothing_else(method, settings, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("in the challenger")

    (alone, stream), (learner, _) = begun(CARD), begun(CARD)
    learner.challenge(predictor := trained(settings | {"name": "panel"}), ORIGIN)
    monkeypatch.setattr(type(predictor.model), method, fail)
    assert stream.feed(learner, BEGINS, 3000) == stream.feed(alone, BEGINS, 3000)
    state = learner.state()
    learner = restarted(Learner.restored(learner.header(), state, {1: [learner.export()]}))
    assert stream.feed(learner, 3000, SIZE) == stream.feed(alone, 3000, SIZE)
    report = learner.report().challenge
    assert (report.comparison, report.failures) == (None, 1)
    assert report.ending == "new.model failed: RuntimeError('in the challenger')"
    assert report.ending in caplog.text


def test_a_change_of_the_champion_ends_it_and_a_model_file_has_none_of_it(tmp_path):
    learner, _ = begun({})
    learner.challenge(trained({}), ORIGIN)
    with pytest.raises(SettingsError, match="for regression"):
        learner.challenge(trained(NUMBERS), Origin("2", "other.model"))
    assert learner.challenger.origin == ORIGIN
    save_model(learner, tmp_path / "saved")
    assert not [name for name in read_model(tmp_path / "saved").waiting if "challenger" in name]
    learner.replace(trained({}))
    assert "champion was changed" in learner.report().challenge.ending
    assert not [name for name in learner.export() if "challenger" in name]
