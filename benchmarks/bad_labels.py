"""Whether the label alarm finds a batch of false chargebacks, and whether sound ones raise it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.ratios import print_table
from latelearn.formats.batches import Labels, Rows
from latelearn.jit.arrays import F64, I64
from latelearn.join.limits import Limits
from latelearn.join.merge import merge
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from latelearn_producers.payments import payments

_DAY, _ROWS, _FALSE, _SEEDS = 86_400.0, 120_000, 200, 2
_MODELS = "skipe-rnn", "panel"


class Sending(NamedTuple):
    every: float  # days between batches of labels, or 0
    has_negatives: bool  # an honest payment gets a label after 30 days


class Outcome(NamedTuple):
    false_alarms: int
    is_found: bool
    is_dated: bool  # the batch is said to have begun no later than it did


_SENDINGS = {
    "Chargebacks alone, as they come": Sending(0, False),
    "Chargebacks alone, once a day": Sending(1, False),
    "Chargebacks alone, once a week": Sending(7, False),
    "Both classes, once a day": Sending(1, True),
}


def _labels(rows: I64, times: F64, values: I64) -> Labels:
    return Labels(list(map(str, rows)), times, values.tolist(), np.ones(len(rows), np.bool_))


def _run(model: str, sending: Sending, seed: int) -> Outcome:
    """75 days of sound labels, and then false ones for random payments of the last 20."""
    data = payments(seed, _ROWS).whole()
    assert data.times is not None
    assert data.waits is not None
    is_fraud, times = ~np.isnan(data.waits), data.times
    told = times + np.nan_to_num(data.waits, nan=30 * _DAY)
    if step := sending.every * _DAY:
        told = np.ceil(told / step) * step
    due = np.flatnonzero((is_fraud | sending.has_negatives) & (told < times[-1]))
    due = due[np.argsort(told[due], kind="stable")]
    limits = Limits() if sending.has_negatives else Limits(label_on_expiry=0)
    learner = Learner(Predictor(ModelSpec(name=model)), limits)
    rows = Rows(list(map(str, range(_ROWS))), times, data.features)
    learner.apply(rows, _labels(due, told[due], 1 * is_fraud[due]), merge(times, told[due]))
    before = learner.report().signals
    honest = np.flatnonzero(~is_fraud & (times > times[-1] - 20 * _DAY))
    wronged = np.random.default_rng(seed).choice(honest, _FALSE, replace=False)
    batch = _labels(wronged, np.full(_FALSE, times[-1]), np.ones(_FALSE, np.int64))
    learner.apply(rows.between(0, 0), batch, merge(times[:0], batch.times))
    after = learner.report().signals
    is_found = after.label_alarms > before.label_alarms
    is_dated = is_found and (after.suspect_after or 0) <= before.labels_seen
    return Outcome(before.label_alarms, is_found, is_dated)


def main(_: Path | None) -> None:
    rows = []
    for title, sending in _SENDINGS.items():
        runs = [_run(model, sending, seed) for model in _MODELS for seed in range(_SEEDS)]
        rows.append([title, *np.sum(runs, axis=0).tolist()])
    print_table(
        f"{_FALSE} false chargebacks, in {len(_MODELS) * _SEEDS} runs",
        ["Sound labels", "False alarms", "Found", "Dated before the batch"],
        rows,
    )
