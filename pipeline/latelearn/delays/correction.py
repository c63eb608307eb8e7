"""Takes a predictor through the join's plan, and every so many rows learns the delays anew."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from latelearn.delays import evidence, fitting
from latelearn.delays import imputation as at
from latelearn.delays.census import QUANTILES
from latelearn.delays.forecast import NO_FORECAST, Forecast, checked, new_forecast
from latelearn.delays.imputation import ANSWERS, NOTES, Books, Imputer, Output, Waiting
from latelearn.delays.sample import FIELDS, TARGET
from latelearn.delays.sampler import Sampler
from latelearn.delays.schedule import Schedule
from latelearn.delays.strata import MOST_STRATA, ONE_STRATUM, Strata
from latelearn.features.table import Table
from latelearn.jit.arrays import F64, I32, I64, State, copied, enlarged, prefixed, section
from latelearn.join.queues.payload import Payload
from latelearn.join.queues.store import Store
from latelearn.join.state import Plan
from latelearn.join.steps import GONE, IMPUTED, LEARN, OBSERVE, TURNED_AWAY, Steps, steps_of
from latelearn.predicting.predictor import Predictor
from latelearn.predicting.weights import EXTRA_WEIGHT, weights_at

_MOST_IMPUTED = 1 << 12  # in one call of the kernel


class Correction:
    """`rows` is the join's store, and `payload` has them as the model does, which may change."""

    def __init__(self, rows: Store, payload: Payload, predictor: Predictor) -> None:
        self._rows, self._payload, self._schedule = rows, payload, Schedule()
        self._marks, self._debts = at.new_marks(), np.zeros(MOST_STRATA)
        self._sampler, self._queues = Sampler(rows, payload, self._marks), at.new_queues(0, 0)
        self._strata, self._forecast = ONE_STRATUM, NO_FORECAST
        self._learnt = predictor.calibration.learnt_shares()
        self._queued_layout = -1  # of the store, for which the queues were filled
        self.class_delays: F64 = np.zeros((0, len(QUANTILES)))

    @property
    def is_active(self) -> bool:
        return len(self._forecast.quickness) > 0

    @property
    def labels_imputed(self) -> int:
        return int(self._marks[at.IMPUTATIONS])

    @property
    def rows(self) -> int:
        """So far, repeats aside."""
        return int(self._marks[at.ROWS])

    def rows_before_fit(self) -> int:
        """How many new rows `run` may take before `fit_if_due` must be called."""
        return self._schedule.rows_before_check(self._marks)

    def run(
        self,
        plan: Plan,
        steps: Steps,
        table: Table,
        predictor: Predictor,
        amounts: F64,
        decided: float,
    ) -> I32:
        """Have the predictor take the steps, with imputed labels among them, and return its result.

        Any row after the first `decided` may yet turn out to have been declined, and is left alone.
        """
        is_active = self.is_active
        if is_active or np.count_nonzero(plan.kind & IMPUTED):
            self._payload.widen(NOTES, at.NOTE_FIELDS)
        steps = steps._replace(kind=steps.kind.copy(), replaces=steps.replaces.copy())
        output = Output(
            np.zeros(2, np.int64),
            np.empty((_MOST_IMPUTED * is_active, 4)),
            np.empty((len(plan.kind), FIELDS + 1)),
        )
        imputer, step, lines = self._imputer(table, predictor, output, decided), 0, list[F64]()
        while not lines or step < len(plan.kind):
            output.sizes[0] = 0
            step = at.follow(imputer, steps, plan.kind, plan.time, step)
            lines.append(output.imputed[: output.sizes[0]].copy())
        self._rows.mark_changed(plan.row[plan.kind & (LEARN | GONE | TURNED_AWAY) > 0])
        if is_active and len(turns := np.concatenate(lines)):
            self._rows.mark_changed(turns[:, 1].astype(np.int64))
            imputed = turns[~np.isnan(turns[:, 2])]
            steps = _with_imputed(steps, imputed, imputer.waiting.weights, predictor.has_classes)
        positives = predictor.run(steps, table, amounts)
        if is_active and (width := min(imputer.waiting.answers.shape[1], predictor.outputs)):
            arrived = plan.row[plan.kind & OBSERVE > 0]
            imputer.waiting.answers[arrived, :width] = table.probabilities[arrived, :width]
        if output.sizes[1]:  # now that the features stage has completed the rows
            self._sampler.add(output.sampled[: output.sizes[1]])
        return positives

    def fit_if_due(self, predictor: Predictor, expiry: int, wait: float) -> None:
        """`expiry` is the class of a row that gets no label within the `wait`, or -1."""
        marks, sampler, was_active = self._marks, self._sampler, self.is_active
        if not self._schedule.is_fit_due(marks):
            return
        classes = max(2, predictor.outputs) * predictor.has_classes
        positive = predictor.model.spec.positive
        self._learnt = enlarged(self._learnt, classes)
        sampler.thin(classes)
        sample, census = sampler.draw()
        may_have_ceased = classes and not was_active
        if may_have_ceased and (change := evidence.ceased_class(census, marks[at.RUN], classes)):
            last, self._learnt = change
            sampler.forget_rows(last)
            sample, census = sampler.draw()
        situation = fitting.Situation(
            classes=classes,
            is_median=predictor.model.spec.objective == "median",
            expiry=expiry,
            wait=wait,
            usual_runs=[evidence.usual_run(label, positive) for label in predictor.schema.classes],
            learnt=self._learnt,
            quickness=self._forecast.quickness,
            strata=self._strata if self._schedule.keeps_strata(was_active) else None,
            rows=marks[at.ROWS],
            labels=marks[at.LABELS],
            run=marks[at.RUN],
            waiting=int(np.count_nonzero(at.numbers_in(self._rows, self._payload))),
            is_usable=predictor.features.is_known_on_arrival(),
        )
        fit = fitting.fit(sample, census, situation)
        self._carry_debts(fit)
        marks[at.IS_PLAIN] = fit.is_plain
        self._strata, self._forecast, self._queued_layout = fit.strata, fit.forecast, -1
        self.class_delays = fit.census.delays_by_class(classes)
        labels = census.records[census.has_label, TARGET]
        if (shares := fit.shares()) is None:
            predictor.calibration.expect_nothing()
        elif len(labels) or not self._learnt.any():  # else the model knows best
            slowest = int(fit.forecast.quickness.argmin())
            predictor.calibration.expect(shares, slowest, fit.lag(), is_rough=fit.is_rough())
        has_variety = bool(len(labels) and np.ptp(labels))
        self._schedule.note_fit(marks, fit.memory * self.is_active, situation.waiting, has_variety)

    def forget(self, indices: I32) -> None:
        """These feature indices have been evicted."""
        self._sampler.forget_features(indices)
        coefficients = self._strata.coefficients
        coefficients[indices[indices < len(coefficients)]] = 0
        self._queued_layout = -1

    def switch(self, renumbered: I64) -> None:
        """Another predictor takes over, whose class `renumbered[c]` is the old one's c."""
        self._sampler.forget_features()
        self._schedule.fit_at_once()
        quickness = self._forecast.quickness
        if len(renumbered):
            self._sampler.renumber(renumbered)
            self._learnt = _reordered(self._learnt, renumbered)
            quickness = _reordered(quickness, renumbered) if self.is_active else quickness
        self._strata, self._forecast = ONE_STRATUM, new_forecast(quickness, 1)
        self._debts[:] = 0

    def state(self) -> State:
        return copied(
            {"marks": self._marks, "debts": self._debts, "schedule": self._schedule.marks}
            | {"learnt": self._learnt, "class_delays": self.class_delays}
            | self._sampler.state()
            | prefixed("strata", self._strata._asdict())
            | prefixed("forecast", self._forecast._asdict())
        )

    def restore(self, state: State, predictor: Predictor) -> None:
        """After the join. `state` is empty if the stream's delays have never been followed."""
        numbers = at.numbers_in(self._rows, self._payload)
        numbers *= self._rows.queue.alive[: len(numbers)]
        if not state:
            self.disown_rows()
            return
        own = {name: a.astype(np.float64) for name, a in state.items() if "sample" not in name}
        self._marks[:], self._debts[:] = own["marks"], own["debts"]
        self._schedule.marks[:] = own["schedule"]
        self._learnt, self.class_delays = own["learnt"], own["class_delays"]
        self._sampler.restore(state, len(predictor.schema.columns))
        self._strata = Strata(**section("strata", own))
        forecast = Forecast(**section("forecast", own))
        self._forecast = checked(forecast, self._strata, predictor.outputs)

    def begin_anew(self) -> None:
        """For another stream, with its own clock, in which the waiting rows may get no label."""
        self._sampler.stop_watching()
        self._schedule.fit_at_once()

    def disown_rows(self) -> None:
        """The waiting rows pass to a count that is not theirs, and so stay out of its sample."""
        numbers = at.numbers_in(self._rows, self._payload)
        numbers[:] = -abs(numbers)

    def note_new_rows(self) -> None:
        """The store has been written to from outside."""
        self._queued_layout = -1

    def _imputer(
        self, table: Table, predictor: Predictor, output: Output, decided: float
    ) -> Imputer:
        rows, forecast = self._rows, self._forecast
        is_stale = self.is_active and self._queued_layout != rows.layouts
        if is_stale:
            self._queues = at.new_queues(len(forecast.turns), len(rows.queue.alive))
            self._queued_layout = rows.layouts
            if predictor.has_classes and not predictor.model.spec.balanced:
                self._payload.widen(ANSWERS, len(forecast.quickness))
        columns, weights = self._payload.columns, rows.payload.columns[EXTRA_WEIGHT]
        imputer = Imputer(
            has_classes=predictor.has_classes,
            seed=predictor.model.spec.seed,
            decided=float(decided),
            books=Books(self._marks, self._debts, self._sampler.reaches, *self._queues),
            forecast=forecast,
            strata=self._strata,
            waiting=Waiting(
                columns[NOTES], columns[ANSWERS], weights, rows.queue.dated, rows.queue.time
            ),
            table=table,
            output=output,
        )
        if is_stale:
            at.queue_rows(imputer, rows.size)
        return imputer

    def _carry_debts(self, fit: fitting.Fit) -> None:
        """Old debts fade. At first they are those of the labels that have been trained."""
        marks, debts, expected = self._marks, self._debts, fit.forecast.expected
        if not expected.size or not self.is_active:
            debts[:] = fit.debts()
            return
        if (strata := len(expected)) != len(self._forecast.expected):
            debts[:strata], debts[strata:] = debts.sum() / strata, 0
        debts *= math.exp((marks[at.FITTED_AT] - marks[at.ROWS]) / fit.memory)
        debts[:strata][np.isnan(expected[:, 0])] = 0
        if expected.shape[1] > 1:  # a class is imputed once, so no row is left to pay the rest
            debts.clip(max=1, out=debts)


def _reordered(values: F64, renumbered: I64) -> F64:
    result = np.zeros(max(2, renumbered.max() + 1))
    result[renumbered] = enlarged(values, len(renumbered))[: len(renumbered)]
    return result


def _with_imputed(steps: Steps, imputed: F64, weights: F64, has_classes: bool) -> Steps:
    places, rows, targets, formers = imputed.T
    new = steps_of(np.full(len(rows), LEARN | IMPUTED), rows, targets, has_classes=has_classes)
    new = new._replace(replaces=formers, weight=weights_at(weights, new.row))
    order = np.argsort(np.append(places, np.arange(len(steps.kind))), kind="stable")
    pairs: Iterator[Any] = zip(new, steps, strict=True)
    return Steps._make(map(np.concatenate, pairs)).take(order)
