"""How good the three signals are: the estimate's error, the time to detect, and false alarms.

A shuffled stream has no drift, so any alarm on it is false, and a change made at a known row is
the only one there is to find.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from river import drift

from benchmarks.ratios import print_table
from latelearn.backtesting.evaluate import evaluate
from latelearn.formats.batches import Predictions
from latelearn.jit.arrays import F64, I64, Bools
from latelearn.join.limits import Limits
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import RECENT
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.learner import Learner
from latelearn_producers.data import open_data
from latelearn_producers.play import play
from latelearn_producers.settings import Reading, Scenario
from latelearn_producers.source import Source, numbered

STREAMS = ("electricity", "noaa", "sea", "hyperplane", "magic04")
_MORE_STREAMS = ("2cht", "mg_2c_2d", "a8a")  # two that drift slowly, and one of 123 flags
_ROWS = 100_000  # of a stream, at most
_BEFORE, _AFTER = 6000, 2000  # rows around a change
_HEAD_START = 2000  # labels without delay, or recent accuracy would be that of a blank model
_TRIALS = 8  # of each change on each stream
_INPUT_CHANGES: dict[str, Callable[[F64], F64]] = {
    "mean up by 1 deviation": lambda x: x + x.std(),
    "mean up by 0.5": lambda x: x + x.std() / 2,
    "mean up by 0.25": lambda x: x + x.std() / 4,
    "spread doubled": lambda x: 2 * x - x.mean(),
    "stuck at its mean": lambda x: np.full_like(x, x.mean()),
    "missing from 20% of rows": lambda x: np.where(np.arange(len(x)) % 5, x, np.nan),
    "gone": lambda x: x * np.nan,
}


class Stream(NamedTuple):
    x: F64
    y: I64

    def shuffled(self, seed: int, rows: int | None = None) -> "Stream":
        order = np.random.default_rng(seed).permutation(len(self.y))[:rows]
        return Stream(self.x[order], self.y[order])


class Run(NamedTuple):
    right: Bools  # by row
    reports: list[Report]


def _run(stream: Stream, model: str = "skipe-rnn", delay: str = "0", every: int = 50) -> Run:
    learner = Learner(Predictor(ModelSpec(name=model)), Limits())
    source = Source.from_matrix(numbered(stream.x.shape[1]), stream.x, stream.y.tolist())
    guesses, reports = [], []

    def note(predictions: Predictions) -> None:
        guesses.extend(predictions.labels())
        reports.append(learner.report())

    scenes = play(source, Scenario(delay=delay, initial_labels=0 if delay == "0" else _HEAD_START))
    evaluate(scenes, learner, trace_every=every, on_predictions=note)
    return Run(np.array(guesses) == stream.y, reports[:-1])  # the last has every label


def _estimate_errors(stream: Stream, model: str, delay: str) -> str:
    """Both are compared with the true accuracy of the latest predictions."""
    right, reports = _run(stream, model, delay, every=250)
    last_known = right[_HEAD_START - RECENT : _HEAD_START].mean()
    errors = [
        np.array([report.signals.estimated_accuracy, report.recent.accuracy or last_known])
        - right[report.rows - RECENT : report.rows].mean()
        for report in reports
        if report.rows >= 8000  # by then, 1,000 labels have been scored at any finite delay
    ]
    return "{:.1f} / {:.1f}".format(*100 * np.abs(errors).mean(axis=0))


def _estimates(streams: dict[str, Stream]) -> None:
    for name in ("hyperplane", "magic04"):
        x, y = streams[name].shuffled(0, 15_000)
        x[10_000:, ::2] = np.nan
        streams = streams | {f"{name}, losing half its features": Stream(x, y)}
    delays = ("50", "500", "5000", "never")
    for model in ("skipe-rnn", "panel"):
        print_table(
            f"Mean error in points, {model}: the estimate / recent accuracy",
            ["Stream", *(f"delay {delay}" for delay in delays)],
            ([n, *(_estimate_errors(s, model, d) for d in delays)] for n, s in streams.items()),
        )


def _trials(streams: dict[str, Stream]) -> Iterator[tuple[int, Stream]]:
    for stream in streams.values():
        for trial in range(_TRIALS):
            yield trial, stream.shuffled(trial, _BEFORE + _AFTER)


def _found(delays: Sequence[int | None]) -> str:
    found = [delay for delay in delays if delay is not None]
    return f"{len(found)} of {len(delays)}" + (f", {median(found):,.0f}" if found else "")


def _first_after(alarms: Sequence[int]) -> int | None:
    return next((row - _BEFORE for row in alarms if row > _BEFORE), None)


def _rises(reports: list[Report], count: Callable[[Report], int]) -> list[int]:
    """The rows at which a count was seen to have risen."""
    return [reports[i + 1].rows for i in np.flatnonzero(np.diff([count(r) for r in reports]))]


def _input_change(
    stream: Stream, column: int, change: Callable[[F64], F64]
) -> tuple[int | None, int]:
    """The rows until the changed feature was named, and the alarms on the others."""
    stream.x[_BEFORE:, column] = change(stream.x[_BEFORE:, column])
    reports, name = _run(stream, every=100).reports, numbered(column + 1)[-1]
    named = _rises(reports, lambda report: report.signals.feature_alarms.get(name, 0))
    return _first_after(named), reports[-1].signals.input_alarms - len(named)


def _input_changes(streams: dict[str, Stream]) -> None:
    rows = []
    for title, change in _INPUT_CHANGES.items():
        results = [_input_change(s, trial % s.x.shape[1], change) for trial, s in _trials(streams)]
        delays, others = zip(*results, strict=True)
        rows.append([title, _found(delays), sum(others)])
    header = ["One feature", f"Named within {_AFTER:,} rows, median rows", "Others named"]
    print_table("Input drift: time to detect", header, rows)


def _adwin(right: Bools) -> Iterator[int]:
    """ADWIN also reports a fall in errors. As in River's adaptive tree, only a rise counts."""
    detector = drift.ADWIN()
    for row, wrong in enumerate((~right).tolist(), 1):
        before = detector.estimation
        detector.update(wrong)
        if detector.drift_detected and detector.estimation > before:
            yield row


