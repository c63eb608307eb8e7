"""Every row of a run with its answer and its label, for all that is worked out afterwards."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from latelearn.backtesting.scoring import Answers, BacktestScores
from latelearn.backtesting.spool import Spool
from latelearn.entities.values import INPUT, PLAIN, EntityValues
from latelearn.features.roles import input_of, public_name
from latelearn.formats.batches import NO_ROWS, Baseline, Scene
from latelearn.formats.features import Features
from latelearn.jit.arrays import F64, Bools
from latelearn.metrics.scores.baseline import Answered, BaselineScores, Comparison
from latelearn.training.learner import Applied, Learner


class Recorded(NamedTuple):
    """Some rows. Classes are given by their numbers in the scores."""

    ids: list[str]
    times: F64
    label_times: F64  # NaN if it has no label, or that never came
    features: Features
    entity_values: dict[str, F64]  # by the names of the model's inputs; NaN where a row has none
    baseline: list[Baseline]
    answers: Answers
    is_repeat: Bools
    is_on_expiry: Bools  # its label is the one that a row gets for having none
    is_scored: Bools
    is_explored: Bools | None  # with --declines

    @property
    def is_judged(self) -> Bools:
        """Whether a row was both answered and scored."""
        return self.is_scored & ~np.isnan(self.answers.answer[:, 0])

    def chances(self, number: int) -> F64:
        """Of a class, as the prediction records have them."""
        probabilities = self.answers.probabilities
        if not 0 <= number < probabilities.shape[1]:
            return np.zeros(len(self.ids))
        return probabilities[:, number].astype(np.float64).round(7)


class Recording:
    """Where labels are `delay` rows late, each has the time of the row that it follows."""

    def __init__(self, learner: Learner, *, with_features: bool, delay: int = 0) -> None:
        spec, limits = learner.predictor.model.spec, learner.join.limits
        self.scores = BacktestScores(spec, limits.label_on_expiry)
        self.labels = Counter[int]()  # rows with each class, or in regression all with 0
        self._with_features, self._delay = with_features, delay
        self._parts, self._times = Spool[Recorded](), list[F64]()

    def add(self, scene: Scene, applied: Applied, answers: Answers, expiry: F64) -> None:
        """`expiry` is when each row's window closes."""
        rows, target = scene.rows, answers.target
        assert scene.dates is not None
        times, label_times = scene.dates.T
        has_none = np.array([label is None for label in scene.truths or ()], np.bool_)
        is_on_expiry = has_none & ~np.isnan(target)
        self._parts.append(
            Recorded(
                ids=rows.ids,
                times=times,
                label_times=np.where(is_on_expiry, expiry - rows.times + times, label_times),
                features=rows.features if self._with_features else NO_ROWS.features,
                entity_values=_by_name(applied.entity_values if self._with_features else None),
                baseline=rows.baseline or [None] * len(rows),
                answers=answers,
                is_repeat=applied.is_repeat,
                is_on_expiry=is_on_expiry,
                is_scored=has_none[:0],
                is_explored=applied.predictions.explored,
            )
        )
        known = target[answers.due < np.inf] * (self.scores.classes is not None)
        self.labels.update(dict(enumerate(np.bincount(known.astype(np.intp)).tolist())))
        if self._delay:
            self._times.append(times.copy())

    def __iter__(self) -> Iterator[Recorded]:
        """Once the run has ended, since only then is it known which windows have closed."""
        every_time, first = np.concatenate([[], *self._times]), 0
        for part in self._parts:
            is_scored, label_times = self.scores.are_scored(part.answers), part.label_times
            target = np.where(part.is_on_expiry & ~is_scored, np.nan, part.answers.target)
            if self._delay:
                later = first + self._delay + np.arange(len(target))
                label_times = np.where(
                    np.isnan(label_times), every_time.take(later, mode="clip"), label_times
                )
                first += len(target)
            yield part._replace(
                label_times=np.where(np.isnan(target), np.nan, label_times),
                answers=part.answers._replace(target=target),
                is_scored=is_scored,
            )

    def comparison(self, positive: int, error: str) -> Comparison:
        """With the baseline. A regression is judged by the score `error`."""
        scores = BaselineScores(self.scores.classes, positive)
        for part in self:
            rows = np.flatnonzero(part.is_judged)
            truths, answers = part.answers.target[rows], part.answers.answer[rows, 0]
            baselines = [part.baseline[row] for row in rows.tolist()]
            chances, weights = part.chances(positive)[rows], part.answers.weight[rows]
            scores.add(Answered(truths, answers, chances, baselines, weights))
        return scores.comparison(error)


def _by_name(given: EntityValues | None) -> dict[str, F64]:
    """As plain figures. That of a distance would only repeat its number."""
    if given is None:
        return {}
    found = {}
    for i, value in enumerate(given.values):
        form = INPUT if value.statistic == "distance" else PLAIN
        found[public_name(input_of(value))] = given.forms[:, i, form].copy()
    return found
