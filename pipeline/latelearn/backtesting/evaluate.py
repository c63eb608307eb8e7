"""The worker's learning, without a broker."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from latelearn.backtesting.leaks import Leaks
from latelearn.backtesting.scoring import BacktestScores
from latelearn.errors import DataError, SettingsError
from latelearn.formats.batches import Labels, Predictions, Rows, Scene
from latelearn.join.merge import merge
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Summary
from latelearn.training.learner import Learner


@dataclass(frozen=True)
class Point:
    """Where a run stood after some rows."""

    rows: int
    scores: Summary  # since the start
    hidden_units: int
    recent: Summary = field(default_factory=Summary)


@dataclass(frozen=True)
class Result:
    scores: Summary  # of every answered row that has a label in the data
    recent: Summary
    report: Report
    seconds: float  # learning alone
    trace: list[Point]
    rows_in_open_window: int = 0  # not scored, since a missing label does not yet mean a negative
    leaks: Sequence[str] = ()  # features that alone all but give the label


def evaluate(
    scenes: Iterable[Scene],
    learner: Learner,
    *,
    chunk: int | None = None,
    trace_every: int | None = None,
    on_predictions: Callable[[Predictions], None] | None = None,
) -> Result:
    """Run a stream through `learner`.

    With `chunk`, that many rows are predicted before any is trained on, and the first chunk is
    not scored. The trace has a point for each chunk, or else every `trace_every` rows.
    """
    if chunk is not None and chunk < 1:
        raise SettingsError("--chunk must be at least 1")
    step = chunk or trace_every
    scenes = _recut(scenes, step) if step else scenes
    join, trace, seconds = learner.join, [], 0.0
    scores = BacktestScores(learner.predictor.model.spec, join.limits.label_on_expiry)
    leaks, has_truths = Leaks(has_classes=learner.predictor.has_classes), False

    def summaries(report: Report) -> tuple[Summary, Summary]:
        return scores.summaries(report) if has_truths else (report.overall, report.recent)

    for scene in _first_unscored(scenes) if chunk else scenes:
        rows, labels = scene.rows, scene.labels
        began = time.perf_counter()
        order = merge(rows.times, labels.times)
        predictions, is_repeat, guesses, refused = learner.apply(
            rows, labels, order, as_chunk=bool(chunk)
        )
        seconds += time.perf_counter() - began
        if len(refused):
            raise DataError(
                f"the label {labels.values[refused[0]]!r} would be class number "
                f"{join.limits.max_classes + 1}: check --label, or raise --max-classes"
            )
        if scene.truths is not None:
            has_truths, counts = True, ~is_repeat
            counts[: scene.unscored] = False
            scores.add(scene.truths, predictions, guesses, join.due_times(rows), counts)
            scores.close_windows((join.time or 0) - join.wait)
            leaks.add(rows.features, scene.truths, counts)
        if on_predictions:
            on_predictions(predictions)
        if step:
            overall, recent = summaries(report := learner.report())
            trace.append(Point(report.rows, overall, report.internals.hidden_units, recent))
    report = learner.report()
    return Result(
        *summaries(report), report, seconds, trace, scores.rows_in_open_window, leaks.features()
    )


def _recut(scenes: Iterable[Scene], size: int) -> Iterator[Scene]:
    """Scenes of `size` rows, and a last one with what is left."""
    parts: list[Scene] = []
    room = size
    for scene in scenes:
        row = label = 0
        while len(scene.rows) - row > room:  # a cut needs the next row's time
            due = int(np.searchsorted(scene.labels.times, scene.rows.times[row + room]))
            yield _concat([*parts, _part(scene, row, row + room, label, due)])
            parts, row, label, room = [], row + room, due, size
        parts.append(_part(scene, row, len(scene.rows), label, len(scene.labels)))
        room -= len(scene.rows) - row
    if parts:
        yield _concat(parts)


def _part(scene: Scene, row: int, row_stop: int, label: int, label_stop: int) -> Scene:
    return replace(
        scene,
        rows=scene.rows.between(row, row_stop),
        labels=scene.labels.between(label, label_stop),
        truths=scene.truths and scene.truths[row:row_stop],
        unscored=min(max(0, scene.unscored - row), row_stop - row),
    )


def _concat(parts: list[Scene]) -> Scene:
    truths = None
    if any(part.truths is not None for part in parts):
        truths = list(chain.from_iterable(p.truths or [None] * len(p.rows) for p in parts))
    rows, labels = Rows.concat([p.rows for p in parts]), Labels.concat([p.labels for p in parts])
    return Scene(rows, labels, truths, sum(part.unscored for part in parts))


def _first_unscored(chunks: Iterable[Scene]) -> Iterator[Scene]:
    unscored: set[str] = set()
    for number, scene in enumerate(chunks):
        if number == 0:
            unscored = set(scene.rows.ids)
            scene = replace(scene, unscored=len(scene.rows))
        if unscored:
            is_first = np.array([id_ in unscored for id_ in scene.labels.ids], np.bool_)
            unscored.difference_update(scene.labels.ids)
            scene = replace(
                scene, labels=replace(scene.labels, scored=scene.labels.scored & ~is_first)
            )
        yield scene
