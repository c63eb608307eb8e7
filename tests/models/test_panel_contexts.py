import numpy as np
import pytest

from latelearn.models.panel import model
from tests.streams import learner_of, run, scene_of


def stream(task):
    rng = np.random.default_rng(0)
    x, card = rng.normal(size=1500), rng.integers(20, size=1500)
    rows = [{"x": a, "card": f"c{c}", "kind": "ab"[c % 2]} for a, c in zip(x, card, strict=True)]
    numbers = x + card % 3 + rng.normal(size=1500)
    return scene_of(rows, (numbers if task == "regression" else numbers > 2).tolist(), delay=200)


@pytest.mark.parametrize(("task", "score"), [("classification", "log_loss"), ("regression", "mae")])
def test_packing_the_contexts_costs_no_accuracy(task, score, monkeypatch):
    packed, layout_of = learner_of("panel", task=task), model.layout_of
    monkeypatch.setattr(model, "layout_of", lambda *given: layout_of(*given)._replace(words=0))
    whole = learner_of("panel", task=task)
    for learner in packed, whole:
        run(learner, stream(task))
    ours, theirs = (getattr(each.report().overall, score) for each in (packed, whole))
    assert ours == pytest.approx(theirs, rel=0 if task == "regression" else 0.003, abs=0)
    assert packed.predictor.model.context_width_for(2, 2) * 4 < whole.predictor.model.context_width
