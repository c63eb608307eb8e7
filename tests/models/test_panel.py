"""What the panel and each of its members promise, beyond what every model does."""

from typing import NamedTuple

import numpy as np
import pytest

from latelearn.errors import SettingsError, StateError
from latelearn.formats.features import Features
from latelearn.jit.compiled import kernel
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.members import MEMBERS
from latelearn.models.panel.part import Member
from latelearn.models.panel.shared.window import COLUMNS, ROWS
from latelearn.predicting.predictor import Predictor
from tests.streams import assert_same_state, learner_of, messy_stream, run, scene_of

OWN = ["linear", "network", "bayes", "neighbours", "forest"]
WITH_MODELS = ["linear", "skipe-rnn", "aux-net"]


def panel_of(members=OWN, **spec):
    return learner_of("panel", options={"members": members}, **spec)


def scene(matrix, labels, delay=0, first=0):
    names = [f"x{i:03}" for i in range(matrix.shape[1])]
    features = Features.from_matrix(names, matrix)
    return scene_of(features, np.asarray(labels, int).tolist(), delay, first)


def hits(learner, matrix, labels, delay=0, first=0, batch=None):
    """Whether each row was predicted right."""
    _, probabilities = run(learner, scene(matrix, labels, delay, first), batch)
    return np.array(learner.predictor.schema.classes)[probabilities.argmax(axis=1)] == labels


def normal(rows, width):
    return np.random.default_rng(0).normal(size=(rows, width))


def boxes(x):
    return (x[:, 0] > 0.3) & (x[:, 1] < 0.5) | (x[:, 2] > 1)


@pytest.mark.parametrize("member", OWN)
def test_a_member_alone_learns_a_messy_stream_and_has_all_the_weight(member):
    result, probabilities = run(panel_of([member]), scene_of(*messy_stream(1500), delay=5))
    assert result.scores.accuracy > 0.8
    np.testing.assert_allclose(probabilities[6:].sum(axis=1), 1, atol=1e-4)
    assert list(result.report.internals.members) == [member]
    assert result.report.internals.members[member].weight == pytest.approx(1)


@pytest.mark.parametrize(
    ("rule", "best", "least"),
    [
        (boxes, {"forest", "neighbours"}, 0.98),
        (lambda x: x @ np.arange(1, 7) > 0, {"linear", "network"}, 0.98),
        (lambda x: x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3] > 0, {"network"}, 0.9),
    ],
    ids=["boxes", "plane", "products"],
)
def test_weight_goes_to_the_members_that_suit_the_stream(rule, best, least):
    x, learner = normal(6000, 6), panel_of()
    assert hits(learner, x, rule(x), delay=20)[-2000:].mean() > least
    members = learner.report().internals.members
    assert sum(member.weight for member in members.values()) == pytest.approx(1, abs=1e-5)
    assert sum(members[name].weight for name in best) > 0.8


def test_members_are_judged_on_their_first_prediction_and_not_on_a_second_look():
    # Labels come in runs of 200 and are 200 late, so the first look is wrong and a second is right.
    labels = np.arange(6000) // 200 % 2
    result, _ = run(panel_of(["neighbours"]), scene(np.zeros((6000, 1)), labels, delay=200))
    assert result.report.internals.members["neighbours"].accuracy < 0.3


def test_a_sudden_reversal_is_learnt_within_a_hundred_labels():
    x = normal(5300, 3)
    labels = boxes(x) ^ (np.arange(len(x)) >= 5000)
    assert hits(panel_of(["neighbours", "forest"]), x, labels)[5100:].mean() > 0.88


def test_a_label_that_depends_on_a_features_recent_level_is_learnt_despite_a_long_delay():
    level = normal(8000, 1).cumsum(axis=0)
    above = [level[t, 0] > level[max(0, t - 50) : t + 1].mean() for t in range(len(level))]
    assert hits(panel_of(), level, np.array(above), delay=500)[4000:].mean() > 0.85


def test_a_sharp_boundary_is_found_on_a_feature_with_a_huge_offset():
    x = normal(2000, 3)
    assert hits(panel_of(["forest"]), x + 1.7e9, boxes(x))[1000:].mean() > 0.97


def test_the_forest_finds_the_few_useful_features_beyond_its_columns():
    x = normal(3000, 3 * COLUMNS)
    assert hits(panel_of(["forest"]), x, boxes(x[:, ::-1]))[2000:].mean() > 0.95


def test_features_that_have_gone_give_up_their_columns():
    x = normal(ROWS + 3000, COLUMNS + 1)
    labels = abs(x[:, -1]) > 0.7  # the newcomer's mean says nothing, so it cannot win on merit
    x[:1000, :-1] += 10 * labels[:1000, None]
    x[1000:, :-1] = x[:1000, -1] = np.nan
    assert hits(panel_of(["forest"]), x, labels)[-500:].mean() > 0.95


def test_fifty_classes_are_learnt_with_the_same_context():
    random = np.random.default_rng(0)
    labels, learner = random.integers(50, size=3000), panel_of()
    x = 3 * random.normal(size=(50, 10))[labels] + random.normal(size=(3000, 10))
    assert hits(learner, x, labels, delay=10)[2000:].mean() > 0.95
    assert learner.predictor.model.context_width == panel_of().predictor.model.context_width


