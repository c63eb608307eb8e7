"""The models as Python classifiers. River itself is optional."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from latelearn.api.estimator import Estimator, Names, Row
from latelearn.api.inputs import label_of, row_of
from latelearn.errors import SettingsError
from latelearn.formats.batches import Predictions
from latelearn.formats.features import Features
from latelearn.formats.labels import Label
from latelearn.jit.arrays import F32, I32
from latelearn.models.spec import Backend, ModelSpec
from latelearn.predicting.predictor import Predictor
from latelearn.storage.model_file import ModelFile

# River's metrics and pipelines test for its own base class, which also brings `clone` and `|`.
if not TYPE_CHECKING and find_spec("river"):
    from river.base import Classifier as _Base
else:
    _Base = object


class Classifier(Estimator, _Base):
    """What every classifier can do.

    Parameters
    ----------
    seed
        The same seed and the same calls give the same result.
    base_features
        For Aux-Net, alone or in a panel: the names of the features that rows reliably have.
    category, text, number
        The names of features to read in this way, whatever their values look like.
    entity
        The names of features, such as a card, of which each value has a history of its own.
    windows
        The spans of those histories, such as "1h" or, in rows, 1000.
    time
        The name under which each row has its time. Without it, the default windows are in rows.
    classes
        Labels that get a probability even before any row has had them.
    balanced
        Correct the probabilities for rare classes.
    positive
        The class that the next two are about. By default 1 or True, else the rarer of two.
    threshold, alert_rate
        Predict the positive class above this probability, or for this share of rows, or with both
        for a row that passes either. They may also be set on a trained model.
    amount
        The feature that holds the money at stake. The alert rate then ranks rows by expected loss.
    declines, explore
        Flagged rows are turned away and get no label, but for the share `explore` of them.
        See `decide_one`.
    learn_during_predict
        Let `predict_one` and `predict_proba_one` also learn what they can from the unlabelled row,
        as the worker does. Choose it when labels are late and each row is predicted once.
        With entities, batches do so unless this is False.
    backend
        "numba", or "torch" for the slow and readable twin of a paper's model.
    options
        The model's own settings, as its page in the docs lists them.
    """

    _multiclass = True

    def __init__(
        self,
        *,
        seed: int = 0,
        base_features: Sequence[str] = (),
        category: Sequence[str] = (),
        text: Sequence[str] = (),
        number: Sequence[str] = (),
        entity: Sequence[str] = (),
        windows: Sequence[str | int] = (),
        time: str | None = None,
        classes: Sequence[Label] = (),
        balanced: bool = False,
        positive: Label | None = None,
        threshold: float | None = None,
        alert_rate: float | None = None,
        amount: str | None = None,
        declines: bool = False,
        explore: float = 0.0,
        learn_during_predict: bool | None = None,
        backend: Backend = "numba",
        **options: Any,
    ) -> None:
        model = {"seed": seed, "base_features": base_features, "balanced": balanced}
        readings = {"category": category, "text": text, "number": number, "entity": entity}
        rule = {"positive": label_of(positive), "threshold": threshold, "alert_rate": alert_rate}
        rule |= {"amount": amount, "declines": declines, "explore": explore}
        self._start(
            learn_during_predict,
            time,
            windows=windows,
            classes=[
                label_of(label) for label in ([classes] if isinstance(classes, str) else classes)
            ],
            backend=backend,
            options=options,
            **model,
            **readings,
            **rule,
        )

    def _adopt(
        self, spec: ModelSpec, predictor: Predictor, origin: ModelFile | None = None
    ) -> None:
        super()._adopt(spec, predictor, origin)
        self.balanced, self.backend = spec.balanced, spec.backend
        self.base_features = list(spec.base_features)

    def _get_params(self) -> dict[str, Any]:
        """For River's `clone`, which must not take the classes learnt for those that were named."""
        named = list(self._session.predictor.model.spec.classes)
        return cast(Any, super())._get_params() | {"classes": named}  # type: ignore[no-any-return]

    @property
    def classes(self) -> list[Label]:
        """The labels named or learnt so far, in the order of `predict_proba_many`'s columns."""
        return self._session.predictor.classes[:]

    @property
    def positive(self) -> Label | None:
        return self._session.predictor.model.spec.positive

    @positive.setter
    def positive(self, label: Label | None) -> None:
        self._decide_by(positive=label_of(label))

    @property
    def threshold(self) -> float | None:
        return self._session.predictor.model.spec.threshold

    @threshold.setter
    def threshold(self, value: float | None) -> None:
        """It replaces an alert rate that stood alone, and likewise the other way round."""
        is_alone = value is not None and self.threshold is None
        self._decide_by(threshold=value, alert_rate=None if is_alone else self.alert_rate)

    @property
    def alert_rate(self) -> float | None:
        return self._session.predictor.model.spec.alert_rate

    @alert_rate.setter
    def alert_rate(self, value: float | None) -> None:
        is_alone = value is not None and self.alert_rate is None
        self._decide_by(alert_rate=value, threshold=None if is_alone else self.threshold)

    @property
    def amount(self) -> str | None:
        return self._session.predictor.model.spec.amount

    @amount.setter
    def amount(self, name: str | None) -> None:
        self._decide_by(amount=name)

    @property
    def declines(self) -> bool:
        return self._session.predictor.model.spec.declines

    @declines.setter
    def declines(self, value: bool) -> None:
        self._decide_by(declines=value, explore=self.explore if value else 0.0)

    @property
    def explore(self) -> float:
        return self._session.predictor.model.spec.explore

    @explore.setter
    def explore(self, share: float) -> None:
        self._decide_by(explore=share)

    def decide_one(self, x: Row) -> Literal["passed", "declined", "explored"]:
        """What to do with a new row of the stream, for a model that `declines`.

        Turn it away if it is "declined". For any other, call `learn_one` when its label comes: an
        explored row then counts for all the flagged ones that it was drawn from.

        >>> model = Panel(declines=True)
        >>> model.learn_many([{"abroad": 0}, {"abroad": 1}] * 100, [0, 1] * 100)
        >>> model.decide_one({"abroad": 1}), model.decide_one({"abroad": 0})
        ('declined', 'passed')
        """
        if not self.declines:
            raise SettingsError("decide_one needs declines=True")
        answer = self._session.predict_one(Features.from_dicts([row_of(x)]), counts=True)
        return "declined" if answer.declined else "explored" if answer.explored else "passed"

    def predict_proba_one(self, x: Row) -> dict[Label, float]:
        """A probability for each class, and so an empty dict while none is known."""
        probabilities = self._answer(x).probabilities[0].tolist()
        total = sum(probabilities) or 1  # float32 leaves it a little off 1
        by_label = defaultdict[Label, float](float)  # an old model may have both True and 1
        for label, probability in zip(self.classes, probabilities, strict=True):
            by_label[label] += probability / total
        return dict(by_label)

    def predict_one(self, x: Row) -> Label | None:
        """The likeliest class or the one that the threshold gives, or None before any label."""
        answer = self._answer(x)
        best = int(self._best(answer)[0])
        return answer.classes[best] if best >= 0 else None

    def predict_proba_many(self, X: Any, *, names: Names = None) -> F32:  # noqa: N803
        """Probabilities by [row, class]. The rows count as they do in `predict_many`."""
        return self._answer_many(X, names).probabilities

    def _as_array(self, predictions: Predictions) -> NDArray[Any]:
        """An array of the labels' own type if they have one and every row has an answer."""
        classes, best = predictions.classes, self._best(predictions)
        is_uniform = (best >= 0).all() and len(set(map(type, classes))) == 1
        choices = np.array(classes) if is_uniform else np.array([*classes, None], object)
        return choices[best]

    def _best(self, predictions: Predictions) -> I32:
        """Where an old model has both True and 1, they count together."""
        classes, best = predictions.classes, predictions.best
        if len(set(classes)) == len(classes) or self.threshold or self.alert_rate:
            return best
        is_same = np.array([[a == b for a in classes] for b in classes])
        together = (predictions.probabilities @ is_same).argmax(axis=1)
        return np.where(best < 0, best, together).astype(np.int32)

    def _decide_by(self, **settings: Any) -> None:
        predictor = self._session.predictor
        predictor.decide_by(self._checked(msgspec.structs.asdict(predictor.model.spec) | settings))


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
