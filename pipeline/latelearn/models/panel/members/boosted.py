"""Boosted trees, which are fitted now and then.

Between fits, each label moves the values of the leaves that its row reaches by a small step down
the gradient. So the trees follow a drifting level while their splits stand still.
"""

import math
from typing import NamedTuple

import numpy as np

from latelearn.entities.settings import NONE
from latelearn.features.schema import Schema
from latelearn.features.target_encoder import Outcome
from latelearn.jit.arrays import F32, F64, State, by_name, check_range, without
from latelearn.jit.compiled import inner, kernel
from latelearn.jit.indirect import Call
from latelearn.join.steps import LEARN, PREDICT
from latelearn.models.panel.combiners.pooling import cast_scores, to_probabilities
from latelearn.models.panel.part import Sizes, Step, Votes
from latelearn.models.panel.shared import labels
from latelearn.models.panel.shared.examples import COLUMNS, TARGET, WEIGHT, Batch, Point
from latelearn.models.panel.shared.labels import InHand, Record
from latelearn.models.panel.shared.refits import Refitted
from latelearn.models.panel.trees import fitting
from latelearn.models.panel.trees.exits import Search, check_trees, find, new_search
from latelearn.models.panel.trees.fitting import (
    MOST_TREES,
    OUTPUTS,
    TREES,
    Ensemble,
    indexed,
    new_ensemble,
)


class _Scratch(NamedTuple):
    search: Search
    scores: F64  # by class


class Boosted(Refitted):
    tasks = ("classification", "regression")
    share = 0.15
    learnt: Ensemble

    def build(self) -> None:
        self.learnt = new_ensemble()

    def resize(self, sizes: Sizes) -> None:
        self._work = _Scratch(new_search(COLUMNS, MOST_TREES), np.zeros(sizes.classes))

    def calls(self) -> dict[int, Call]:
        own = self.examples.labels
        arguments = self.learnt, self._work, self.examples.point
        return {
            PREDICT: (_vote, *arguments, own.learnt, self.votes),
            LEARN: (_train, *arguments, own.in_hand),
        }

    def fit(self, batch: Batch, classes: int, examples: int) -> Ensemble:
        spec, seed = self.panel.spec, self.panel.seed + examples
        has_windows = bool(spec.entity) and spec.windows != (NONE,)
        return fitting.fit(batch, classes, seed, searches_tails=has_windows)

    def take_over(self, fitted: Ensemble, since: Batch) -> None:
        self.learnt, spread = fitted, self.examples.labels.learnt.totals[labels.SPREAD]
        reach = np.inf if self.panel.of_mean else spread
        _catch_up(fitted, self._work, reach, since)

    def stored(self) -> State:
        return without("exits", by_name(self.learnt))

    def restore(self, state: State, schema: Schema) -> None:
        self.learnt = new_ensemble(len(state["value"]))
        super().restore(state, schema)
        self.learnt = indexed(self.learnt)

    def check(self) -> None:
        trees, outputs = self.learnt.sizes.tolist()
        check_range("sizes", trees, MOST_TREES + 1)
        check_range("sizes", outputs, self.panel.classes + 1, min(trees, 1))
        check_trees(self.learnt.splits, trees)

    def size(self, schema: Schema) -> tuple[int, int]:
        return len(self.learnt.value), 0


@inner
def _score(ensemble: Ensemble, work: _Scratch, point: F32, regression: bool) -> int:
    """Write the estimate or the probabilities, and return how many there are."""
    trees, outputs = ensemble.sizes[TREES], ensemble.sizes[OUTPUTS]
    find(ensemble.exits, point, work.search)
    first = int(outputs == 1 and not regression)  # of two classes, only the second has a score
    for output in range(outputs):
        total = 0.0
        for tree in range(output, trees, outputs):
            total += ensemble.value[np.uint32(work.search.node[tree])]
        work.scores[first + output] = total
    if not regression:
        to_probabilities(work.scores, outputs)
    return int(first + outputs)


@kernel
def _vote(
    step: Step, ensemble: Ensemble, work: _Scratch, point: Point, record: Record, votes: Votes
) -> bool:
    known = 0
    if ensemble.sizes[TREES]:
        known = _score(ensemble, work, point.value, record.totals[labels.SPREAD] > 0)
    cast_scores(work.scores, known, step.classes, votes)
    return False


@kernel
def _train(step: Step, ensemble: Ensemble, work: _Scratch, point: Point, in_hand: InHand) -> bool:
    if ensemble.sizes[TREES] and point.weight[0]:
        label = in_hand.label
        outcome = Outcome(label[labels.TARGET], label[labels.FORMER], point.weight[0])
        _move_leaves(ensemble, work, point.value, label[labels.REACH], outcome)
    return False


@inner
def _move_leaves(
    ensemble: Ensemble, work: _Scratch, point: F32, reach: float, outcome: Outcome
) -> None:
    """`reach` limits an error in numbers, and is 0 for classes."""
    trees, outputs, (target, former, weight) = (
        ensemble.sizes[TREES],
        ensemble.sizes[OUTPUTS],
        outcome,
    )
    first, scores = _score(ensemble, work, point, reach > 0) - outputs, work.scores
    for output in range(outputs):
        c = first + output
        new = scores[c] if math.isnan(target) else target if reach > 0 else 1.0 * (c == target)
        old = scores[c] if math.isnan(former) else former if reach > 0 else 1.0 * (c == former)
        error = min(reach, max(-reach, new - old)) if reach > 0 else new - old
        move = min(1.0, ensemble.rate[0] * weight) * error * outputs / trees
        for tree in range(output, trees, outputs):
            ensemble.value[np.uint32(work.search.node[tree])] += move


@kernel
def _catch_up(ensemble: Ensemble, work: _Scratch, reach: float, batch: Batch) -> None:
    for row in range(len(batch.values) if ensemble.sizes[TREES] else 0):
        about = batch.about[row]
        outcome = Outcome(np.float64(about[TARGET]), np.nan, np.float64(about[WEIGHT]))
        _move_leaves(ensemble, work, batch.values[row], reach, outcome)
