"""The models as Python objects that follow River's protocol. River itself is optional."""

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from latelearn.api.inputs import label_of, labels_of, row_of, rows_of
from latelearn.api.session import Session
from latelearn.core.errors import DataError, SettingsError
from latelearn.core.labels import Label
from latelearn.join.limits import Limits
from latelearn.models.spec import Backend, ModelSpec
from latelearn.predictor import Predictor
from latelearn.state.model_file import check_trusted, read_model

# River's metrics and pipelines test for its own base class, which also brings `clone` and `|`.
if not TYPE_CHECKING and find_spec("river"):
    from river.base import Classifier as _Base
else:
    _Base = object

_Names = Sequence[str] | None


class Classifier(_Base):
    """What every model can do.

    Parameters
    ----------
    seed
        The same seed and the same calls give the same result.
    base_features
        For Aux-Net, alone or in a panel: the names of the features that rows reliably have.
    balanced
        Correct the probabilities for rare classes.
    learn_during_predict
        Let `predict_one` and `predict_proba_one` also learn what they can from the unlabelled row,
        as the worker does. Choose it when labels are late and each row is predicted once.
    backend
        "numba", or "torch" for the slow and readable twin of a paper's model.
    options
        The model's own settings, as its page in the docs lists them.
    """

    _name: str
    _multiclass = True
    learn_during_predict = False

    def __init__(
        self,
        *,
        seed: int = 0,
        base_features: Sequence[str] = (),
        balanced: bool = False,
        learn_during_predict: bool = False,
        backend: Backend = "numba",
        **options: Any,
    ) -> None:
        given = {"seed": seed, "base_features": base_features, "balanced": balanced}
        given |= {"name": self._name, "backend": backend, "options": options}
        try:
            spec = msgspec.convert(msgspec.to_builtins(given, enc_hook=_plain), ModelSpec)
        except (msgspec.ValidationError, TypeError) as error:
            raise SettingsError(f"wrong argument for {type(self).__name__}: {error}") from None
        self._adopt(spec, Predictor(spec))
        self.learn_during_predict = learn_during_predict

    def _adopt(self, spec: ModelSpec, predictor: Predictor, limits: Limits | None = None) -> None:
        self.seed, self.balanced, self.backend = spec.seed, spec.balanced, spec.backend
        self.base_features = list(spec.base_features)  # River's `clone` fails on an empty tuple
        self.options = dict(spec.options)
        self._session = Session(predictor, limits)

    @property
    def classes(self) -> list[Label]:
        """The labels learnt so far, in the order of `predict_proba_many`'s columns."""
        return self._session.predictor.schema.classes[:]

    def learn_one(self, x: Mapping[Any, Any], y: Label) -> None:
        """Learn from a row, however long after its prediction the label has come."""
        row, label = row_of(x), label_of(y)
        if label is None:
            raise DataError("learn_one needs a label")
        self._session.learn_one(row, label)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Label, float]:
        """A probability for each class, and so an empty dict before the first label."""
        answer = self._session.predict_one(row_of(x), observe=self.learn_during_predict)
        probabilities = answer.probabilities[0].tolist()
        total = sum(probabilities)  # float32 leaves it a little off 1
        return {label: p / total for label, p in zip(self.classes, probabilities, strict=True)}

    def predict_one(self, x: Mapping[Any, Any]) -> Label | None:
        """The likeliest class, or None before the first label."""
        probabilities = self.predict_proba_one(x)
        return max(probabilities, key=probabilities.__getitem__, default=None)

    def learn_many(self, X: Any, y: Any, *, names: _Names = None) -> None:  # noqa: N803
        """Learn from each row in turn, at compiled speed.

        `X` is a 2-D array in which NaN is absent, a data frame, or a list of dicts. An array's
        columns are `names`, or else x1, x2 and so on. A label of None leaves its row unlabelled.
        """
        rows = rows_of(X, names)
        self._session.predict_then_learn(rows, labels_of(y, len(rows)), 0)

    def predict_proba_many(self, X: Any, *, names: _Names = None) -> NDArray[np.float32]:  # noqa: N803
        """Probabilities by [row, class]."""
        return self._session.predict(rows_of(X, names)).probabilities

    def predict_many(self, X: Any, *, names: _Names = None) -> NDArray[Any]:  # noqa: N803
        """The likeliest class of each row."""
        return self._likeliest(self.predict_proba_many(X, names=names))

    def predict_then_learn(
        self,
        X: Any,  # noqa: N803
        y: Any,
        *,
        delay: int = 0,
        names: _Names = None,
    ) -> NDArray[Any]:
        """Play the rows as a stream, as `latelearn evaluate` does, and return the predictions.

        The label of row t is learnt after the prediction for row t + `delay`, and those that are
        still due are learnt at the end. A row that comes before any label is predicted as None.

        >>> import numpy as np
        >>> X = np.random.default_rng(0).normal(size=(5000, 4))
        >>> y = X[:, 0] > X[:, 1]
        >>> predictions = Panel().predict_then_learn(X, y, delay=50)
        >>> print(predictions[50], (predictions == y).mean() > 0.95)
        None True
        """
        if not isinstance(delay, Integral) or delay < 0:
            raise SettingsError("delay must be a number of rows, 0 or more")
        rows = rows_of(X, names)
        labels = labels_of(y, len(rows))
        return self._likeliest(self._session.predict_then_learn(rows, labels, delay).probabilities)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file that `load` and the command line's `--load` read."""
        self._session.save(path)

    def _likeliest(self, probabilities: NDArray[np.float32]) -> NDArray[Any]:
        """An array of the labels' own type if they have one and every row has an answer."""
        classes, answered = self.classes, probabilities.any(axis=1)
        best = np.where(answered, probabilities.argmax(axis=1) if classes else 0, -1)
        is_uniform = answered.all() and len(set(map(type, classes))) == 1
        choices = np.array(classes) if is_uniform else np.array([*classes, None], object)
        return choices[best]


