"""The worker's learning, without a broker."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from latelearn.backtest.withheld import WithheldScores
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
    scores: Summary  # against the withheld labels, if there were any
    recent: Summary
    report: Report
    seconds: float  # learning alone
    trace: list[Point]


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
    withheld, trace, seconds = WithheldScores(learner.predictor.model.spec), [], 0.0
    for scene in _first_unscored(scenes) if chunk else scenes:
        rows, labels = scene.rows, scene.labels
        began = time.perf_counter()
        order = merge(rows.times, labels.times)
        predictions, refused = learner.apply(rows, labels, order, as_chunk=bool(chunk))
        seconds += time.perf_counter() - began
        if len(refused):
            raise DataError(
                f"the label {labels.values[refused[0]]!r} would be class number "
                f"{learner.join.limits.max_classes + 1}: check --label, or raise --max-classes"
            )
        if scene.withheld is not None:
            withheld.note_delivered(labels.values)
            withheld.add(scene.withheld, predictions)
        if on_predictions:
            on_predictions(predictions)
        if step:
            overall, recent = withheld.summaries(report := learner.report())
            trace.append(Point(report.rows, overall, report.internals.hidden_units, recent))
    learner.finish()
    report = learner.report()
    return Result(*withheld.summaries(report), report, seconds, trace)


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
    withheld = scene.withheld and scene.withheld[row:row_stop]
    return Scene(
        scene.rows.between(row, row_stop), scene.labels.between(label, label_stop), withheld
    )


def _concat(parts: list[Scene]) -> Scene:
    withheld = None
    if any(part.withheld is not None for part in parts):
        withheld = list(chain.from_iterable(p.withheld or [None] * len(p.rows) for p in parts))
    rows, labels = Rows.concat([p.rows for p in parts]), Labels.concat([p.labels for p in parts])
    return Scene(rows, labels, withheld)


def _first_unscored(chunks: Iterable[Scene]) -> Iterator[Scene]:
    unscored: set[str] = set()
    for number, scene in enumerate(chunks):
        if number == 0:
            unscored = set(scene.rows.ids)
            scene = replace(scene, withheld=scene.withheld and [None] * len(scene.rows))
        if unscored:
            is_first = np.array([id_ in unscored for id_ in scene.labels.ids], np.bool_)
            unscored.difference_update(scene.labels.ids)
            scene = replace(
                scene, labels=replace(scene.labels, scored=scene.labels.scored & ~is_first)
            )
        yield scene
