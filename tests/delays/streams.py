"""Ways to run the benchmark's made-up streams."""

import numpy as np

from latelearn.formats.batches import Predictions
from latelearn.join.merge import LABEL


def answers(learner, events, cuts=(), between=lambda learner: learner):
    """Applies the events in batches. `between` gives the learner that goes on after each."""
    (rows, labels, order), parts = events, []
    told = np.append(0, np.cumsum(order & LABEL > 0))
    for first, stop in zip((0, *cuts), (*cuts, len(order)), strict=True):
        own = rows.between(first - told[first], stop - told[stop])
        batch = own, labels.between(told[first], told[stop]), order[first:stop]
        parts.append(learner.apply(*batch).predictions)
        learner = between(learner)
    return Predictions.concat(parts), learner


def positives(learner, events, label=1):
    predictions = answers(learner, events)[0]
    return predictions.probabilities[:, predictions.classes.index(label)].astype(float)
