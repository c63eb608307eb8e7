"""A River classifier under the model contract."""

import pickle
from typing import Any

import numpy as np

from latelearn.core.arrays import State
from latelearn.core.errors import DataError, StateError
from latelearn.core.labels import Label
from latelearn.models.contract import LEARN, PREDICT, Internals, Model, Schema, Steps, Table
from latelearn.models.own.user_errors import raised_in
from latelearn.models.spec import ModelSpec


class RiverModel(Model):
    """The classifier sees unscaled dicts, with the features' own names and text."""

    max_slots = 2**17

    def __init__(self, spec: ModelSpec, classifier: Any, *, allow_pickle: bool) -> None:
        super().__init__(spec)
        self._classifier = classifier
        self._allow_pickle = allow_pickle
        self._is_binary = not getattr(classifier, "_multiclass", True)
        self._classes = 0

    def run(self, steps: Steps, table: Table, schema: Schema) -> None:
        targets = self._targets(schema.classes)
        with raised_in(self.spec.name):
            for kind, row, label in zip(*(part.tolist() for part in steps[:3]), strict=True):
                if kind & LEARN:
                    self._classes = max(self._classes, label + 1)
                    self._classifier.learn_one(_as_dict(table, row, schema), targets[label])
                elif kind & PREDICT and self._classes:
                    answer = self._answer(_as_dict(table, row, schema), targets[: self._classes])
                    table.probabilities[row, : self._classes] = answer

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

    def _answer(self, features: dict[str, float | str], targets: list[Label]) -> list[float]:
        try:
            votes = self._classifier.predict_proba_one(features)
        except NotImplementedError:
            votes = {self._classifier.predict_one(features): 1.0}
        weights = [votes.get(target, 0.0) for target in targets]
        total = sum(weights)
        return [weight / total if total > 0 else 1 / len(weights) for weight in weights]

    def state(self) -> State:
        self._require_consent()
        try:
            pickled = pickle.dumps(self._classifier, protocol=5)
        except (pickle.PicklingError, AttributeError, TypeError, RecursionError) as error:
            raise StateError(f"{self.spec.name} cannot be pickled: {error}") from error
        return {"pickle": np.frombuffer(pickled, np.uint8), "classes": np.array([self._classes])}

    def restore(self, state: State, schema: Schema) -> None:
        self._require_consent()
        pickled, self._classes = state["pickle"].tobytes(), int(state["classes"][0])
        try:
            self._classifier = pickle.loads(pickled)
        except Exception as error:
            raise StateError(
                f"cannot unpickle {self.spec.name}; has it or River changed? {error}"
            ) from error

    def internals(self, schema: Schema) -> Internals:
        return Internals(hidden_units=0, parameters=0)

    def _require_consent(self) -> None:
        if not self._allow_pickle:
            raise StateError(
                f"{self.spec.name} is a River model, which only pickle can store, and reading a "
                "pickle runs code. If you trust all who can write where it is kept, pass "
                "--allow-pickle (in Python, allow_pickle=True)"
            )


def _as_dict(table: Table, row: int, schema: Schema) -> dict[str, float | str]:
    span = slice(table.start[row], table.start[row + 1])
    columns = map(schema.columns.__getitem__, table.slot[span].tolist())
    return {
        name: value if category is None else category
        for (name, category, *_), value in zip(columns, table.value[span].tolist(), strict=True)
    }
