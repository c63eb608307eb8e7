"""A backtest from its settings to its files, for `latelearn evaluate` and `latelearn.backtest`."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from latelearn.backtesting.evaluate import Result, evaluate
from latelearn.backtesting.findings import Findings, error_of
from latelearn.backtesting.playing import Data, Playing
from latelearn.backtesting.settings import Settings
from latelearn.backtesting.watching import collected_warnings, progress
from latelearn.entities.settings import ROWS
from latelearn.errors import SettingsError
from latelearn.flags import given_settings
from latelearn.formats.batches import Predictions, Scene
from latelearn.formats.predictions import encode_predictions
from latelearn.formats.values.times import TimeRules
from latelearn.storage.given import GivenSettings
from latelearn.storage.model_file import save_model
from latelearn.storage.versions import FIRST
from latelearn.training.learner import Learner
from latelearn.training.warm_up import warm_up
from latelearn_producers.clock import TICKS_PER_SECOND
from latelearn_producers.files.file import Frame
from latelearn_producers.settings import Scenario, parse_delay
from latelearn_producers.sorting.spans import parse_span

if TYPE_CHECKING:
    from latelearn.backtesting.recording import Recording
    from latelearn.backtesting.stream import Backlog
    from latelearn.backtesting.tables import Tables

_log = logging.getLogger(__name__)
_PLOT_POINTS, _ROWS_A_POINT = 200, 250
_DATES = 1e8  # seconds. Smaller times count from some other moment than 1970.


class Prepared:
    """A new learner, and DATA or a stream's topics read as that learner needs them."""

    def __init__(self, data: Data | None, settings: Settings, labels: Frame | None = None) -> None:
        self.settings, seed = settings, settings.seeding.seed
        self.input = _open(data, labels, settings)
        self.given: GivenSettings = given_settings(
            settings.model, seed, self.input.base_features, settings.waiting
        )
        if self.given.spec.get("entity") and not (self.input.has_times or self.given.load):
            self.given = replace(self.given, spec={"windows": (ROWS,), **self.given.spec})
        self.learner = self.given.new_learner()
        spec, delay = self.learner.predictor.model.spec, settings.scenario.delay
        if not isinstance(self.input, Playing):
            self.input.amount = spec.amount
        is_other_data = self.input.is_generated and (seed or 0) != spec.seed
        if is_other_data or not self.input.has_times:  # no time says what the model has read
            self.learner.join.loaded_until[:] = -math.inf
        self.title = f"{spec.name} on {self.input.name}"
        self.title += f", delay {delay}" if delay != Scenario().delay else ""

    def scenes(self, on_progress: Callable[[int], None] = lambda _: None) -> Iterator[Scene]:
        learner, reading = self.learner, self.settings.reading
        rules = TimeRules(reading.time_unit or "s", reading.time_format)
        return self.input.scenes(
            learner.predictor.model.spec.base_features,
            regression=not learner.predictor.has_classes,
            positives_only=learner.join.limits.label_on_expiry is not None,
            wait=learner.join.wait,
            skipped=[parse_span(text, rules) for text in self.settings.running.skip_labels],
            on_progress=on_progress,
        )


@dataclass
class Finished:
    """The tables and the report need the rows to have been kept."""

    prepared: Prepared
    findings: Findings
    warnings: list[str]
    recording: "Recording | None"
    id_type: Any = None  # in Arrow's terms

    @property
    def time_unit(self) -> float | None:
        """None if the times are dates. Rows that have no times are counted."""
        if not (self.prepared.input.has_times or self.prepared.settings.scenario.rate):
            return 1 / TICKS_PER_SECOND
        return None if abs(self.prepared.learner.join.time or 0) >= _DATES else 1.0

    @property
    def positive(self) -> int:
        """The positive class's number in the recording, or -1."""
        assert self.recording
        return self.recording.scores.number_of(self.findings.result.report.positive)

    @cached_property
    def tables(self) -> "Tables":
        from latelearn.backtesting.tables import Tables

        assert self.recording
        return Tables(self.recording, self.time_unit, self.id_type)

    def save_model(self, path: Path) -> None:
        source = self.prepared.input
        save_model(self.prepared.learner, path, has_ids=source.has_ids, has_times=source.has_times)

    def write_report(self, path: Path) -> None:
        from latelearn.backtesting.report.page import report_page

        assert self.recording
        title, found = self.prepared.title, self.findings
        page = report_page(title, found, self.warnings, self.recording, self.time_unit)
        path.write_text(page, "utf-8")

    def write_outputs(self) -> None:
        outputs = self.prepared.settings.outputs
        if outputs.save:
            self.save_model(outputs.save)
        if outputs.report:
            self.write_report(outputs.report)
        if outputs.examples:
            self.tables.write_examples(outputs.examples)
        if outputs.plot:
            from latelearn.backtesting.report.plot import plot_trace

            trace, by_date = self.findings.result.trace, self.time_unit is None
            plot_trace(trace, self.prepared.title, outputs.plot, by_date=by_date)


