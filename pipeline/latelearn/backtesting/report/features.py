"""The sections about features: those that matter, and the values at which the model does worst."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from latelearn.backtesting.findings import Findings
from latelearn.backtesting.report.drawing import Section
from latelearn.backtesting.report.sample import Cells, Sample
from latelearn.backtesting.report.wording import day, number, percent, short
from latelearn.jit.arrays import F64, Bools
from latelearn.metrics.scores.baseline import Comparison

MOST_SEARCHED = 40  # features, for segments
_MOST_FEATURES, _MOST_SEGMENTS, _SEGMENTS_A_FEATURE = 15, 10, 2
_FEW_VALUES = 12  # so that each number is a segment of its own
_CUTS = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95]
_LEAST_ROWS, _LEAST_SHARE = 30, 0.005
_ERRORS = 3  # standard errors, since many segments are tried


class _Segment(NamedTuple):
    least_loss: float  # that chance does not explain
    feature: str
    values: str
    rows: Bools


def importance(findings: Findings) -> Section:
    names = findings.ranked_features()
    effects = [findings.importance.get(name, 0) for name in names[:_MOST_FEATURES]]
    what = "probability" if findings.learner.predictor.has_classes else "estimate"
    text = f"How far the {what} moves, on average over recent rows, when a feature is left out."
    text += f" There are {len(names) - len(effects):,} more." * (len(names) > len(effects))
    lines = (
        (short(name), findings.readings[name], number(effect))
        for name, effect in zip(names, effects, strict=False)
    )
    table = [("feature", "read as", "mean effect"), *lines]
    bars = [effect / (max(effects) or 1) for effect in effects]
    return Section("The features that matter", text, table=table, bars=bars)


def segments(sample: Sample, compared: Comparison | None) -> Section:
    losses, loss = sample.judged.losses, "log loss" if sample.classes is not None else "MAE"
    usual, found = float(np.average(losses, weights=sample.weights)), list[_Segment]()
    for name, cells in sample.features.items():
        own = [
            _Segment(least, name, values, rows)
            for values, rows in _segments_of(sample, cells)
            if (least := _least_mean(losses[rows], sample.weights[rows])) > usual
        ]
        found += sorted(own, key=lambda each: -each.least_loss)[:_SEGMENTS_A_FEATURE]
    if not found:
        return Section("The worst segments", f"No feature's values have a clearly higher {loss}.")

    columns: dict[str, tuple[F64, Callable[[float], str]]] = {loss: (losses, number)}
    if compared and {"log_loss", "mae"} & compared.difference.keys():
        other = np.where(sample.baseline.is_usable, sample.baseline_judged.losses, np.nan)
        columns["baseline's"] = other, number
    if sample.classes is None:
        columns |= {
            "mean label": (sample.truths, number),
            "mean estimate": (sample.answers[:, 0], number),
        }
    elif sample.positive >= 0:
        positives = (sample.truths == sample.positive) * 1.0
        columns |= {
            "positives": (positives, percent),
            "mean probability": (sample.chances, percent),
        }
    else:
        columns["accuracy"] = (sample.truths == sample.answers[:, 0]) * 1.0, percent
    worst = sorted(found, key=lambda each: -each.least_loss)[:_MOST_SEGMENTS]
    worst.sort(key=lambda each: -_mean(losses, sample.weights * each.rows))
    table = [("segment", "rows", *columns)]
    everything = "all rows", np.ones(len(losses), np.bool_)
    for title, rows in *((f"{short(s.feature)} {s.values}", s.rows) for s in worst), everything:
        weights = sample.weights * rows
        means = (show(_mean(values, weights)) for values, show in columns.values())
        table.append((title, f"{weights.sum():,.0f}", *means))
    text = f"The values of single features at which the {loss} is clearly highest. They may just "
    return Section("The worst segments", text + "be harder rows, for any model.", table=table)


def _segments_of(sample: Sample, cells: Cells) -> Iterator[tuple[str, Bools]]:
    least = max(_LEAST_ROWS, _LEAST_SHARE * sample.weights.sum())
    for values, rows in _candidates(sample, cells, least):
        if sample.weights[rows].sum() >= least:
            yield values, rows


def _candidates(sample: Sample, cells: Cells, least: float) -> Iterator[tuple[str, Bools]]:
    numbers, codes, texts, is_date = cells
    is_number, show = ~np.isnan(numbers), day if is_date else number
    yield "is missing", ~is_number & (codes == -1)
    counts = np.bincount(codes[codes >= 0], sample.weights[codes >= 0])
    for code in np.flatnonzero(counts >= least).tolist():
        yield f"is {short(texts[code])}", codes == code
    if len(distinct := np.unique(numbers[is_number])) <= _FEW_VALUES:
        yield from ((f"is {show(value)}", numbers == value) for value in distinct.tolist())
        return
    places = np.searchsorted(sample.quantiles(numbers, _CUTS, is_number), numbers)
    for place in np.unique(places[is_number]).tolist():
        rows = is_number & (places == place)
        low, high = show(numbers[rows].min()), show(numbers[rows].max())
        yield f"is {low}" if low == high else f"from {low} to {high}", rows


def _mean(values: F64, weights: F64) -> float:
    rows = ~np.isnan(values)
    return float(values[rows] @ weights[rows] / (weights[rows].sum() or np.nan))


def _least_mean(values: F64, weights: F64) -> float:
    mean = _mean(values, weights)
    return mean - _ERRORS * float(np.linalg.norm(weights * (values - mean)) / weights.sum())