def _ddm(right: Bools) -> Iterator[int]:
    detector = drift.binary.DDM()
    for row, wrong in enumerate((~right).tolist(), 1):
        detector.update(wrong)
        if detector.drift_detected:
            yield row


def _error_alarms(run: Run) -> list[list[int]]:
    ours = _rises(run.reports, lambda report: report.signals.error_alarms)
    return [ours, list(_adwin(run.right)), list(_ddm(run.right))]


def _error_changes(streams: dict[str, Stream]) -> None:
    rows = []
    for share in (0.05, 0.1, 0.2, 0.5):
        delays, added = [], []
        for trial, (x, y) in _trials(streams):
            flipped = _BEFORE + np.flatnonzero(
                np.random.default_rng([trial, 1]).random(_AFTER) < share
            )
            y[flipped] = 1 - y[flipped]
            run = _run(Stream(x, y))
            delays.append([_first_after(alarms) for alarms in _error_alarms(run)])
            added.append(run.right[_BEFORE - _AFTER : _BEFORE].mean() - run.right[_BEFORE:].mean())
        rows.append(
            [f"{share:.0%}", f"{100 * mean(added):.0f}", *map(_found, zip(*delays, strict=True))]
        )
    print_table(
        f"Error alarm: found within {_AFTER:,} labels, median labels",
        ["Labels flipped", "Points of error added", "latelearn", "ADWIN", "DDM"],
        rows,
    )


def _alarm_counts(streams: dict[str, Stream]) -> None:
    def counted(versions: list[Stream]) -> list[str]:
        runs = [_run(version) for version in versions]
        counts = [[r.reports[-1].signals.input_alarms, *map(len, _error_alarms(r))] for r in runs]
        return [f"{n:.1f}" for n in 1e5 * np.sum(counts, 0) / sum(len(r.right) for r in runs)]

    rows = []
    for name, stream in streams.items():
        still = [stream.shuffled(seed) for seed in range(-(-2 * _ROWS // len(stream.y)))]
        rows.append([name, *map(" / ".join, zip(counted(still), counted([stream]), strict=True))])
    print_table(
        "Alarms in 100,000 rows: shuffled, where all are false / in order",
        ["Stream", "Inputs", "Errors", "ADWIN", "DDM"],
        rows,
    )


def _load(name: str, data_dir: Path | None) -> Stream:
    x, labels = open_data(name, Reading(data_dir=data_dir)).to_matrix()
    stream = Stream(x[:_ROWS], np.unique(labels[:_ROWS], return_inverse=True)[1])
    return stream.shuffled(0) if name == "magic04" else stream  # its file is sorted by class


def main(data_dir: Path | None) -> None:
    streams = {name: _load(name, data_dir) for name in STREAMS}
    _estimates(streams)
    _input_changes(streams)
    _error_changes(streams)
    _alarm_counts(streams | {name: _load(name, data_dir) for name in _MORE_STREAMS})
