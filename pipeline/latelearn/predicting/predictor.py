"""Features, model and decision together: all that it takes to answer a row, with no join.

It is what a model file and a version hold, and what `serve` and the Python classes run.
"""

from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from latelearn.entities.values import EntityValues
from latelearn.errors import SettingsError, StateError
from latelearn.features.readings import readings
from latelearn.features.roles import Input
from latelearn.features.schema import Schema
from latelearn.features.spelling import Spelling
from latelearn.features.stage import FeatureStage
from latelearn.features.table import Encoded, Table
from latelearn.formats.batches import Predictions
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.formats.values.stakes import amounts_in
from latelearn.jit.arrays import F64, I32, I64, MISFITS, State, check_range, prefixed, section
from latelearn.join.steps import MODEL_BITS, PREDICT, Steps, steps_of
from latelearn.models.registry import build
from latelearn.models.spec import ModelSpec
from latelearn.predicting.calibration import Calibration
from latelearn.predicting.decisions import NO_AMOUNTS, Decisions
from latelearn.predicting.exploring import with_fates
from latelearn.predicting.named_classes import NamedClasses
from latelearn.predicting.positive import other_class
from latelearn.predicting.reasons import Reason, mean_effects, reasons_of
from latelearn.predicting.weights import Weights

_UNNAMED = "another class"
_MODEL_BITS = np.uint8(MODEL_BITS)


class PredictorHeader(msgspec.Struct, frozen=True):
    """The part of a stored predictor that is not arrays."""

    spec: ModelSpec
    columns: list[Input]
    classes: list[Label]
    spellings: dict[str, Spelling] = {}