def run(
    data: Data | None,
    settings: Settings,
    *,
    labels: Frame | None = None,
    keeps_rows: bool = False,
    shows_progress: bool = False,
) -> Finished:
    """Of the outputs, it writes only the predictions. `Finished.write_outputs` writes the rest."""
    outputs, inputs = settings.outputs, (data, settings.reading.labels)
    outputs.check((Path(i) for i in inputs if isinstance(i, str | Path)), settings.model.load)
    with collected_warnings() as warnings:
        prepared = Prepared(data, settings, labels)
        learner, recording = prepared.learner, None
        if outputs.save:
            learner.predictor.model.state()  # one that cannot be stored must fail before it learns
        with progress("Reading", None, is_shown=shows_progress) as on_progress:
            scenes = prepared.scenes(on_progress)
        keeps_rows |= bool(outputs.report or outputs.examples)
        baseline = prepared.input.roles.get("baseline", "")
        if keeps_rows or baseline:
            recording = _new_recording(learner, settings.scenario, with_features=keeps_rows)
        warm_up(learner.predictor.model.spec, with_checkpoints=False)
        with progress("Learning", prepared.input.total, is_shown=shows_progress) as on_progress:
            result = _learn(prepared, scenes, recording, on_progress)
        result = replace(result, counts={**result.counts, **prepared.input.counts})
        if recording and baseline:
            positive = recording.scores.number_of(result.report.positive)
            result = replace(result, baseline=recording.comparison(positive, error_of(learner)))
        findings = Findings(result, learner, baseline)
        findings.warn()
    return Finished(prepared, findings, warnings, recording)


def _open(data: Data | None, labels: Frame | None, settings: Settings) -> "Playing | Backlog":
    if data is None:
        if not settings.stream.is_named:
            raise SettingsError("give the DATA to evaluate, or a --stream")
        from latelearn.backtesting.stream import Backlog

        return Backlog(settings)
    if settings.stream.is_named:
        _log.warning("reading %s, and not the topics of --stream", data)
    groups = settings.reading, settings.scenario, settings.seeding
    return Playing(data, *groups, labels=labels, regression=settings.model.task == "regression")


def _new_recording(learner: Learner, scenario: Scenario, *, with_features: bool) -> "Recording":
    from latelearn.backtesting.recording import Recording

    amount, unit = parse_delay(scenario.delay)
    return Recording(
        learner, with_features=with_features, delay=int(amount) if unit == "rows" else 0
    )


def _learn(
    prepared: Prepared,
    scenes: Iterator[Scene],
    recording: "Recording | None",
    on_progress: Callable[[int], None],
) -> Result:
    learner, settings, total = prepared.learner, prepared.settings, prepared.input.total
    name, outputs, rows = learner.predictor.model.spec.name, settings.outputs, 0
    with ExitStack() as stack:
        file = outputs.predictions and stack.enter_context(outputs.predictions.open("wb"))

        def on_predictions(batch: Predictions) -> None:
            nonlocal rows
            on_progress(rows := rows + len(batch.ids))
            if file:
                file.write(b"\n".join([*encode_predictions(batch, name, FIRST), b""]))

        every = max(1, total // _PLOT_POINTS) if total else _ROWS_A_POINT
        return evaluate(
            scenes,
            learner,
            chunk=settings.running.chunk,
            trace_every=every if outputs.plot else None,
            on_predictions=on_predictions,
            recording=recording,
            skips_further_classes=not isinstance(prepared.input, Playing),
        )
