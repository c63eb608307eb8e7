"""A model that only writes down its steps, to test what surrounds a model."""

import numpy as np

from latelearn.formats.batches import Labels, Rows
from latelearn.formats.features import Features
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.join.steps import LEARN, OBSERVE, PREDICT
from latelearn.models.contract import Internals, Model
from latelearn.models.spec import ModelSpec
from latelearn.predicting import predictor
from latelearn.training.learner import Learner


class Recorder(Model):
    """Predicts the class that it learnt last. A row is known by its first value."""

    max_features, context_width = 200, 1

    def __init__(self, spec, allow_pickle=False):
        super().__init__(spec)
        self.log, self.latest = [], -1

    def run(self, steps, table, schema):
        for kind, row, label in zip(*steps[:3], strict=True):
            first = table.value[table.start[row]] if table.start[row + 1] > table.start[row] else 0
            if kind & PREDICT:
                table.context[row] = first
                table.probabilities[row, self.latest] = self.latest >= 0
                self.log.append(("predict" if kind & OBSERVE else "answer", first))
            elif kind == OBSERVE:
                self.log.append(("observe", first))
            elif kind == LEARN and label < 0:
                self.log.append(("withdraw", first))
            elif kind == LEARN:
                assert table.context[row, 0] == np.float32(first)
                self.latest = int(label)
                self.log.append(("learn", first, schema.classes[label]))

    def state(self):
        return {"latest": np.array([self.latest])}

    def restore(self, state, schema):
        self.latest = int(state["latest"][0])

    def forget(self, indices):
        """It keeps nothing by index."""

    def internals(self, schema):
        return Internals(hidden_units=0, parameters=0)


def recording_learner(**limits):
    """Needs the `recorder` fixture."""
    assert predictor.build is Recorder
    return Learner(predictor.Predictor(ModelSpec(name="test:recorder")), Limits(**limits))


class Correction(str):
    """A label that replaces its row's earlier one."""


WITHDRAWN = "withdrawn"  # as a label, it takes the row's label back


def apply(learner, events, due=None, as_written=False, **how):
    """Events are (id, time, number) for a row and (id, time, text) for a label, as written.

    They are merged by time, unless they are to be taken `as_written`, as on a live stream.
    """
    rows = [event for event in events if not isinstance(event[2], str)]
    labels = [event for event in events if isinstance(event[2], str)]
    row_times, label_times = (np.array([e[1] for e in side], float) for side in (rows, labels))
    features = Features.from_dicts([{"n": e[2]} | ({"odd": 1} if e[2] % 2 else {}) for e in rows])
    due = due and np.array([due.get(e[0], np.nan) for e in rows])
    corrects = np.array([isinstance(e[2], Correction) for e in labels], bool)
    told = (
        [None if e[2] == WITHDRAWN else str(e[2]) for e in labels],
        np.ones(len(labels), bool),
        corrects,
    )
    return learner.apply(
        Rows([e[0] for e in rows], row_times, features, due),
        Labels([e[0] for e in labels], label_times, *told),
        np.array([isinstance(e[2], str) for e in events], np.uint8)
        if as_written
        else merge(row_times, label_times),
        **how,
    )


def outcome(events, **limits):
    learner = recording_learner(**limits)
    apply(learner, events)
    return learner.predictor.model.log, learner.report()