class Predictor:
    def __init__(
        self, spec: ModelSpec, *, allow_pickle: bool = False, schema: Schema | None = None
    ) -> None:
        self.model = build(spec, allow_pickle=allow_pickle)
        self.schema = schema or Schema(classes=list(spec.classes))
        self.features = FeatureStage(
            self.schema,
            self.model.spec,
            max_features=self.model.max_features,
            reads_tokens=self.model.reads_tokens,
        )
        # A balanced model's odds are free of the classes' shares already.
        self.calibration = Calibration(takes_back=self.model.takes_back, adjusts=not spec.balanced)
        self.decisions = Decisions(self.model.spec)
        self._weights, self._named_classes = Weights(), NamedClasses(len(spec.classes))
        self.has_classes = spec.task == "classification"

    @property
    def classes(self) -> list[Label]:
        """Those that have a name. While one alone has come, that of the other may be implied."""
        classes = self.schema.classes
        if self.calibration.classes <= len(classes):
            return classes
        other = other_class(classes[0], self.model.spec.positive)
        return classes if other is None else [*classes, other]

    @property
    def model_schema(self) -> Schema:
        """It may have a second class that is only awaited. The next new class takes its place."""
        if self.calibration.classes <= len(self.schema.classes):
            return self.schema
        return replace(self.schema, classes=[*self.classes, _UNNAMED][:2])

    @property
    def outputs(self) -> int:
        return len(self.model_schema.classes)

    def run(self, steps: Steps, table: Table, amounts: F64 = NO_AMOUNTS) -> I32:
        """Take the steps in order. Each stage sees those that concern it.

        `amounts` are by row of the table, as `amounts_of` gives them. It returns what
        `Decisions.run` does.
        """
        steps = self._weights.rescaled(steps)
        self.features.run(steps, table)
        return self._run_model(steps, table, amounts)

    def decide_by(self, spec: ModelSpec) -> None:
        """It may differ from the present one only in how the model's output becomes a decision."""
        decisions = Decisions(spec)
        decisions.restore(self.decisions.state(), self.model_schema)
        self.model.spec, self.decisions = spec, decisions

    def amounts_of(self, features: Features) -> F64:
        """Empty without --amount."""
        name = self.model.spec.amount
        return amounts_in(features, name) if name else NO_AMOUNTS

    def _run_model(self, steps: Steps, table: Table, amounts: F64 = NO_AMOUNTS) -> I32:
        own = Steps(steps.kind & _MODEL_BITS, *steps[1:])
        is_all = np.count_nonzero(own.kind) == len(own.kind)
        schema = self.model_schema
        self.model.run(own if is_all else own.take(own.kind > 0), table, schema)
        if self.has_classes:
            self._named_classes.run(steps, table.probabilities)
            self.calibration.run(steps, table.probabilities, len(schema.classes))
        return self.decisions.run(steps, table, schema, self.calibration.has_forecast, amounts)

    def predict(
        self,
        features: Features,
        times: F64 | None = None,
        ids: list[str] | None = None,
        values: EntityValues | None = None,
    ) -> Predictions:
        """Answer some rows, and change nothing. Without `values`, the entity store is asked."""
        values = values or self.features.entities.asked(features, times)
        table, size = self._prepared(features, times, values), len(features)
        positives = self._run_model(_asking(size), table, self.amounts_of(features))
        known = np.array([len(self.classes)] * size, np.int32)
        predictions = self.predictions(table, slice(0, size), ids or [""] * size, known)
        if not (ids and self.model.spec.declines):
            return predictions
        return with_fates(predictions, positives, self.model.spec)

    def reasons(
        self, features: Features, times: F64 | None, n: int, values: EntityValues | None = None
    ) -> list[list[Reason]]:
        """For each row, up to `n` features that moved its answer most. Nothing changes."""
        values = values or self.features.entities.asked(features, times)
        rows = _rows_of(self._prepared(features, times, values, counts=False))
        return list(reasons_of(features, values, rows, self.schema.columns, self._support, n))

    def importance(self) -> dict[str, float]:
        """Each feature's mean absolute effect on a sample of recent rows, the largest first."""
        rows = self.features.sample.rows()
        self.features.run(_asking(len(rows.start) - 1), self.table_of(rows))
        return mean_effects(rows, self.schema.columns, self._support)

    def readings(self) -> dict[str, str]:
        """How each feature has been read."""
        return readings(self.model.spec, self.schema.columns)

    def _prepared(
        self,
        features: Features,
        times: F64 | None,
        values: EntityValues | None,
        *,
        counts: bool = True,
    ) -> Table:
        table = self.table_of(
            self.features.encode(features, times, values, grow=False, counts=counts)
        )
        self.features.run(_asking(len(features)), table)
        return table

    def _support(self, rows: Encoded) -> F64:
        """Each row's estimate, or its probability of the positive class.

        Among many classes with none named positive, it is that of the first row's answer.
        """
        table = self.table_of(rows)
        self._run_model(_asking(len(rows.start) - 1), table)
        if not self.has_classes or np.isnan(answer := table.answer[0, 0]):
            return table.answer[:, 0]
        positive = self.decisions.positive()
        if positive < 0 or (len(self.classes) > 2 and self.model.spec.positive is None):
            positive = int(answer)
        return table.probabilities[:, positive].astype(np.float64)

    def table_of(self, rows: Encoded) -> Table:
        size, classes = len(rows.start) - 1, len(self.schema.classes)
        answer = np.empty((size, 1 if self.has_classes else 3))
        answer.fill(np.nan)
        return Table(
            rows.start,
            rows.indices,
            rows.value,
            np.zeros((size, self.model.context_width), np.float32),
            np.zeros((size, max(2, classes) * self.has_classes), np.float32),
            rows.token_start,
            rows.token,
            answer,
        )

    def predictions(
        self, table: Table, rows: slice | I64, ids: list[str], known: I32
    ) -> Predictions:
        """A copy of some rows' answers."""
        classes, answers = self.classes[:], table.answer[rows]
        probabilities = table.probabilities[rows, : len(classes)].copy()
        if self.has_classes:
            best = np.fmax(answers[:, 0], -1).astype(np.int32)
            best[best >= known] = -1
            return Predictions(ids, classes, probabilities, known, best)
        return Predictions(
            ids, classes, probabilities, known, np.full_like(known, -1), answers.copy()
        )

    def evict(self) -> I32:
        """Free the unused indices, and return them."""
        if len(released := self.features.evict()):
            self.model.forget(released)
        return released

    def header(self) -> PredictorHeader:
        schema = self.schema
        return PredictorHeader(
            self.model.spec, schema.columns[:], schema.classes[:], schema.spellings
        )

    def state(self) -> State:
        return (
            prefixed("features", self.features.state())
            | prefixed("model", self.model.state())
            | prefixed("calibration", self.calibration.state())
            | prefixed("named", self._named_classes.state())
            | prefixed("weights", self._weights.state())
            | prefixed("decisions", self.decisions.state())
        )

    @classmethod
    def restored(cls, header: PredictorHeader, state: State, *, allow_pickle: bool = False) -> Self:
        schema = Schema(header.columns[:], classes=header.classes[:], spellings=header.spellings)
        try:
            self = cls(header.spec, allow_pickle=allow_pickle, schema=schema)
            check_range("classes", len(header.spec.classes), len(schema.classes) + 1)
            self.features.restore(section("features", state))
            self.calibration.restore(section("calibration", state), len(schema.classes))
            self.model.restore(section("model", state), self.model_schema)
            self._weights.restore(section("weights", state))
            self._named_classes.restore(section("named", state))
            self.decisions.restore(section("decisions", state), self.model_schema)
        except SettingsError:
            raise
        except MISFITS as error:
            raise StateError(f"the stored arrays do not fit {header.spec.name}: {error}") from error
        return self


def _asking(rows: int) -> Steps:
    """Steps that predict each row of a table."""
    return _ASKING_ONE if rows == 1 else steps_of([PREDICT] * rows, np.arange(rows), [-1] * rows)


_ASKING_ONE = steps_of([PREDICT], [0], [-1])


def _rows_of(table: Table) -> Encoded:
    return Encoded(table.start, table.indices, table.value, table.token_start, table.token)
