"""What a user of River would write in place of `latelearn evaluate FILE --delay 50`."""

import csv
import gzip
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from river import linear_model, preprocessing

DELAY = 50


def logistic_regression() -> Any:
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def delayed_accuracy(model: Any, stream: Iterable[tuple[Any, int]]) -> float:
    waiting: deque[tuple[Any, int]] = deque()
    right = rows = 0
    for features, label in stream:
        right += model.predict_one(features) == label
        rows += 1
        waiting.append((features, label))
        if len(waiting) > DELAY:
            model.learn_one(*waiting.popleft())
    return right / rows


def read(path: str) -> Iterator[tuple[dict[str, float], int]]:
    with gzip.open(path, "rt", newline="") as file:
        lines = csv.reader(file)
        *names, _ = next(lines)
        for *values, label in lines:
            yield dict(zip(names, map(float, values), strict=True)), int(label)


if __name__ == "__main__":
    print(delayed_accuracy(logistic_regression(), read(sys.argv[1])))
