"""Small streams for tests, and ways to run them."""

import numpy as np

from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.batches import Labels, Rows, Scene
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner


def scene_of(rows, labels, delay=0, first=0):
    """One scene from dicts or `Features`. Row t's label follows row t + delay; None never comes.

    Ids and times count from `first`. A learner takes an id that it has had for a repeat.
    """
    features = rows if isinstance(rows, Features) else Features.from_dicts(rows)
    ids = [str(first + i) for i in range(len(features))]
    due = [i for i, label in enumerate(labels) if label is not None]
    return Scene(
        Rows(ids, first + np.arange(len(ids), dtype=float), features),
        Labels(
            [ids[i] for i in due],
            np.array(due, float) + first + delay,
            [labels[i] for i in due],
            np.ones(len(due), bool),
        ),
    )


def learner_of(name="skipe-rnn", limits=None, **spec):
    return Learner(Predictor(ModelSpec(name=name, **spec)), limits or Limits())


def run(learner, scene, batch=None, chunk=None):
    """Returns the result, and the probabilities by [row, class]."""
    parts = []
    result = evaluate([scene], learner, chunk=chunk, trace_every=batch, on_predictions=parts.append)
    width = len(learner.predictor.schema.classes)
    padded = [np.pad(p.probabilities, ((0, 0), (0, width - len(p.classes)))) for p in parts]
    return result, np.concatenate(padded)


def messy_stream(size=600, seed=0):
    """Learnable rows with gaps, text, booleans, features that come and go, and a late class."""
    rng = np.random.default_rng(seed)
    rows, labels = [], []
    for i in range(size):
        label = int(rng.integers(2 if i < size // 2 else 3))
        row = {
            "a": rng.normal(2.0 * label),
            "b": 100 * rng.normal(label == 1, 0.5),
            "flag": bool(rng.random() < 0.5),
            "colour": ["red", "green", "blue"][label if rng.random() < 0.8 else rng.integers(3)],
            "late" if i > size // 3 else "gone": rng.normal(-label),
        }
        rows.append({name: value for name, value in row.items() if rng.random() < 0.9})
        labels.append(["cat", "dog", "eel"][label])
    return rows, labels


def marching_classes(size=9000):
    """Two clusters side by side, which move until each has passed through the other's start."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=size)
    matrix = rng.normal(size=(size, 2))
    matrix[:, 0] += 5 * labels + np.arange(size) / 400
    return matrix, labels


def assert_same_state(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name, strict=True)
