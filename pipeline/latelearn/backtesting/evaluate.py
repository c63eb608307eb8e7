"""The worker's learning, without a broker."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from latelearn.backtesting.leaks import Leaks
from latelearn.backtesting.scoring import BacktestScores
from latelearn.errors import DataError, SettingsError
from latelearn.formats.batches import Predictions, Rows, Scene
from latelearn.formats.values.spellings import shown
from latelearn.formats.values.stakes import bad_amounts
from latelearn.join.merge import LABEL, merge
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Summary
from latelearn.training.declines import Withheld
from latelearn.training.learner import Learner

if TYPE_CHECKING:
    from latelearn.backtesting.recording import Recording
    from latelearn.metrics.scores.baseline import Comparison


@dataclass(frozen=True)
class Point:
    """Where a run stood after some rows."""

    rows: int
    scores: Summary  # since the start
    hidden_units: int
    recent: Summary = field(default_factory=Summary)
    time: float = 0.0  # of the last of those rows


@dataclass(frozen=True)
class Result:
    scores: Summary  # of every answered row that has a label in the data
    recent: Summary
    report: Report
    seconds: float  # learning alone
    trace: list[Point]
    rows_in_open_window: int = 0  # not scored, since a missing label does not yet mean a negative
    leaks: Sequence[str] = ()  # features that alone all but give the label
    counts: Mapping[str, int] = field(default_factory=dict)  # of what was amiss in the data
    baseline: "Comparison | None" = None


def evaluate(
    scenes: Iterable[Scene],
    learner: Learner,
    *,
    chunk: int | None = None,
    trace_every: int | None = None,
    on_predictions: Callable[[Predictions], None] | None = None,
    recording: "Recording | None" = None,
    skips_further_classes: bool = False,
) -> Result:
    """Run a stream through `learner`.

    With `chunk`, that many rows are predicted before any is trained on, and the first chunk is
    not scored. The trace has a point for each chunk, or else every `trace_every` rows.
    A label that would be a class too many is an error, unless it is skipped as by a worker.
    If the model declines rows, their labels are withheld from it, and count in the scores alone.
    """
    if chunk is not None and chunk < 1:
        raise SettingsError("--chunk must be at least 1")
    if chunk and learner.predictor.model.spec.declines:
        raise SettingsError("--chunk cannot go with --declines")
    step = chunk or trace_every
    scenes = _recut(scenes, step) if step else scenes
    join, trace, seconds = learner.join, list[Point](), 0.0
    spec, amiss = learner.predictor.model.spec, Counter[str]()
    scores = recording.scores if recording else BacktestScores(spec, join.limits.label_on_expiry)
    leaks, has_truths = Leaks(has_classes=learner.predictor.has_classes), False

    withheld = Withheld()

    def summaries(report: Report) -> tuple[Summary, Summary]:
        return scores.summaries(report) if has_truths else (report.overall, report.recent)

    for scene in _first_unscored(scenes) if chunk else scenes:
        rows, labels = scene.rows, scene.labels
        _check_amounts(rows, spec.amount)
        began = time.perf_counter()
        order = merge(rows.times, labels.times) if scene.order is None else scene.order
        applied = learner.apply(rows, labels, order, as_chunk=bool(chunk), withheld=withheld)
        predictions, refused = applied.predictions, applied.refused
        seconds += time.perf_counter() - began
        amiss["labels_of_further_classes"] += len(refused)
        if len(refused) and not skips_further_classes:
            raise DataError(
                f"the label {labels.values[refused[0]]!r} would be class number "
                f"{join.limits.max_classes + 1}: check --label, or raise --max-classes"
            )
        if scene.truths is not None:
            has_truths, is_new = True, ~applied.is_repeat
            counts = is_new if scene.is_scored is None else is_new & scene.is_scored
            due = join.due_times(rows)
            stakes = rows.weights, learner.predictor.amounts_of(rows.features)
            answers = scores.add(scene.truths, predictions, applied.guesses, due, counts, *stakes)
            scores.close_windows((join.time or 0) - join.wait)
            leaks.add(rows.features, scene.truths, counts)
            amiss["rows_without_label"] += list(compress(scene.truths, is_new.tolist())).count(None)
            if (dates := scene.dates) is not None:
                amiss["labels_before_row"] += int((dates[:, 1] < dates[:, 0])[is_new].sum())
            if recording:
                recording.add(scene, applied, answers, due + join.wait)
        if on_predictions:
            on_predictions(predictions)
        if step:
            overall, recent = summaries(report := learner.report())
            latest = float(rows.times.max(initial=trace[-1].time if trace else -np.inf))
            trace.append(Point(report.rows, overall, report.internals.hidden_units, recent, latest))
    if spec.declines:
        amiss["labels_withheld"] = withheld.labels
    report, unscored = learner.report(), scores.rows_in_open_window
    return Result(*summaries(report), report, seconds, trace, unscored, leaks.features(), amiss)


def _check_amounts(rows: Rows, name: str | None) -> None:
    if name and (errors := bad_amounts(rows.features, name)):
        raise DataError(f"row {shown(rows.ids[min(errors)])}: {errors[min(errors)]}")


def _recut(scenes: Iterable[Scene], size: int) -> Iterator[Scene]:
    """Scenes of `size` rows, and a last one with what is left."""
    parts: list[Scene] = []
    room = size
    for scene in scenes:
        row = label = 0
        if scene.order is None:
            labels_before = np.searchsorted(scene.labels.times, scene.rows.times)
        else:
            labels_before = np.flatnonzero(scene.order & LABEL == 0) - np.arange(len(scene.rows))
        while len(scene.rows) - row > room:  # a cut needs the next row's time
            due = int(labels_before[row + room])
            yield Scene.concat([*parts, scene.between(slice(row, row + room), slice(label, due))])
            parts, row, label, room = [], row + room, due, size
        parts.append(scene.between(slice(row, len(scene.rows)), slice(label, len(scene.labels))))
        room -= len(scene.rows) - row
    if parts:
        yield Scene.concat(parts)


def _first_unscored(chunks: Iterable[Scene]) -> Iterator[Scene]:
    unscored: set[str] = set()
    for number, scene in enumerate(chunks):
        if number == 0:
            unscored = set(scene.rows.ids)
            scene = replace(scene, is_scored=np.zeros(len(scene.rows), np.bool_))
        if unscored:
            is_first = np.array([id_ in unscored for id_ in scene.labels.ids], np.bool_)
            unscored.difference_update(scene.labels.ids)
            scene = replace(
                scene, labels=replace(scene.labels, scored=scene.labels.scored & ~is_first)
            )
        yield scene
