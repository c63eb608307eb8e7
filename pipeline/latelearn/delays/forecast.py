"""From a sample of rows to the tables by which labels are imputed."""

import math
from typing import NamedTuple

import numpy as np

from latelearn.delays import survival
from latelearn.delays.census import Census
from latelearn.delays.sample import TARGET
from latelearn.delays.strata import MOST_STRATA, Strata
from latelearn.delays.survival import Incidence
from latelearn.jit.arrays import F64

TURNS, AGES = 16, 64
_AGE_GRID = np.linspace(0, 1, AGES) ** 3
_TURN_GRID = (np.arange(TURNS) + 0.5) / TURNS
_DOUBT = 10.0  # labels, at which a forecast counts as much as what a trained model expects
_POOLED = 0.9  # how far a stratum's rows that have yet to tell are taken to be like the others
_MEDIAN_BOUNDS = 0.2, 0.8  # quantiles
_GUESSED = 2.0  # labels' worth of belief in the first guess at the rate of positives
_FIRST_ODDS, _FIRST_SHARE_COME = 50.0, 0.1  # against a positive; and of positives' labels


class Forecast(NamedTuple):
    """All but the first two are by stratum. An output is a class, or the one number."""

    quickness: F64  # by output; empty while there is nothing to correct
    bounds: F64  # to which a number is clipped where it counts towards the balance
    expected: F64  # [stratum, output]: the classes' shares or the mean label; NaN if unknown
    turns: F64  # [stratum, TURNS]: ages at which rows are imputed, spread like the quick labels
    ages: F64  # [stratum, AGES]
    # [stratum, age, output]: the chance that a row of the class still waits, or its likely number
    waiting: F64


def new_forecast(quickness: F64, strata: int) -> Forecast:
    outputs = len(quickness)
    return Forecast(
        quickness,
        np.array([-np.inf, np.inf]),
        np.full((strata, outputs), np.nan),
        np.zeros((strata, TURNS)),
        np.zeros((strata, AGES)),
        np.ones((strata, AGES, outputs)),
    )


NO_FORECAST = new_forecast(np.zeros(0), 1)


def checked(forecast: Forecast, strata: Strata, outputs: int) -> Forecast:
    """A stored one. Kernels check no index, so this stands between a wrong file and a crash."""
    like = new_forecast(forecast.quickness, len(strata.edges) + 1)
    is_alike = all(a.shape == b.shape for a, b in zip(forecast, like, strict=True))
    if (
        not is_alike
        or len(strata.edges) >= MOST_STRATA
        or len(forecast.quickness) > max(2, outputs)
    ):
        raise ValueError("the delays were learnt for other classes")
    return forecast


def forecast_numbers(rows: Census, quickness: F64, strata: int, *, is_median: bool) -> Forecast:
    """For a model of the median, it matters how many numbers are high, and not how high."""
    forecast = new_forecast(quickness, strata)
    if is_median:
        forecast.bounds[:] = np.quantile(rows.records[rows.has_label, TARGET], _MEDIAN_BOUNDS)
    for stratum in range(strata):
        if seen := rows.incidence(stratum):
            whole = survival.completed(seen)
            forecast.expected[stratum] = np.average(
                whole.targets.clip(*forecast.bounds), weights=whole.masses
            )
            forecast.ages[stratum] = ages = seen.delays[-1] * _AGE_GRID
            likely = survival.medians_after if is_median else survival.means_after
            forecast.waiting[stratum, :, 0] = likely(whole, ages)
            forecast.turns[stratum] = seen.delays[len(seen.delays) // 2]
    return forecast


def forecast_classes(
    rows: Census, quickness: F64, strata: int, learnt: F64, window: float | None = None
) -> Forecast:
    """`learnt` has the classes' shares in a model that was trained before, or only zeros.

    If there is a `window`, every row that gets no label within it is of the slowest class.
    """
    forecast, classes = new_forecast(quickness, strata), len(quickness)
    incidences = {stratum: seen for stratum in range(strata) if (seen := rows.incidence(stratum))}
    outlooks = [_outlook(seen, quickness, learnt, window, strata) for seen in incidences.values()]
    usual = sum((known + coming) / (known + coming).sum() for known, coming, _ in outlooks)
    pooled = _POOLED * (len(outlooks) > 1)
    for (stratum, seen), (known, coming, trust) in zip(incidences.items(), outlooks, strict=True):
        coming += pooled * (coming.sum() * usual / len(outlooks) - coming)
        shares = (known + coming) / (known + coming).sum()
        forecast.expected[stratum] = trust * shares + (1 - trust) * learnt
        forecast.ages[stratum] = ages = seen.delays[-1] * _AGE_GRID
        never = max(0.0, seen.left - coming.sum())
        waiting = survival.still_to_come(seen, ages, classes) + coming + never * shares
        forecast.waiting[stratum] = (waiting + 1e-12) / (shares + 1e-12)
        weights = quickness[seen.targets.astype(np.int64)]
        forecast.turns[stratum] = seen.quantiles(weights, _TURN_GRID, float(coming @ quickness))
    return forecast


def _outlook(
    seen: Incidence, quickness: F64, learnt: F64, window: float | None, strata: int
) -> tuple[F64, F64, float]:
    """By class, the shares of rows whose labels come before the frontier and after it.

    Then how far to trust them over what a trained model expects.
    """
    classes, is_slowest = len(quickness), quickness == quickness.min()
    known = survival.masses_by_class(seen, classes)
    has_no_guide = window is None and strata == 1
    coming = survival.extrapolated(seen, classes, window or math.inf, is_bold=has_no_guide)
    guessed, labels = coming @ quickness / ((known + coming) @ quickness + 1e-300), len(seen.delays)
    trust = labels / (labels + _DOUBT) * (1 - guessed) ** 3 if learnt.any() else 1.0
    unexplained = max(0.0, seen.left - coming.sum())
    slow = unexplained * (1 if window else survival.left_for(seen, is_slowest))
    coming += slow * is_slowest * (learnt + 1e-3) / (learnt + 1e-3)[is_slowest].sum()
    return known, coming + survival.lingering(seen, classes, unexplained - slow), float(trust)


def forecast_positives(rows: Census, quickness: F64, learnt: F64, window: float) -> Forecast:
    """Where only positives are labelled. It begins with a guess that falls while none comes."""
    forecast = forecast_classes(rows, quickness, 1, learnt, window)
    labels = np.count_nonzero(rows.has_label)
    if not learnt.any():
        rate = 1 / (_FIRST_ODDS + _FIRST_SHARE_COME * rows.rows)
        guess = np.where(quickness, rate / quickness.sum(), 1 - rate)
        forecast.expected[0] = labels * np.nan_to_num(forecast.expected[0]) + _GUESSED * guess
        forecast.expected[0] /= forecast.expected[0].sum()
    elif np.isnan(forecast.expected[0, 0]):
        forecast.expected[0] = learnt
    return forecast
