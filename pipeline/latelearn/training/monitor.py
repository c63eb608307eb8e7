"""All that a learner measures of itself: scores, drift signals and delays, and their report."""

import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import I64, State, prefixed, section
from latelearn.join.join import Join
from latelearn.join.state import Plan
from latelearn.join.steps import REPEAT, SCORE, Steps
from latelearn.metrics.delays import Delays
from latelearn.metrics.report import Report
from latelearn.metrics.scores.scores import Scores
from latelearn.metrics.scores.summary import ratio
from latelearn.metrics.signals.signals import Signals
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor


class Monitor:
    def __init__(self, spec: ModelSpec) -> None:
        self.scores, self.signals, self.delays = Scores(spec), Signals(), Delays()
        self.labels_unusable = 0

    def run(self, plan: Plan, steps: Steps, table: Table, schema: Schema, join: Join) -> None:
        """Follow steps that the predictor has taken."""
        steps = steps._replace(kind=np.where(plan.kind & REPEAT, np.uint8(0), steps.kind))
        self.scores.run(steps, table, join.payload.columns["baselines"], schema)
        # The scores note with a row when it was scored, for a correction to find.
        join.rows.mark_changed(steps.row[steps.kind & SCORE > 0])
        self.signals.run(steps, table, schema, join.rows.queue.serial)
        self.delays.run(steps, plan.delay, table.answer, len(schema.classes))

    def switch(self, predictor: Predictor, renumbered: I64) -> None:
        """Another model takes over, whose class `renumbered[c]` is the old one's c."""
        self.scores.switch(predictor.model.spec, renumbered, len(predictor.schema.classes))
        self.signals.switch()
        self.delays.forget_outcomes()

    def report(self, predictor: Predictor, join: Join, similar_classes: int) -> Report:
        model, schema, features = predictor.model, predictor.schema, predictor.features
        delays, delay_sum = self.delays.histogram()
        positive = predictor.decisions.positive()
        overall = self.scores.overall(positive)
        return Report(
            model=model.spec.name,
            classes=len(schema.classes),
            similar_classes=similar_classes,
            features=features.features_in_use,
            features_released=features.released,
            rows_unfit=features.rows_unfit,
            histories_dropped=features.histories_dropped,
            features_ignored=features.ignored,
            positive=schema.classes[positive] if positive >= 0 else None,
            overall=overall,
            recent=self.scores.recent(positive),
            scored_share=ratio(overall.scored, self.scores.rows),
            wait_seconds=join.wait,
            labels_unusable=self.labels_unusable,
            label_delays=delays,
            label_delay_sum=delay_sum,
            label_delay_ratio=self.delays.ratio(),
            internals=model.internals(schema),
            signals=self.signals.report(schema),
            **join.counters(),
        )

    def state(self) -> State:
        return (
            prefixed("scores", self.scores.state())
            | prefixed("signals", self.signals.state())
            | prefixed("delays", self.delays.state())
        )

    def restore(self, state: State) -> None:
        self.scores.restore(section("scores", state))
        self.signals.restore(section("signals", state))
        self.delays.restore(section("delays", state))
