"""All that a learner measures of itself: scores, drift signals and delays, and their report."""

import math

import msgspec
import numpy as np

from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.jit.arrays import I64, State, prefixed, section
from latelearn.join.join import Join
from latelearn.join.state import Plan
from latelearn.join.steps import REPEAT, SCORE, Steps
from latelearn.metrics.challenge import ChallengeReport
from latelearn.metrics.delays import ClassDelay, Delays, delay_ratio
from latelearn.metrics.report import Report
from latelearn.metrics.scores.live_baseline import LiveBaseline
from latelearn.metrics.scores.scores import Scores
from latelearn.metrics.scores.summary import Summary, ratio
from latelearn.metrics.signals.signals import Signals
from latelearn.models.spec import ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.training.running_model import RunningModel
from latelearn.training.stakes import for_scores
from latelearn.training.waiting_rows import BASELINE_VALUE, amounts_in, kept_in


def _as_seen(scores: Summary, spec: ModelSpec) -> Summary:
    """If no flagged row gets a label, nobody knows what was caught. That is not to say none."""
    if not spec.declines or scores.precision is not None:
        return scores
    return msgspec.structs.replace(
        scores, recall=None, amount_caught=None, amount_wrongly_flagged=None
    )


class Monitor:
    def __init__(self, spec: ModelSpec) -> None:
        self.scores, self.signals, self.delays = Scores(spec), Signals(), Delays()
        self.baseline, self.labels_unusable = LiveBaseline(spec), 0

    def run(self, plan: Plan, steps: Steps, table: Table, schema: Schema, join: Join) -> None:
        """Follow steps that the predictor has taken."""
        steps = steps._replace(kind=np.where(plan.kind & REPEAT, np.uint8(0), steps.kind))
        kept, values = kept_in(join.payload), join.payload.columns[BASELINE_VALUE]
        scored = for_scores(steps, join.payload)
        self.scores.run(scored, table, kept, schema, amounts_in(join.payload))
        if values.shape[1]:
            starts = self.scores.window_starts()
            self.baseline.run(scored, table, values, kept.number, starts, schema.classes)
        # The scores note with a row when it was scored, for a correction to find.
        join.rows.mark_changed(steps.row[steps.kind & SCORE > 0])
        expires = join.limits.label_on_expiry is not None
        self.signals.run(steps, table, schema, join.rows.queue.serial, expires=expires)
        self.delays.run(plan.delay)

    def switch(self, predictor: Predictor, renumbered: I64) -> None:
        """Another model takes over, whose class `renumbered[c]` is the old one's c."""
        self.scores.switch(predictor.model.spec, renumbered, predictor.outputs)
        self.baseline.switch(predictor.model.spec, renumbered)
        self.signals.switch()

    def report(
        self, champion: RunningModel, join: Join, similar_classes: int, challenge: ChallengeReport
    ) -> Report:
        predictor, correction = champion.predictor, champion.correction
        model, schema, features = predictor.model, predictor.schema, predictor.features
        histories = features.entities.store and features.entities.store.histories
        delays, delay_sum = self.delays.histogram()
        positive = predictor.decisions.positive()
        overall, names = self.scores.overall(positive), predictor.classes
        outcomes = names if predictor.has_classes else ["low", "high"]
        class_delays = [
            ClassDelay(label, *seconds)
            for label, seconds in zip(outcomes, correction.class_delays.tolist(), strict=False)
            if not math.isnan(seconds[0])
        ]
        return Report(
            model=model.spec.name,
            classes=len(schema.classes),
            similar_classes=similar_classes,
            features=features.features_in_use,
            features_released=features.released,
            rows_unfit=features.rows_unfit,
            histories_dropped=features.histories_dropped + (histories.dropped if histories else 0),
            entities=len(histories or ()),
            entity_bytes=histories.bytes_used if histories else 0,
            features_ignored=features.ignored,
            positive=names[positive] if 0 <= positive < len(names) else None,
            overall=_as_seen(overall, model.spec),
            recent=_as_seen(self.scores.recent(positive), model.spec),
            baseline=self.baseline.report(predictor.model_schema.classes, positive),
            scored_share=ratio(overall.scored, self.scores.rows),
            wait_seconds=join.wait,
            labels_unusable=self.labels_unusable,
            label_delays=delays,
            label_delay_sum=delay_sum,
            label_delay_ratio=delay_ratio(class_delays),
            class_delays=class_delays,
            corrects_delays=correction.is_active,
            labels_imputed=correction.labels_imputed,
            internals=model.internals(schema),
            signals=self.signals.report(schema),
            challenge=challenge,
            **join.counters(),
        )

    def state(self) -> State:
        return (
            prefixed("scores", self.scores.state())
            | prefixed("baseline", self.baseline.state())
            | prefixed("signals", self.signals.state())
            | prefixed("delays", self.delays.state())
        )

    def restore(self, state: State) -> None:
        self.scores.restore(section("scores", state))
        self.baseline.restore(section("baseline", state))
        self.signals.restore(section("signals", state))
        self.delays.restore(section("delays", state))