def test_sparse_rows_among_40_000_names_are_learnt_with_no_name_ignored():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=3000).tolist()
    rows = [
        {f"word{i}": 1.0 for i in random.integers(40_000, size=29)}
        | {f"cue{label}-{random.integers(50)}": 1.0}
        for label in labels
    ]
    result, _ = run(panel_of(), scene_of(rows, labels))
    assert result.report.features > 35_000
    assert result.report.features_ignored == 0
    assert result.report.recent.accuracy > 0.95


def test_state_is_the_same_however_batches_are_cut_once_the_window_wraps_and_columns_change():
    x = normal(ROWS + 300, COLUMNS + 6)
    stream = scene(x, boxes(x[:, ::-1]) ^ (np.arange(len(x)) > 2000), delay=9)
    whole, cut = panel_of(), panel_of()
    np.testing.assert_array_equal(run(whole, stream)[1], run(cut, stream, batch=101)[1])
    assert_same_state(whole.state(), cut.state())


def test_state_does_not_grow_with_the_run():
    def size(rows):
        x, learner = normal(rows, 8), panel_of()
        run(learner, scene(x, boxes(x)))
        return sum(array.nbytes for array in learner.predictor.model.state().values())

    assert size(20_000) <= size(2000) < 300_000


@pytest.mark.parametrize("model", ["skipe-rnn", "aux-net"])
def test_a_whole_model_alone_predicts_as_it_does_outside_the_panel(model):
    stream, spec = scene_of(*messy_stream(400), delay=7), {"seed": 3, "base_features": ("a",)}
    _, inside = run(panel_of([model], **spec), stream, batch=37)
    np.testing.assert_array_equal(inside, run(learner_of(model, **spec), stream)[1])


def test_a_panel_with_whole_models_reports_each_and_is_restored_exactly():
    original = panel_of(WITH_MODELS)
    members = run(original, scene_of(*messy_stream(600), delay=3))[0].report.internals.members
    assert list(members) == WITH_MODELS
    assert all(0.6 < member.accuracy < 1 for member in members.values())
    stored = original.predictor
    restored = Predictor.restored(stored.header(), stored.state())
    learners = [type(original)(p, original.join.limits) for p in (stored, restored)]
    later = scene_of(*messy_stream(200, seed=1), delay=3)
    np.testing.assert_array_equal(*(run(learner, later)[1] for learner in learners))


def test_members_may_be_text_in_any_order_and_case():
    stream = scene_of(*messy_stream(200))
    np.testing.assert_array_equal(
        run(panel_of("Forest, linear"), stream)[1], run(panel_of(["linear", "forest"]), stream)[1]
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (["linear", "oracle"], "no member 'oracle'; choose from linear, network"),
        (["panel"], "no member 'panel'"),
        ([], "at least one member"),
        (3, "wrong option for panel"),
    ],
)
def test_wrong_members_are_refused_with_the_choices(members, message):
    with pytest.raises(SettingsError, match=message):
        panel_of(members)


@kernel
def _vote_for_latest(step, latest, votes):
    for c in range(step.classes):
        votes.cast[c, 0] = c == latest.label[0]
    return False


@kernel
def _note_latest(step, latest):
    latest.label[0] = step.label
    return False


class Latest(NamedTuple):
    label: np.ndarray


class Parrot(Member):
    """All that a new member needs."""

    def build(self):
        self.learnt = Latest(np.zeros(1, np.int64))

    def calls(self):
        return {
            PREDICT: (_vote_for_latest, self.learnt, self.votes),
            LEARN: (_note_latest, self.learnt),
        }


@pytest.mark.parametrize("share", [None, 0.1], ids=["mixture", "stack"])
def test_a_new_member_is_one_class_and_one_line(monkeypatch, share):
    monkeypatch.setitem(MEMBERS, "parrot", Parrot)
    monkeypatch.setattr(Parrot, "share", share)
    learner, labels = panel_of(["bayes", "parrot"]), np.arange(1500) // 50 % 2
    assert hits(learner, normal(1500, 2), labels)[500:].mean() > 0.95
    assert learner.report().internals.members["parrot"].weight > 0.9
    restored = Predictor.restored(learner.predictor.header(), learner.predictor.state())
    assert restored.predict(Features.from_dicts([{}])).labels() == [1]


def test_a_panel_has_only_the_parts_that_its_members_need():
    parts = {name.split(".")[0] for name in panel_of(["linear"]).predictor.model.state()}
    assert parts == {"sizes", "counts", "scaling", "inputs", "labels", "linear", "mixture"}


def test_a_stored_array_of_the_wrong_shape_is_refused():
    learner = panel_of()
    run(learner, scene_of(*messy_stream(50)))
    state = learner.predictor.state()
    state["model.window.label"] = state["model.window.label"][:10]
    with pytest.raises(StateError, match="in its window, 'label'"):
        Predictor.restored(learner.predictor.header(), state)
