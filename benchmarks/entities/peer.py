"""What a fraud or ads team runs: a feature store, and a LightGBM that is refitted on its values."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import lightgbm
import numpy as np
import pandas as pd

from benchmarks.business_streams import BusinessStream
from benchmarks.entities.streams import DAY
from latelearn.jit.arrays import F64, I64

_WINDOWS = (3600.0, DAY, 7 * DAY, 30 * DAY, np.inf)
_PAIRS, _NUMBERS = 2, 2
_REFITS, _LATEST_ROWS, _LEAST_ROWS = 25, 100_000, 200
_MOST_CATEGORIES = 256  # of a text column that the trees may split on
_SETTINGS = {
    "num_leaves": 15,
    "learning_rate": 0.08,
    "lambda_l2": 10,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 50,
    "num_iterations": 500,
    "early_stopping_round": 20,
    "num_threads": 1,
    "verbose": -1,
}


def feature_store_and_lightgbm(stream: BusinessStream, entities: Sequence[str]) -> F64:
    """Answers as `BusinessStream.loss` takes them."""
    texts = stream.features.select_dtypes(exclude="number")
    codes = [pd.factorize(texts[n])[0] for n in texts if texts[n].nunique() <= _MOST_CATEGORIES]
    numbers = stream.features.select_dtypes("number").to_numpy(float).T
    columns = [*codes, *numbers]
    for names in (*combinations(entities, 1), *islice(combinations(entities, 2), _PAIRS)):
        entity = stream.features.groupby(list(names), dropna=False).ngroup().to_numpy()
        columns += _window_values(stream, entity, numbers[:_NUMBERS])
    answers = _refitted(stream, np.array(columns, np.float32).T.copy(), list(range(len(codes))))
    return np.c_[1 - answers, answers] if stream.classes else answers


def _window_values(stream: BusinessStream, entity: I64, numbers: F64) -> Iterator[F64]:
    rows, times = np.arange(len(entity)), stream.times
    yield pd.Series(times).groupby(entity).diff().to_numpy()
    came_before = np.searchsorted(times, stream.label_times, side="right")
    for window in _WINDOWS:
        first = np.searchsorted(times, times - window, side="right")
        yield _sums(entity, rows, first, rows, np.ones(len(rows)))
        for number in numbers:
            total = _sums(entity, rows, first, rows, np.nan_to_num(number))
            yield _mean(total, _sums(entity, rows, first, rows, 1.0 - np.isnan(number)))
        labels = _sums(entity, came_before, first, rows + 1, np.ones(len(rows)))
        total = _sums(entity, came_before, first, rows + 1, stream.labels)
        yield from (labels, total, _mean(total, labels))


def _sums(entity: I64, position: I64, first: I64, stop: I64, values: F64) -> F64:
    """For each row, over its entity's values whose position is from `first` up to `stop`."""
    base = entity * (len(entity) + 2)
    order = np.argsort(base + position, kind="stable")
    keys, running = (base + position)[order], np.r_[0, np.cumsum(values[order])]
    sums: F64 = running[keys.searchsorted(base + stop)] - running[keys.searchsorted(base + first)]
    return sums


def _mean(total: F64, count: F64) -> F64:
    return total / np.where(count > 0, count, np.nan)


def _refitted(stream: BusinessStream, matrix: F64, categories: list[int]) -> F64:
    labels, known_from, step = stream.labels, stream.known_from(), len(matrix) // _REFITS + 1
    settings = _SETTINGS | {"objective": "binary" if stream.classes else "l1"}
    answers = _before_the_first_fit(stream)
    for first in range(step, len(matrix), step):
        known, part = (
            np.flatnonzero(known_from <= first)[-_LATEST_ROWS:],
            slice(first, first + step),
        )
        if len(known) >= _LEAST_ROWS:
            older, newest = np.split(known, [len(known) * 9 // 10])
            data = lightgbm.Dataset(matrix[older], labels[older], categorical_feature=categories)
            check = data.create_valid(matrix[newest], labels[newest])
            answers[part] = lightgbm.train(settings, data, valid_sets=[check]).predict(matrix[part])
    return answers


def _before_the_first_fit(stream: BusinessStream) -> F64:
    """The share of the rows so far that have had a positive label, or else 0."""
    rows = np.arange(len(stream.times))
    if not stream.classes:
        return np.zeros(len(rows))
    positives = np.sort(stream.label_times[stream.labels == 1]).searchsorted(stream.times)
    shares: F64 = (positives + 0.5) / (rows + 1)
    return shares
