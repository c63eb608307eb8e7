"""Learns the delays anew from the sample: whether to correct for them, and if so by what tables."""

from typing import NamedTuple

import numpy as np

from latelearn.delays import evidence, forecast
from latelearn.delays.census import Census
from latelearn.delays.forecast import NO_FORECAST, Forecast
from latelearn.delays.sample import DELAY, HELD, LAG, TARGET, Sample
from latelearn.delays.strata import MOST_STRATA, ONE_STRATUM, Strata, fit_strata
from latelearn.jit.arrays import F64, Bools

_LEAST_WAITING = 100  # rows
_LEAST_PLAIN = 500  # labels
_UNSEEN_BELOW = 0.5  # the quickness of the slowest class seen, where a named one has yet to come


class Situation(NamedTuple):
    """What is known apart from the sample."""

    classes: int  # at least 2; or 0 for numbers
    is_median: bool  # the model estimates the median of numbers
    expiry: int  # the class of a row that gets no label, or -1
    wait: float  # after which it is taken to be of that class
    usual_runs: list[int]  # by class, as `evidence` has them
    learnt: F64  # the classes' shares in the model that the stream began with, or only zeros
    quickness: F64  # of the former fit
    strata: Strata | None  # of the former fit, unless they are to be found anew
    rows: float  # so far
    labels: float  # so far
    run: float  # of the latest labels, that are of one class
    waiting: int  # rows
    is_usable: Bools  # by feature index: its value is known when a row arrives


class Fit(NamedTuple):
    strata: Strata
    forecast: Forecast
    census: Census  # by strata, and weighted
    memory: float  # rows
    is_plain: bool = False  # many labels have come, and their delays hardly differ

    def shares(self) -> F64 | None:
        """Of the classes over all strata, if there is a forecast of them."""
        expected, census = self.forecast.expected, self.census
        is_known = ~np.isnan(expected).any(axis=1)
        if expected.shape[1] < 2 or not is_known.any():
            return None
        weights = np.bincount(census.strata, census.weights, len(expected))[is_known] + 1e-300
        return np.asarray(weights @ expected[is_known] / weights.sum())

    def is_rough(self) -> bool:
        """Whether new rows may be unlike the sample's, in their strata or in when they are due."""
        held = self.census.records[:, HELD]
        return len(self.strata.edges) > 0 or bool(len(held) and held.std() > held.mean() / 10)

    def lag(self) -> float:
        """The rows that come while a quick label is out, or more."""
        lags = self.census.records[self.census.has_label, LAG]
        return min(self.memory, float(lags.mean()) if len(lags) else 0.0)

    def debts(self) -> F64:
        """By stratum: how much quicker the labels that have come are than those forecast."""
        quickness, labelled = self.forecast.quickness, self.census.take(self.census.has_label)
        if not len(quickness):
            return np.zeros(MOST_STRATA)
        targets, usual = labelled.records[:, TARGET], self.forecast.expected @ quickness
        if len(quickness) > 1:
            own = quickness[targets.astype(np.int64)]
        else:
            own = quickness * targets.clip(*self.forecast.bounds)
        excess = np.nan_to_num(own - usual[labelled.strata]) * labelled.weights
        return np.asarray(np.bincount(labelled.strata, excess, MOST_STRATA), np.float64)


def fit(sample: Sample, census: Census, situation: Situation) -> Fit:
    """The census has the sample's rows."""
    strata, quickness, is_plain = ONE_STRATUM, np.zeros(0), False
    if situation.expiry >= 0:
        quickness = 1.0 * (np.arange(situation.classes) != situation.expiry)
    elif _may_be_uneven(census, situation):
        strata = situation.strata or fit_strata(
            sample, bool(situation.classes), situation.is_usable
        )
        scores = strata.scores(sample)
        census = census._replace(strata=strata.of(scores))
        quickness = _quickness(census, scores, situation)
    else:
        is_plain = situation.labels > _LEAST_PLAIN
    if not len(quickness):
        census = census.weighted(situation.rows, memory := census.memory(1.0, 1))
        return Fit(ONE_STRATUM, NO_FORECAST, census, memory, is_plain)
    count, targets = len(strata.edges) + 1, census.records[census.has_label, TARGET]
    memory = census.memory(quickness[targets.astype(int)] if situation.classes else 1.0, count)
    census = census.weighted(situation.rows, memory)
    if situation.expiry >= 0:
        tables = forecast.forecast_positives(census, quickness, situation.learnt, situation.wait)
    elif situation.classes:
        tables = forecast.forecast_classes(census, quickness, count, situation.learnt)
    else:
        tables = forecast.forecast_numbers(census, quickness, count, is_median=situation.is_median)
    return Fit(strata, tables, census, memory)


def _may_be_uneven(census: Census, situation: Situation) -> bool:
    """A quick look, which most streams do not get past."""
    labelled = census.records[census.has_label]
    if not len(labelled) or len(situation.quickness):
        return bool(len(labelled))
    if situation.classes and not np.ptp(labelled[:, TARGET]):
        return situation.waiting >= _LEAST_WAITING
    return bool(np.ptp(labelled[:, DELAY]) and labelled[:, LAG].std() > evidence.LEAST_LEAD / 8)


def _quickness(census: Census, scores: F64, situation: Situation) -> F64:
    """Empty if there is nothing to correct."""
    has_label, former = census.has_label, situation.quickness
    labelled = census.records[has_label]
    is_seen = np.isin(np.arange(situation.classes), labelled[:, TARGET])
    if np.count_nonzero(is_seen) == 1:
        label = int(is_seen.argmax())
        share = situation.learnt[label] if situation.learnt.any() else 1.0
        is_on = len(former) or evidence.awaits_another_class(
            census, situation.run, situation.usual_runs[label], share
        )
        return is_seen.astype(np.float64) if is_on else np.zeros(0)
    link = evidence.measure_link(labelled, scores[has_label], situation.classes)
    if not link.calls_for_correction(former):
        return np.zeros(0)
    if not situation.classes or (is_seen | (situation.learnt > 0)).all():
        return link.quickness
    return is_seen * (_UNSEEN_BELOW + (1 - _UNSEEN_BELOW) * link.quickness)
