"""The panel as a Python regressor. River itself is optional."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from latelearn.api.estimator import Estimator, Names, Row
from latelearn.api.inputs import rows_of
from latelearn.formats.batches import Predictions
from latelearn.jit.arrays import F64
from latelearn.models.spec import Objective

if not TYPE_CHECKING and find_spec("river"):
    from river.base import Regressor as _Base
else:
    _Base = object


class Regressor(Estimator, _Base):
    def __init__(
        self,
        *,
        objective: Objective = "mean",
        seed: int = 0,
        category: Sequence[str] = (),
        text: Sequence[str] = (),
        number: Sequence[str] = (),
        entity: Sequence[str] = (),
        windows: Sequence[str | int] = (),
        time: str | None = None,
        learn_during_predict: bool | None = None,
        **options: Any,
    ) -> None:
        readings = {"category": category, "text": text, "number": number, "entity": entity}
        model = {"task": "regression", "objective": objective, "seed": seed, "options": options}
        self._start(learn_during_predict, time, windows=windows, **model, **readings)

    @property
    def objective(self) -> Objective:
        return self._session.predictor.model.spec.objective

    def predict_one(self, x: Row) -> float:
        """The estimate. Before the first label it is 0, as in River."""
        estimate = float(self._as_array(self._answer(x))[0])
        return 0.0 if math.isnan(estimate) else estimate

    def predict_interval_one(self, x: Row) -> tuple[float, float] | None:
        """The 90% interval, or None before the first label. It never counts as a new row."""
        _, low, high = cast(F64, self._session.predict(rows_of([x], None)).estimates)[0].tolist()
        return None if math.isnan(low) else (low, high)

    def predict_interval_many(self, X: Any, *, names: Names = None) -> F64:  # noqa: N803
        """The 90% intervals, by [row, (low, high)]."""
        return cast(F64, self._answer_many(X, names).estimates)[:, 1:]

    def _as_array(self, predictions: Predictions) -> F64:
        return cast(F64, predictions.estimates)[:, 0]


class PanelRegressor(Regressor):
    """The panel for labels that are numbers, of any scale.

    `objective` is "mean" or "median". The other arguments are as for `Panel`.

    >>> model = PanelRegressor()
    >>> for km in list(range(1, 21)) * 50:
    ...     model.learn_one({"km": km}, 5 + 3 * km)
    >>> round(model.predict_one({"km": 10}) / 5) * 5
    35
    """

    _name = "panel"
