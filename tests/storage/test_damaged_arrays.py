"""A file with a right checksum and wrong arrays is refused, or else runs without fault.

CI runs this under NUMBA_BOUNDSCHECK=1, where a kernel that leaves an array raises IndexError.
For a longer search, set LATELEARN_FUZZ to the number of files for each model.
"""

import os

import numpy as np
import pytest

from latelearn.errors import StateError
from latelearn.formats.features import Features
from latelearn.storage.container import pack, unpack
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import ModelHeader, save_model
from tests.models.test_every_model import business_stream
from tests.streams import learner_of, run, scene_of

SMALL = {"units": 6, "base_layers": 1, "end_layers": 1}
SPECS = {
    "panel": {"name": "panel", "classes": ("cat", "dog", "eel", "fox")},
    "regression": {"name": "panel", "task": "regression"},
    "skipe-rnn": {"name": "skipe-rnn", "positive": "dog", "alert_rate": 0.3},
    "aux-net": {"name": "aux-net", "options": SMALL, "balanced": True},
}
WHOLE_NUMBERS = (-1, -2, 0, 1, 3, 40, 255, 300, 5000, 70_000, 2**31 - 1, -(2**31), 2**62, -(2**62))
FRACTIONS = (np.nan, np.inf, -np.inf, 1e30, -1e30, 0.5)
ROWS, LABELS = business_stream(480)
# The join's own arrays are not tried here.
OF_WAITING_ROWS = ("entries", "indices", "values", "tokens", "token", "context", "answer")
OF_WAITING_ROWS += ("probabilities", "guesses", "scored_as")


class Stored:
    """A model in the middle of a fit, with rows that wait, and what comes next."""

    def __init__(self, spec, path):
        labels = LABELS
        if spec.get("task") == "regression":
            labels = [10 * row.get("a", 0) for row in ROWS]
        learner, self.path = learner_of(**spec), path
        run(learner, scene_of(ROWS[:450], labels[:420] + [None] * 30))
        save_model(learner, path)
        self.header, self.arrays, _ = unpack("model", ModelHeader, path.read_bytes())
        self.next = scene_of(ROWS, [None] * 420 + labels[420:])

    def use(self, arrays):
        self.path.write_bytes(pack("model", self.header, arrays))
        learner = GivenSettings(load=self.path).new_learner()
        run(learner, self.next)
        learner.predictor.reasons(Features.from_dicts(ROWS[:1]), None, 1)
        learner.predictor.model.forget(np.array([1], np.int32))
        learner.predictor.state()


def spoilt(array, random):
    how = random.integers(12)
    if how < 5 or not array.size:
        flat = array.reshape(-1)
        other_shapes = array[:-1], array[..., 1:], np.r_[array, array], flat[None]
        return (*other_shapes, array.astype(np.int16))[how % 5]
    choices = WHOLE_NUMBERS + FRACTIONS * (array.dtype.kind == "f")
    new, value = array.copy(), np.array(choices[random.integers(len(choices))])
    where = random.integers(array.size, size=1 if how < 9 else array.size)
    new.reshape(-1)[where] = value.astype(array.dtype)
    return new


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SPECS)
def test_any_one_wrong_array_is_refused_or_harmless(name, tmp_path):
    stored, random, refused = Stored(SPECS[name], tmp_path / "model"), np.random.default_rng(0), 0
    names = [each for each in sorted(stored.arrays) if not each.startswith("waiting.")]
    names += [f"waiting.rows.{each}" for each in OF_WAITING_ROWS] * 3
    stored.use(stored.arrays)
    for _ in range(files := int(os.environ.get("LATELEARN_FUZZ", 40))):
        which = names[random.integers(len(names))]
        print(which, array := spoilt(stored.arrays[which], random))
        try:
            stored.use(stored.arrays | {which: array})
        except StateError:
            refused += 1
    assert 0.3 * files < refused < files


@pytest.mark.parametrize(
    ("name", "array", "value"),
    [
        ("panel", "model.inputs.position", 10**9),
        ("panel", "model.window.column", 10**9),
        ("panel", "model.forest.trees.left", 60_000),
        ("panel", "model.boosted.splits.children", 10**9),
        ("panel", "waiting.rows.indices", 10**9),
        ("panel", "waiting.rows.entries", 10**6),
        ("skipe-rnn", "model.mapping.labels", 10**9),
        ("skipe-rnn", "waiting.rows.context", 10**9),
    ],
)
def test_an_index_that_is_out_of_range_is_refused(name, array, value, tmp_path):
    stored = Stored(SPECS[name], tmp_path / "model")
    with pytest.raises(StateError, match="do not fit"):
        stored.use(stored.arrays | {array: np.full_like(stored.arrays[array], value)})
