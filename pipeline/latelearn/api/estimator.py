"""What the Python classifiers and regressor share. They follow River's protocol."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import msgspec
from numpy.typing import NDArray

from latelearn.api.inputs import label_of, labels_of, row_of, rows_of, weights_in
from latelearn.api.session import Session
from latelearn.entities.settings import ROWS
from latelearn.errors import DataError, SettingsError
from latelearn.formats.batches import Predictions
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.models.spec import READINGS, ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import ModelFile

Names = Sequence[str] | None
Row = Mapping[Any, Any]


class Estimator(ABC):
    _name: str
    learn_during_predict: bool | None = None

    def _start(self, learn_during_predict: bool | None, time: str | None, **given: Any) -> None:
        """`given` holds fields of `ModelSpec`."""
        given |= {name: [given[name]] for name in READINGS if isinstance(given[name], str)}
        windows = [given["windows"]] if isinstance(given["windows"], str) else given["windows"]
        given["windows"] = list(map(str, windows))
        if len(given["entity"]) and time is None:
            given["windows"] = given["windows"] or [ROWS]
        spec = self._checked(given | {"name": self._name})
        self._adopt(spec, Predictor(spec))
        self.learn_during_predict, self.time = learn_during_predict, time

    @property
    def time(self) -> str | None:
        """The name under which each row has its time. It may also be set on a loaded model."""
        return self._session.time

    @time.setter
    def time(self, name: str | None) -> None:
        self._session.time = name

    def _checked(self, fields: Mapping[str, Any]) -> ModelSpec:
        try:
            return msgspec.convert(msgspec.to_builtins(fields, enc_hook=_plain), ModelSpec)
        except (msgspec.ValidationError, TypeError) as error:
            raise SettingsError(f"wrong argument for {type(self).__name__}: {error}") from None

    def _adopt(
        self, spec: ModelSpec, predictor: Predictor, origin: ModelFile | None = None
    ) -> None:
        """River reads the arguments back from attributes, and its `clone` fails on a tuple."""
        self._name, self.seed, self.options = spec.name, spec.seed, dict(spec.options)
        self.category, self.text = list(spec.category), list(spec.text)
        self.number, self.entity = list(spec.number), list(spec.entity)
        self.windows = list(spec.windows)
        self._session = Session(predictor, origin)

    @classmethod
    def _around(cls, predictor: Predictor, origin: ModelFile | None = None) -> Self:
        estimator = object.__new__(cls)
        estimator._adopt(predictor.model.spec, predictor, origin)
        return estimator

    def learn_one(self, x: Row, y: Label, w: float = 1.0) -> None:
        """Learn from a row, however long after its prediction the label has come.

        `w` is its weight: 10 for a row that was sampled 1 in 10.
        """
        row, label = row_of(x), label_of(y, regression=not self._session.predictor.has_classes)
        if label is None:
            raise DataError("learn_one needs a label")
        self._session.learn(
            Features.from_dicts([row]), [label], None if w == 1 else weights_in([w], 1)
        )

    def explain_one(self, x: Row, n: int = 3) -> list[dict[str, Any]]:
        """The `n` features that moved the prediction most, each with its value, effect and text."""
        if not isinstance(n, Integral) or n < 1:
            raise SettingsError("n must be a number of reasons, 1 or more")
        (reasons,) = self._session.reasons(Features.from_dicts([row_of(x)]), n)
        return list(map(msgspec.structs.asdict, reasons))

    def learn_many(self, X: Any, y: Any, w: Any = None, *, names: Names = None) -> None:  # noqa: N803
        """Learn from each row in turn, at compiled speed.

        `X` is a 2-D array in which NaN is absent, a data frame, or a list of dicts. An array's
        columns are `names`, or else x1, x2 and so on. A label of None leaves its row unlabelled.
        `w` has the rows' weights.
        """
        rows = rows_of(X, names)
        self._session.learn(rows, self._labels(y, len(rows)), weights_in(w, len(rows)))

    def predict_many(self, X: Any, *, names: Names = None) -> NDArray[Any]:  # noqa: N803
        """The prediction for each row.

        With entities, the rows join their histories, and `learn_many` later finds them by their
        features. So pass each row once, in time order; only the last batch may be asked for again.
        """
        return self._as_array(self._answer_many(X, names))

    def predict_then_learn(
        self,
        X: Any,  # noqa: N803
        y: Any,
        w: Any = None,
        *,
        delay: int = 0,
        names: Names = None,
    ) -> NDArray[Any]:
        """Play the rows as a stream, as `latelearn evaluate` does, and return the predictions.

        The label of row t is learnt after the prediction for row t + `delay`, and those that are
        still due are learnt at the end. A row that comes before any label is predicted as None,
        or by a regressor as NaN. If the model `declines`, the labels of flagged rows are withheld.

        >>> import numpy as np
        >>> from latelearn import Panel
        >>> X = np.random.default_rng(0).normal(size=(5000, 4))
        >>> y = X[:, 0] > X[:, 1]
        >>> predictions = Panel().predict_then_learn(X, y, delay=50)
        >>> print(predictions[50], (predictions == y).mean() > 0.95)
        None True
        """
        if not isinstance(delay, Integral) or delay < 0:
            raise SettingsError("delay must be a number of rows, 0 or more")
        rows = rows_of(X, names)
        labels, weights = self._labels(y, len(rows)), weights_in(w, len(rows))
        return self._as_array(self._session.predict_then_learn(rows, labels, weights, delay))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `load` and the command line's `--load` read."""
        self._session.save(path)

    def _answer(self, x: Row) -> Predictions:
        row = Features.from_dicts([row_of(x)])
        return self._session.predict_one(row, counts=self.learn_during_predict)

    def _answer_many(self, rows: Any, names: Names) -> Predictions:
        return self._session.predict_many(rows_of(rows, names), counts=self.learn_during_predict)

    def _labels(self, y: Any, rows: int) -> list[Label | None]:
        return labels_of(y, rows, regression=not self._session.predictor.has_classes)

    @abstractmethod
    def _as_array(self, predictions: Predictions) -> NDArray[Any]: ...


def _plain(value: Any) -> Any:
    """numpy's scalars and arrays, and pandas' indexes, as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    return value.tolist()
