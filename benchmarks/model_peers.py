"""River's and Vowpal Wabbit's classifiers, with default settings, under our protocol."""

import hashlib
import json
from collections.abc import Callable, Hashable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from river import forest, preprocessing, tree

from benchmarks.model_streams import Stream
from benchmarks.river_script import logistic_regression

CACHE = Path(__file__).parents[1] / "results" / "peers"

Row = dict[Hashable, Any]


class Classifier(Protocol):
    def learn_one(self, x: Row, y: Any) -> None: ...

    def predict_one(self, x: Row) -> Any: ...


class ScaledWabbit:
    """Vowpal Wabbit's logistic regression for the labels 0 and 1, behind River's scaler."""

    def __init__(self) -> None:
        from vowpalwabbit import Workspace  # type: ignore[import-untyped]

        self._workspace = Workspace(loss_function="logistic", quiet=True)
        self._scaler: Any = preprocessing.StandardScaler()

    def learn_one(self, x: Row, y: int) -> None:
        self._scaler.learn_one(x)
        self._workspace.learn(f"{1 if y else -1} {self._text(x)}")

    def predict_one(self, x: Row) -> int:
        return int(self._workspace.predict(self._text(x)) > 0)

    def _text(self, x: Row) -> str:
        scaled = self._scaler.transform_one(x)
        return "| " + " ".join(f"{name}:{value:.6g}" for name, value in scaled.items())


class Peer(NamedTuple):
    name: str
    package: str
    build: Callable[[], Any]


LOGISTIC = Peer("River logistic", "river", logistic_regression)
TREE = Peer("River adaptive tree", "river", lambda: tree.HoeffdingAdaptiveTreeClassifier(seed=0))
FOREST = Peer("River adaptive forest", "river", lambda: forest.ARFClassifier(seed=0))
WABBIT = Peer("Vowpal Wabbit", "vowpalwabbit", ScaledWabbit)


def accuracies(
    model: Classifier, rows: Sequence[Row], labels: Sequence[Any], delays: Sequence[int]
) -> list[float]:
    """The accuracy at each delay, where row t's label follows the prediction for row t + delay.

    Predicting changes none of the peers, so one pass serves all delays: once it has learnt row t,
    a model is the one that would meet row t + 1 + delay. Before the first label a peer may
    guess, where our models answer null and miss.
    """
    right = [sum(model.predict_one(rows[t]) == labels[t] for t in range(d + 1)) for d in delays]
    for t, (row, label) in enumerate(zip(rows, labels, strict=True)):
        model.learn_one(row, label)
        for i, delay in enumerate(delays):
            if (ahead := t + 1 + delay) < len(rows):
                right[i] += model.predict_one(rows[ahead]) == labels[ahead]
    return [count / len(rows) for count in right]


def cached_accuracies(peer: Peer, stream: Stream, delays: Sequence[int]) -> list[float]:
    """`accuracies`, kept on disk for each version of the peer and each content of the stream."""
    content = stream.matrix.tobytes() + repr((stream.labels, list(delays))).encode()
    name = f"{peer.name.replace(' ', '-')}-{hashlib.sha256(content).hexdigest()[:16]}.json"
    path = CACHE / f"{peer.package}-{version(peer.package)}" / name.lower()
    if not path.exists():
        figures = accuracies(peer.build(), stream.dicts(), stream.labels, delays)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(figures))
    return list(json.loads(path.read_text()))
