"""A model file as the Python class that suits it."""

import os
from pathlib import Path
from typing import Any, Self

from latelearn.api.classifiers import ODL, AuxNet, Classifier, Panel, SkipERNN
from latelearn.api.estimator import Estimator
from latelearn.api.regressors import PanelRegressor, Regressor
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import check_trusted, read_model


def load(
    path: str | os.PathLike[str], *, own_model: str | None = None, allow_pickle: bool = False
) -> Any:
    """Read a model that `save`, `evaluate --save` or `model export` wrote.

    It is a classifier or a regressor, as the file has it.

    A file cannot make this run code unless you say so. For a model of your own, `own_model` must
    repeat its `package.module:factory`, and a River model needs `allow_pickle` as well.
    """
    file = read_model(Path(path))
    check_trusted(spec := file.header.predictor.spec, own_model)
    kinds, own = _KINDS[spec.task]
    kind = next((kind for kind in kinds if kind._name == spec.name), own)
    return kind._around(
        file.predictor(allow_pickle=allow_pickle), file._replace(arrays={}, entities={})
    )


class _Own(Estimator):
    def clone(self, *_: Any, **__: Any) -> Self:
        """A model from the same factory, which has learnt nothing."""
        fresh = self._around(Predictor(self._session.predictor.model.spec, allow_pickle=True))
        fresh.learn_during_predict, fresh.time = self.learn_during_predict, self.time
        return fresh


class _OwnClassifier(_Own, Classifier): ...


class _OwnRegressor(_Own, Regressor): ...


_KINDS: dict[str, tuple[list[type[Estimator]], type[Estimator]]] = {
    "classification": ([SkipERNN, AuxNet, ODL, Panel], _OwnClassifier),
    "regression": ([PanelRegressor], _OwnRegressor),
}