class SkipERNN(Classifier):
    """SkipE-RNN: a small network that grows by itself, made for labels that are late.

    >>> model = SkipERNN()
    >>> for hour in list(range(24)) * 20:
    ...     model.learn_one({"hour": hour}, "evening" if hour >= 18 else "day")
    >>> model.predict_one({"hour": 23})
    'evening'
    """

    _name = "skipe-rnn"


class AuxNet(Classifier):
    """Aux-Net: a deep network with a layer for each feature that may be absent.

    >>> model = AuxNet(base_features=["hour"])
    >>> for i in range(500):
    ...     model.learn_one({"hour": i % 7, "sensor": {"wet": i % 2}}, ["dry", "rain"][i % 2])
    >>> model.predict_one({"hour": 3, "sensor": {"wet": 1}})
    'rain'
    >>> list(model.predict_proba_one({"hour": 3}))
    ['dry', 'rain']
    """

    _name = "aux-net"


class ODL(Classifier):
    """Online deep learning: Aux-Net's chain of hedged layers, which every feature enters.

    >>> model = ODL(units=20)
    >>> model.learn_many([[0, 0], [0, 1], [1, 0], [1, 1]] * 200, [0, 1, 1, 0] * 200)
    >>> model.predict_many([[0, 1], [1, 1]])
    array([1, 0])
    """

    _name = "odl"


class Panel(Classifier):
    """Learners of several kinds, weighed by their recent record. The first choice for most streams.

    >>> model = Panel()
    >>> print(model.predict_one({"country": "NO"}))
    None
    >>> for country in ["NO", "ES", "IS"] * 50:
    ...     model.learn_one({"country": country}, country == "ES")
    >>> model.predict_one({"country": "ES", "age": None})
    True
    """

    _name = "panel"


def load(
    path: str | os.PathLike[str], *, own_model: str | None = None, allow_pickle: bool = False
) -> Classifier:
    """Read a model that `save`, `evaluate --save` or `model export` wrote.

    A file cannot make this run code unless you say so. For a model of your own, `own_model` must
    repeat its `package.module:factory`, and a River model needs `allow_pickle` as well.
    """
    file = read_model(Path(path))
    check_trusted(file.header.predictor.spec, own_model)
    predictor = file.predictor(allow_pickle=allow_pickle)
    spec = predictor.model.spec
    kinds = {kind._name: kind for kind in (SkipERNN, AuxNet, ODL, Panel)}
    classifier = object.__new__(kinds.get(spec.name, _Own))
    classifier._name = spec.name
    classifier._adopt(spec, predictor, file.header.limits)
    return classifier


class _Own(Classifier):
    def clone(self, *_: Any, **__: Any) -> Classifier:
        """A model from the same factory, which has learnt nothing."""
        spec, fresh = self._session.predictor.model.spec, object.__new__(_Own)
        fresh.learn_during_predict = self.learn_during_predict
        fresh._adopt(spec, Predictor(spec, allow_pickle=True))
        return fresh


def _plain(value: Any) -> Any:
    """numpy's scalars and arrays, and pandas' indexes, as Python's."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    return value.tolist()
