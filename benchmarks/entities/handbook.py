"""The protocol of Le Borgne, Siblini, Lebichot and Bontempi's Fraud Detection Handbook.

A fold has a week of training, a week's gap and a week of tests. A test day leaves out the customers
whose fraud would be known by then, since their cards would have been blocked.
"""

import numpy as np
import pandas as pd

from benchmarks.business_streams import BusinessStream
from benchmarks.entities.streams import DAY
from latelearn.jit.arrays import F64

FOLDS = (115, 122, 129, 136)  # the days on which they begin
_WEEK = 7


def average_precisions(stream: BusinessStream, chances: F64) -> list[float]:
    day = (stream.times // DAY - stream.times[0] // DAY).astype(int)
    customer, figures = pd.factorize(stream.features["customer"])[0], []
    for first in FOLDS:
        is_tested = np.zeros(len(day), np.bool_)
        for today in range(first + 2 * _WEEK, first + 3 * _WEEK):
            is_known = (stream.labels == 1) & (day >= first) & (day < today - _WEEK)
            is_tested |= (day == today) & ~np.isin(customer, customer[is_known])
        figures.append(average_precision(stream.labels[is_tested], chances[is_tested]))
    return figures


def average_precision(labels: F64, chances: F64) -> float:
    """Rows with equal chances are passed together."""
    by_chance = pd.Series(labels).groupby(-chances).agg(["sum", "count"])
    precision = by_chance["sum"].cumsum() / by_chance["count"].cumsum()
    return float((precision * by_chance["sum"]).sum() / labels.sum())
