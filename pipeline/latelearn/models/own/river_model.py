"""A River classifier or regressor under the model contract."""

import inspect
import math
import pickle
from typing import Any

import numpy as np

from latelearn.errors import DataError, SettingsError, StateError
from latelearn.features import scaling
from latelearn.features.roles import public_name
from latelearn.features.schema import Schema
from latelearn.features.table import Table
from latelearn.formats.labels import Label
from latelearn.jit.arrays import I32, State, check_range, fill, prefixed, section
from latelearn.join.steps import LEARN, PREDICT, Steps
from latelearn.models.contract import Internals, Model
from latelearn.models.own.user_errors import raised_in
from latelearn.models.spec import ModelSpec

_WILD = 4.0  # times the scaler's limit: a label is moved no further from the mean than this


class RiverModel(Model):
    """The estimator sees unscaled dicts, with the features' own names and text."""

    max_features = 2**17
    takes_back = False

    def __init__(self, spec: ModelSpec, estimator: Any, *, allow_pickle: bool) -> None:
        super().__init__(spec)
        self._estimator, self._allow_pickle = estimator, allow_pickle
        self._is_binary = not getattr(estimator, "_multiclass", True)
        self._classes = 0
        self._labels = scaling.new_scaler(1)  # in regression
        last = type(getattr(estimator, "_last_step", estimator))  # of a pipeline
        self._takes_weight = "w" in inspect.signature(last.learn_one).parameters
        self._credit = np.zeros(1)  # weight that has not yet added up to a whole row
        kinds = {kind.__name__ for kind in last.__mro__}
        if spec.task == "regression" and "Classifier" in kinds:
            raise SettingsError(f"{spec.name} is a classifier, and the task is regression")
        if spec.objective != "mean":
            raise SettingsError(f"{spec.name} has a loss of its own: leave out --objective")
        if spec.task != "regression" and (
            "Regressor" in kinds or not hasattr(estimator, "predict_proba_one")
        ):
            raise SettingsError(f"{spec.name} is a regressor: give --task regression")

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        with raised_in(self.spec.name):
            if self.spec.task == "regression":
                self._regress(steps, table, schema)
            else:
                self._classify(steps, table, schema)

    def _classify(self, steps: Steps, table: Table, schema: Schema) -> None:
        targets = self._targets(schema.classes)
        for kind, row, label, _, _, weight in zip(*(p.tolist() for p in steps), strict=True):
            if kind & LEARN and label >= 0:
                self._classes = max(self._classes, label + 1)
                self._learn(_as_dict(table, row, schema), targets[label], weight)
            elif kind & PREDICT and self._classes:
                answer = self._answer(_as_dict(table, row, schema), targets[: self._classes])
                table.probabilities[row, : self._classes] = answer

    def _regress(self, steps: Steps, table: Table, schema: Schema) -> None:
        labels, parts = self._labels, (steps.kind, steps.row, steps.target, steps.weight)
        for kind, row, target, weight in zip(*(part.tolist() for part in parts), strict=True):
            if kind & LEARN and not math.isnan(target):
                mean, reach = float(labels.mean[0]), _WILD * float(labels.limit[0]) or math.inf
                scaling.observe_target(labels, target)
                clipped = min(mean + reach, max(mean - reach, target))
                self._learn(_as_dict(table, row, schema), clipped, weight)
            elif kind & PREDICT and labels.seen[0]:
                estimate = self._estimator.predict_one(_as_dict(table, row, schema))
                is_usable = estimate is not None and math.isfinite(estimate)
                table.answer[row, 0] = estimate if is_usable else labels.mean[0]

    def _learn(self, features: dict[str, Any], target: Label, weight: float) -> None:
        """An estimator that takes no weight sees some rows several times, and others never."""
        if self._takes_weight and weight != 1:
            self._estimator.learn_one(features, target, w=weight)
            return
        times, self._credit[0] = divmod(self._credit[0] + weight, 1)
        for _ in range(int(times)):
            self._estimator.learn_one(features, target)

    def _targets(self, classes: list[Label]) -> list[Label]:
        """What the classifier is told for each class. A binary one knows only True and False."""
        if not self._is_binary:
            return classes
        if len(classes) > 2:
            raise DataError(
                f"{self.spec.name} tells only two classes apart, and {classes[2]!r} is a third: "
                "wrap it in river.multiclass.OneVsRestClassifier, or pass --max-classes 2"
            )
        return [True, False] if classes and classes[0] == 1 else [False, True]

    def _answer(self, features: dict[str, Any], targets: list[Label]) -> list[float]:
        try:
            votes = self._estimator.predict_proba_one(features)
        except NotImplementedError:
            votes = {self._estimator.predict_one(features): 1.0}
        weights = [votes.get(target, 0.0) for target in targets]
        total = sum(weights)
        return [weight / total if total > 0 else 1 / len(weights) for weight in weights]

    def state(self) -> State:
        self._require_consent()
        try:
            pickled = pickle.dumps(self._estimator, protocol=5)
        except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
            raise StateError(f"{self.spec.name} cannot be pickled: {error}") from error
        own = {"pickle": np.frombuffer(pickled, np.uint8), "classes": np.array([self._classes])}
        return (
            own | {"credit": self._credit.copy()} | prefixed("labels", scaling.stored(self._labels))
        )

    def restore(self, state: State, schema: Schema) -> None:
        self._require_consent()
        pickled, self._classes = state["pickle"].tobytes(), int(state["classes"][0])
        fill({"credit": self._credit}, state)
        check_range("credit", self._credit, 1)
        check_range("classes", self._classes, len(schema.classes) + 1)
        if self.spec.task == "regression":
            self._labels = scaling.restored(section("labels", state), 1)
        try:
            self._estimator = pickle.loads(pickled)
        except Exception as error:
            raise StateError(
                f"cannot unpickle {self.spec.name}; has it or River changed? {error}"
            ) from error

    def forget(self, indices: I32) -> None:
        """The estimator knows names, and no indices."""

    def internals(self, schema: Schema) -> Internals:
        return Internals(hidden_units=0, parameters=0)

    def _require_consent(self) -> None:
        if not self._allow_pickle:
            raise StateError(
                f"{self.spec.name} is a River model, which only pickle can store, and reading a "
                "pickle runs code. If you trust all who can write where it is kept, pass "
                "--allow-pickle (in Python, allow_pickle=True)"
            )


def _as_dict(table: Table, row: int, schema: Schema) -> dict[str, Any]:
    """Several categories of one feature are a list, which River's one-hot encoder takes."""
    span = slice(table.start[row], table.start[row + 1])
    features: dict[str, Any] = {}
    for index, value in zip(table.indices[span].tolist(), table.value[span].tolist(), strict=True):
        column = schema.columns[index]
        name, text = column.name, column.category
        if column.role in ("other", "bucket"):  # a category that no real one is spelt like
            text = f"\0{column.role if column.role == 'other' else column.argument}"
        if text is None:
            features[public_name(column)] = value
        elif name in features:
            earlier = features[name]
            features[name] = [*earlier, text] if isinstance(earlier, list) else [earlier, text]
        else:
            features[name] = text
    return features
